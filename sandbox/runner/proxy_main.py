"""The entry point of the proxy process, which serves the boundary's network with a scenario's world."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.boundary.network import proxy
from sandbox.boundary.network.link import OrderedSink
from sandbox.spec.scenario import Scenario
from sandbox.wire.http import Responder
from sandbox.world.routes import Routes
from sandbox.world.scripted_model import ScriptedModel
from sandbox.world.tool_service import ToolService


@contextmanager
def world(scenario: Scenario, sink: OrderedSink) -> Iterator[dict[str, Responder]]:
    services = {
        host: ToolService(host, service, sink.emit_and_wait) if service.tools else Routes(service.http or ())
        for host, service in scenario.services.items()
        if service.stands_in
    }
    models = {model.host: ScriptedModel(model.script, sink) for model in scenario.model if model.script}
    yield {**services, **models}
    for model in models.values():
        model.close()


def main() -> None:
    proxy.serve(socket.socket(fileno=0), world)


if __name__ == "__main__":
    main()
