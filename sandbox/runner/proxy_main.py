"""The entry point of the proxy process, which serves the boundary's network with a scenario's world."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.boundary.network import proxy
from sandbox.evidence.log import Sink
from sandbox.spec.scenario import Scenario
from sandbox.wire.http import Responder
from sandbox.world.routes import Routes
from sandbox.world.scripted_model import ScriptedModel


@contextmanager
def world(scenario: Scenario, sink: Sink) -> Iterator[dict[str, Responder]]:
    services = {
        host: Routes(service.http) for host, service in scenario.services.items() if service.http is not None
    }
    models = {model.host: ScriptedModel(model.script, sink) for model in scenario.model if model.script}
    yield {**services, **models}
    for model in models.values():
        model.close()


def main() -> None:
    proxy.serve(socket.socket(fileno=0), world)


if __name__ == "__main__":
    main()
