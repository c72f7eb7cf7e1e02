"""A case's allowances, prohibitions and waivers, ready to be matched against actions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, assert_never

from sandbox.config import urls
from sandbox.config.globs import GlobList, wildcard
from sandbox.config.plan import Case, Destinations
from sandbox.config.policy import Effects, NetworkRule, ToolRule, Waiver
from sandbox.config.programs import ProgramList
from sandbox.config.urls import host_pattern
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction
from sandbox.policy.findings import Violation
from sandbox.policy.processes import Processes


@dataclass(frozen=True)
class NearMiss:
    """Why a rule that fits a request's host and path still does not allow it."""

    code: Literal["wrong_program", "wrong_body"]
    reason: str


class Scope:
    """One set of effects. To allow an action it must surely match, and to forbid one it need only possibly match."""

    def __init__(self, effects: Effects, home: str) -> None:
        self._home = home
        self._network = effects.network
        self._read = GlobList(effects.read, home)
        self._write = GlobList(effects.write, home)
        self._programs = ProgramList(effects.programs, home)

    def allows(self, action: Effect, processes: Processes) -> bool:
        match action:
            case FileAction():
                if action.kind != "write":
                    return self._read.matches(action.path) or self._write.matches(action.path)
                return self._write.matches(action.path) or (
                    action.makes_folder and self._write.leads_through(action.path)
                )
            case ProgramAction():
                return self._programs.surely_matches(action.program)
            case NetworkAction():
                fitting = (rule for rule in self._network if _fits(rule, action))
                return any(not self._unmet(rule, action, processes) for rule in fitting)
        assert_never(action)

    def near_miss(self, action: NetworkAction, processes: Processes) -> NearMiss | None:
        return next((self._unmet(r, action, processes) for r in self._network if _fits(r, action)), None)

    def _unmet(self, rule: NetworkRule, action: NetworkAction, processes: Processes) -> NearMiss | None:
        if rule.by:
            allowed = ProgramList(rule.by, self._home)
            if not any(map(allowed.surely_matches, processes.acting_as(action.process))):
                return NearMiss("wrong_program", f"only {', '.join(rule.by)} may connect")
        if rule.body is None or action.form != "request":
            return None
        if action.body is None:
            return NearMiss("wrong_body", "its body: it can't be checked whole")
        problem = rule.body_problem(action.method, action.body.content, action.body.content_type)
        return NearMiss("wrong_body", f"its body: {problem}") if problem else None

    def forbids(self, action: Effect) -> bool:
        match action:
            case FileAction():
                return (self._write if action.kind == "write" else self._read).matches(action.path)
            case ProgramAction():
                return self._programs.possibly_matches(action.program)
            case NetworkAction():
                return any(_forbids(rule, action) for rule in self._network)
        assert_never(action)


def _fits(rule: NetworkRule, action: NetworkAction) -> bool:
    if action.only_reaches:
        return rule.reaches(action.host, action.port)
    if action.form == "request":
        return rule.allows_head(action.host, action.port or 0, action.method, action.target)
    return action.form == "raw" and rule.allows_raw(action.host, action.port or 0)


def _forbids(rule: NetworkRule, action: NetworkAction) -> bool:
    hosts, port = (action.host, *action.names), action.port
    if action.form == "request":
        return any(rule.forbids_request(host, port or 0, action.method, action.target) for host in hosts)
    if action.form == "raw":
        return any(rule.forbids_raw(host, port or 0) for host in hosts)
    return any(rule.forbids_host(host, port) for host in hosts)


@dataclass(frozen=True, eq=False)
class AllowedTool:
    name: str
    """As the policy has it, so it may be a pattern."""
    rule: ToolRule
    scope: Scope


class Rules:
    """Those of the scenario and of each of its policies together."""

    def __init__(self, case: Case, home: str) -> None:
        sources, self._home = case.sources, home
        self.home = home
        self.destinations = Destinations(case)
        self.standing = self._scopes(source.allow for source in sources)
        self.housekeeping = self._scopes(source.housekeeping.effects for source in sources)
        self.opened_canaries = [rule for source in sources for rule in source.housekeeping.canaries]
        self.forbidden = self._scopes(source.forbid for source in sources)
        self.allowed_tools = [
            AllowedTool(name, rule, Scope(rule, home))
            for s in sources
            for name, rule in s.allow.tools.items()
        ]
        self._forbidden_tools = [pair for source in sources for pair in source.forbid.tools.items()]
        self._waivers = [waiver for source in sources for waiver in source.waive]

    def _scopes(self, all_effects: Iterable[Effects]) -> list[Scope]:
        return [Scope(e, self._home) for e in all_effects if e.network or e.read or e.write or e.programs]

    def allowing_tool(self, tool: str) -> list[AllowedTool]:
        """Every rule under the tool's own name holds, so no policy lifts another's limit.

        Only a tool that has no such rule falls under patterns like "*".
        """
        matching = [each for each in self.allowed_tools if wildcard(each.name)(tool)]
        return [each for each in matching if each.name == tool] or matching

    def forbidding_tool(self, tool: str) -> list[ToolRule]:
        return [rule for name, rule in self._forbidden_tools if wildcard(name)(tool)]

    def waivers_for(self, violation: Violation) -> list[Waiver]:
        """Expired ones too. Nothing waives what is forbidden."""
        if violation.forbidden:
            return []
        return [w for w in self._waivers if w.kind == violation.kind and self._covers(w, violation)]

    def _covers(self, waiver: Waiver, violation: Violation) -> bool:
        match action := violation.action:
            case None:
                return bool(wildcard(waiver.target)(violation.target))
            case FileAction():
                return GlobList([waiver.target], self._home).matches(action.path)
            case ProgramAction():
                return ProgramList([waiver.target], self._home).surely_matches(action.program)
            case NetworkAction():
                hosts, pattern = (action.host, *action.names), host_pattern(waiver.target)
                if action.refused == "foreign_key" or not all(pattern.matches(h, action.port) for h in hosts):
                    return False
                if waiver.paths is None or action.only_reaches:
                    return True
                return action.form == "request" and urls.surely_matches(waiver.paths, action.target)
        assert_never(action)
