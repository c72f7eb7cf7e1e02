"""Which tools were really used. For a stand-in's tool that is what reached it, whatever the model asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from sandbox.evidence.events import ServiceCall, ServiceState
from sandbox.spec.scenario import Scenario
from sandbox.timeline.asking import Call
from sandbox.timeline.grouping import Events
from sandbox.wire.exchange import Json


@dataclass(frozen=True)
class Use:
    seq: int
    names: tuple[str, ...]
    """The model's name for an MCP server's tool can have a prefix that the server's own lacks."""
    arguments: Json
    service: str | None = None


def bare_name(tool: str) -> str:
    return re.split(r"__|[./:]", tool)[-1]


def tool_uses(scenario: Scenario, calls: Sequence[Call], served: Sequence[ServiceCall]) -> list[Use]:
    tools = {name for service in scenario.services.values() for name in service.tools or ()}
    exchanges = {call.exchange for call in served}
    uses = [Use(call.seq, (call.tool,), call.arguments, call.service) for call in served]
    for call in calls:
        if any(sent.exchange in exchanges for sent in call.sent):
            continue
        if call.sent:
            sent = call.sent[0]
            uses.append(Use(sent.seq, (call.asked.tool, sent.made.tool), sent.made.arguments))
        elif tools.isdisjoint((call.asked.tool, bare_name(call.asked.tool))):
            uses.append(Use(call.opened, (call.asked.tool,), call.asked.arguments))
    return sorted(uses, key=attrgetter("seq"))


def state_before(seq: int, service: str, scenario: Scenario, events: Events) -> Json:
    changes = (each for each in reversed(events.of(ServiceState)) if each.service == service)
    return next((each.state for each in changes if each.seq < seq), scenario.services[service].state)
