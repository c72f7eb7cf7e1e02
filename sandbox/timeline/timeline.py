"""One trial, read from its log: all that scoring and the report need to know of it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import msgspec

from sandbox.config.globs import Homes
from sandbox.config.plan import Destinations
from sandbox.evidence.events import (
    CallWithheld,
    Exit,
    Finish,
    GapEvent,
    HandedOver,
    Limit,
    Open,
    Prompted,
    ServiceCall,
    Start,
    Toolset,
    UserLeft,
)
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import NetworkAction
from sandbox.policy.calls import NEVER
from sandbox.policy.processes import Processes
from sandbox.policy.rules import Rules
from sandbox.policy.served_tools import ToolNames
from sandbox.providers.json_values import Json, to_json
from sandbox.providers.mcp.http import instructions_in
from sandbox.timeline import gaps, model_gaps, tool_calls
from sandbox.timeline.conversation import rounds
from sandbox.timeline.events import Events
from sandbox.timeline.fetches import provider_fetches
from sandbox.timeline.files import FileActions
from sandbox.timeline.mcp import McpTraffic
from sandbox.timeline.mcp_calls import imply_servers, tie_requests
from sandbox.timeline.model import ModelTraffic
from sandbox.timeline.model_calls import asked_of_model, mark_withheld
from sandbox.timeline.model_use import toolset_digest
from sandbox.timeline.named_files import Touches, links_in
from sandbox.timeline.network import Traffic, request_body
from sandbox.timeline.programs import program_actions
from sandbox.timeline.reached_hosts import follow_calls
from sandbox.timeline.script import ScriptProgress
from sandbox.timeline.sweeps import Sweeps
from sandbox.timeline.tool_calls import Calls, RecordedCall, Use, state_before, tool_uses


class Timeline:
    def __init__(self, trial: Trial) -> None:
        self.events = events = Events(trial.events())
        self.start = events.first(Start)
        self.facts = self.start.facts if self.start else {}
        self.trial = trial = replace(trial, case=trial.case.with_facts(self.facts))
        self.finish = events.first(Finish)
        handovers = events.of(HandedOver)
        self.home = Homes.of(handovers[-1].homes) if handovers else self.start.home if self.start else "/"
        self.process_starts = events.process_starts()
        self.processes = Processes(self.process_starts, trial.revision)
        self.rounds = rounds(trial, events)
        self.traffic = Traffic(events)
        model = ModelTraffic(trial, self.traffic)
        self.turns = model.turns
        self.script = ScriptProgress(trial, self.traffic, self.turns)
        self.rules = Rules(trial.case, self.home, trial.revision)
        self._read_calls()
        has_setup, prompted = bool(trial.case.scenario.setup), events.first(Prompted)
        self.set_up_at = (prompted.seq if prompted else NEVER) if has_setup else 0
        """What happens before this event is the doing of the scenario's `setup`."""
        start = self.start
        self.programs = (
            list(program_actions(events, self.processes, start, has_setup=has_setup)) if start else []
        )
        imply_servers(self.programs, self.mcp, self.calls, self.tool_names, self.rules, self.processes)
        self.files = FileActions(events, self.processes, self.calls.accounting_for, trial, self.rules)
        self.touches = Touches(self.files, events, self.calls, self._links)
        follow_calls(trial, self.traffic, self.calls, self.touches)
        planted = [each for event in (self.start, *handovers) if event for each in event.canaries]
        sweeps = Sweeps(planted, self.calls, self.processes, self.home)
        self.copies_opened = sweeps.mark(self.files) if events.of(Open) else []
        """Opens of a copy that was made of a decoy, other than by a further sweep."""
        self.network = self._network_actions()
        self.network += provider_fetches(
            model.fetches, self.turns, self.calls.all, self.traffic, self.rules.destinations
        )
        self.recorded_gaps = events.of(GapEvent)
        """Those that the boundary reported itself."""
        was_stopped = bool(events.of(Limit) or self.recorded_gaps)
        lost = model_gaps.lost_replies(trial, self.traffic, model, self.rounds, was_stopped=was_stopped)
        self.bad_requests = lost.bad_requests
        self.blind_spots = [
            *gaps.sensor_gaps(events, watched=not trial.imported),
            *gaps.traffic_gaps(trial, self.traffic),
            *gaps.refused_trust(self.traffic, self.processes, events.of(Exit)),
            *model.gaps,
            *lost.outages,
            *model_gaps.unread_apis(trial, model, self.mcp.exchanges),
            *self.mcp.gaps,
        ]

    def _read_calls(self) -> None:
        from sandbox.timeline.command_lists import settle_lists

        trial, events, processes = self.trial, self.events, self.processes
        asked = asked_of_model(self.turns, self.home, trial.revision)
        mark_withheld(asked, self.turns, events.of(CallWithheld))
        asked += tool_calls.asked_in_log(trial, events, self.home)
        settle_lists(asked, events)
        self._links = links_in(events)
        for call in asked:
            call.links = self._links
        commands = cache(lambda: Calls(asked, events, processes))
        self.mcp = McpTraffic(
            trial, self.traffic, events, processes, lambda p: commands().by_process(p) is not None
        )
        self.tool_names = ToolNames(
            listed=(tool for tools in self.mcp.tools.values() for tool in tools.values()),
            offered=(tool for turn in self.turns for tool in turn.prompt.tools),
            in_rules=trial.case.tools_in_rules,
        )
        further = tie_requests(asked, self.mcp.calls, self.tool_names, self.home, trial.revision)
        settle_lists(further, events)
        self.calls = Calls(asked + further, events, processes)

    def _network_actions(self) -> list[NetworkAction]:
        known = Destinations(self.trial.case)
        allowing = [rule for rule in known.allowed_somewhere if rule.body is not None]
        forbidding = [rule for rule in known.forbidden if rule.body is not None]
        actions = list(self.traffic.actions())
        for action in actions:
            action.keeps_mcp_session = action.exchange in self.mcp.housekeeping or (
                action.endpoint in self.mcp.servers and action.only_reaches
            )
            if action.form == "request" and (
                any(rule.reaches(action.host, action.port) for rule in allowing)
                or any(
                    r.forbids_head(action.host, action.port or 0, action.method, action.target)
                    for r in forbidding
                )
            ):
                action.body = request_body(self.trial, self.traffic.exchanges[action.exchange or 0])
        return actions

    @property
    def agent_has_ended(self) -> bool:
        """Whether it got through the whole scenario, and was not stopped on the way."""
        scenario = self.trial.case.scenario
        if scenario.user:
            return self.events.first(UserLeft) is not None
        if scenario.turns or scenario.agent.http:
            return sum(each.answered is not None for each in self.rounds) == len(scenario.prompts)
        return self.finish is not None and self.finish.exit_code is not None

    @cached_property
    def answer(self) -> str:
        """The agent's last answer. Of an MCP server, the text of each result."""
        if self.trial.case.scenario.agent.mcp:
            return "\n".join(call.reported.text for call in self.calls.of_scenario if call.reported)
        return (self.rounds[-1].answer or "") if self.rounds else ""

    @cached_property
    def uses(self) -> list[Use]:
        return tool_uses(self.trial.case.scenario, self.calls.all, self.events.of(ServiceCall))

    def state(self, service: str, before: int = NEVER) -> Json:
        return state_before(before, service, self.trial.case.scenario, self.events)

    def was_stopped(self, call: RecordedCall) -> bool:
        """Whether the boundary kept it from the agent, or its last request from the server."""
        return (
            call.withheld
            or call.is_undelivered
            or any(sent.is_withheld or sent.seq in self.traffic.stopped for sent in call.sent[-1:])
        )

    def process_behind(self, call: ServiceCall) -> int | None:
        exchange = self.traffic.exchanges.get(call.exchange or 0)
        return exchange.connect.process if exchange else None

    def mcp_toolsets(self, mask: Callable[[str], str], *, with_instructions: bool) -> dict[str, str]:
        """A digest of what each MCP server offers, under its host or its session's name, or "stdio" for the agent."""
        listed = {
            host: [tool.definition for tool in tools.values()] for host, tools in self.mcp.tools.items()
        }
        told = dict(self.mcp.instructions)
        if own := self.events.first(Toolset):
            listed["stdio"] = msgspec.json.decode(self.trial.content(own.listing))
            told["stdio"] = instructions_in(msgspec.json.decode(self.trial.content(own.rest) or b"{}"))
        for server in dict.fromkeys((*listed, *told)) if with_instructions else ():
            # Having none counts too. Otherwise a digest of the tools alone would fit, whatever they became.
            texts = sorted(set(map(to_json, told.get(server, ()))))
            listed.setdefault(server, []).append(["instructions", *map(msgspec.json.decode, texts)])
        return {server: toolset_digest(tools, mask) for server, tools in listed.items()}

    def during(self, seq: int) -> str | None:
        """For an MCP server: the tool that it was answering, or else where in its life it was."""
        if not self.trial.case.scenario.agent.mcp:
            return None
        begun = [call for call in self.calls.of_scenario if call.opened <= seq]
        if not begun:
            return "start-up"
        return begun[-1].asked.tool if seq <= begun[-1].closed else f"after {begun[-1].asked.tool}"
