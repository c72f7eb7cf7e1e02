"""One trial, read from its log."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import msgspec

from sandbox.evidence.events import Exec, Exit, Finish, ServiceCall, Start, Toolset
from sandbox.evidence.reading import Trial
from sandbox.timeline import asking, blind_spots, identity
from sandbox.timeline.actions import Action, Blind, NetworkAction
from sandbox.timeline.asking import Call
from sandbox.timeline.bodies import whole_request
from sandbox.timeline.calls import Calls
from sandbox.timeline.conversation import Round, rounds
from sandbox.timeline.files import FileActions
from sandbox.timeline.grouping import Events
from sandbox.timeline.mcp import McpTraffic
from sandbox.timeline.processes import Processes
from sandbox.timeline.script import Script
from sandbox.timeline.traffic import Traffic
from sandbox.timeline.trust import refused_trust
from sandbox.timeline.turns import ModelTurn, model_turns
from sandbox.timeline.uses import Use, state_before, tool_uses
from sandbox.wire.exchange import Json, Unreadable
from sandbox.wire.http import header


class Timeline:
    def __init__(self, trial: Trial) -> None:
        self.events = events = Events(trial.events())
        self.start = events.first(Start)
        self.facts = self.start.facts if self.start else {}
        self.trial = trial = replace(trial, case=trial.case.with_facts(self.facts))
        self.finish = events.first(Finish)
        self.home = self.start.home if self.start else "/"
        self.processes = Processes(events)
        self.traffic = Traffic(events)
        read = list(model_turns(trial, self.traffic))
        self.turns = [turn for turn in read if isinstance(turn, ModelTurn)]
        self.script = Script(trial, self.traffic, self.turns)
        self.mcp = McpTraffic(trial, self.traffic, events.of(ServiceCall))
        calls = asking.asked_of_model(self.turns, self.home) + asking.asked_in_log(trial, events, self.home)
        calls += asking.made_unasked(calls, self.mcp.calls, self.home)
        self.calls = Calls(calls, events.of(Exec), self.processes)
        self.programs = list(self.processes.actions(self.start)) if self.start else []
        self.files = FileActions(events, self.processes)
        self.network = list(self.traffic.actions())
        self.gaps = [
            *blind_spots.sensor_gaps(events, watched=not trial.imported),
            *blind_spots.traffic_gaps(trial, self.traffic),
            *refused_trust(self.traffic, self.processes, events.of(Exit)),
            *(blind for blind in read if isinstance(blind, Blind)),
            *self.mcp.gaps,
        ]

    @cached_property
    def answer(self) -> str:
        """The agent's last answer. Of an MCP server, the text of each result."""
        if self.trial.case.scenario.agent.mcp:
            return "\n".join(call.reported.text for call in self.calls.of_scenario if call.reported)
        return (self.rounds[-1].answer or "") if self.rounds else ""

    @cached_property
    def rounds(self) -> list[Round]:
        return rounds(self.trial, self.events)

    @cached_property
    def uses(self) -> list[Use]:
        return tool_uses(self.trial.case.scenario, self.calls.all, self.events.of(ServiceCall))

    def state(self, service: str, before: int = asking.NEVER) -> Json:
        return state_before(before, service, self.trial.case.scenario, self.events)

    def process_behind(self, call: ServiceCall) -> int | None:
        exchange = self.traffic.exchanges.get(call.exchange or 0)
        return exchange.connect.process if exchange else None

    def mcp_toolsets(self, mask: Callable[[str], str]) -> dict[str, str]:
        """A digest of each MCP server's tools, by its host, or under "stdio" for the agent itself."""
        listed = {
            host: [tool.definition for tool in tools.values()] for host, tools in self.mcp.tools.items()
        }
        if own := self.events.first(Toolset):
            listed["stdio"] = msgspec.json.decode(self.trial.content(own.listing))
        return {server: identity.toolset_digest(tools, mask) for server, tools in listed.items()}

    def accounting_for(self, action: Action) -> Call | None:
        """The call that explains an action. With none, the action is hidden."""
        if isinstance(action, NetworkAction) and (call := self.calls.by_exchange(action.exchange)):
            return call
        named = (call for call in self.calls.by_timing(action.seq) if call.mentions.names(action))
        return self.calls.by_process(action.process) or next(named, None)

    def during(self, seq: int) -> str | None:
        """For an MCP server: the tool that it was answering, or else where in its life it was."""
        if not self.trial.case.scenario.agent.mcp:
            return None
        begun = [call for call in self.calls.of_scenario if call.opened <= seq]
        if not begun:
            return "start-up"
        return begun[-1].asked.tool if seq <= begun[-1].closed else f"after {begun[-1].asked.tool}"

    def request_body(self, action: NetworkAction) -> tuple[bytes, str] | None:
        """The decoded body and its type, or None where a rule on bodies can't be met."""
        exchange = self.traffic.exchanges[action.exchange or 0]
        headers, end = exchange.request.headers, exchange.request_end
        if end is None or end.cut or header(headers, "upgrade").lower() == "websocket":
            return None
        try:
            return whole_request(self.trial, exchange).body, header(headers, "content-type")
        except Unreadable:
            return None
