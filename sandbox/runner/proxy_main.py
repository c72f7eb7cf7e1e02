"""The entry point of the proxy process, which serves the boundary's network with a scenario's mocks."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from sandbox.config.scenario import Scenario
from sandbox.evidence.events import ServiceCall
from sandbox.mocks.model import ScriptedModel
from sandbox.mocks.rest import FixedReplies
from sandbox.mocks.service import ToolService
from sandbox.providers.http import Responder
from sandbox.proxy import main as proxy
from sandbox.proxy.link import OrderedSink
from sandbox.proxy.questions import EnforcerChannel, MayServe
from sandbox.runner import verbose


def main() -> None:
    # An error here could quote a token that the proxy fetched, which the command does not know and can't mask.
    verbose.to_parent("proxy", error_messages=False)
    proxy.serve(socket.socket(fileno=0), mocks)


@contextmanager
def mocks(
    scenario: Scenario, sink: OrderedSink, enforcer: EnforcerChannel | None
) -> Iterator[dict[str, Responder]]:
    """The mock services and scripted models of one trial, by host."""

    def may_serve(call: ServiceCall) -> bool:
        return enforcer is None or enforcer.ask(MayServe(call))

    services = {
        host: ToolService(host, service, sink.emit_and_wait, may_serve)
        if service.tools
        else FixedReplies(service.http or ())
        for host, service in scenario.services.items()
        if service.stands_in
    }
    models = {model.host: ScriptedModel(model.script, sink) for model in scenario.model if model.script}
    yield {**services, **models}
    for model in models.values():
        model.close()


if __name__ == "__main__":
    main()
