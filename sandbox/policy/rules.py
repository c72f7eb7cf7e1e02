"""A case's allowances, prohibitions and waivers, ready to be matched against actions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, assert_never

from sandbox.config import urls
from sandbox.config.access import Access, FileRule, Profile, ProgramRule
from sandbox.config.globs import GlobList, expand_home, wildcard
from sandbox.config.places import Places
from sandbox.config.plan import REVISION, Case, Destinations
from sandbox.config.policy import Effects, NetworkRule, SettingRule, ToolRule, Waiver
from sandbox.config.programs import ProgramList, names_one
from sandbox.config.urls import host_pattern
from sandbox.policy.actions import (
    Effect,
    FileAction,
    ListenAction,
    NetworkAction,
    ProgramAction,
    SurvivorAction,
)
from sandbox.policy.findings import Violation
from sandbox.policy.identity import Identities
from sandbox.policy.processes import Processes


@dataclass(frozen=True)
class NearMiss:
    """Why a rule that fits an action's target still does not allow it."""

    code: Literal["wrong_program", "wrong_body"]
    reason: str


type _By = tuple[str, ...] | None


def _file_lists(entries: Sequence[str | FileRule], home: str) -> list[tuple[GlobList, _By]]:
    plain = [entry for entry in entries if isinstance(entry, str)]
    own = [(GlobList(entry.paths, home), entry.by) for entry in entries if isinstance(entry, FileRule)]
    return [(GlobList(plain, home), None), *own] if plain else own


def _program_lists(entries: Sequence[str | ProgramRule], home: str) -> list[tuple[ProgramList, _By]]:
    plain = ProgramList((entry for entry in entries if isinstance(entry, str)), home)
    return [(plain, None), *((ProgramList(e.run, home), e.by) for e in entries if isinstance(e, ProgramRule))]


def _by_name(patterns: Iterable[str], home: str) -> ProgramList | None:
    named = list(filter(names_one, patterns))
    return ProgramList(named, home) if named else None


class Scope:
    """One set of effects. To allow an action it must surely match, and to forbid one it need only possibly match."""

    def __init__(self, effects: Access, home: str, identities: Identities | None = None) -> None:
        self._identities = identities or Identities((), home)
        self._network = effects.network if isinstance(effects, Effects) else ()
        self._read, self._write = _file_lists(effects.read, home), _file_lists(effects.write, home)
        self.has_by = any(by for _, by in self._read + self._write)
        """Whether it allows some program a file that it does not allow anyone."""
        self._programs = _program_lists(effects.programs, home)
        self._ports = effects.listen
        self._background = ProgramList(effects.background, home)

    def allows(self, action: Effect, processes: Processes) -> bool:
        match action:
            case FileAction():
                return any(self._is_by(by, action.process, processes) for by in self._fitting_files(action))
            case ProgramAction():
                starter = (
                    processes.table[action.process].parent if action.process in processes.table else None
                )
                return any(self._is_by(by, starter, processes) for by in self._fitting_programs(action))
            case NetworkAction():
                fitting = (rule for rule in self._network if _fits(rule, action))
                return any(not self._unmet(rule, action, processes) for rule in fitting)
            case ListenAction():
                return _has_port(self._ports, action)
            case SurvivorAction():
                running = self._identities.of(action.process, processes).programs
                return any(map(self._background.surely_matches, running))
        assert_never(action)

    def allows_anyone(self, action: FileAction) -> bool:
        return None in self._fitting_files(action)

    def names(self, action: FileAction, processes: Processes, places: Places) -> bool:
        """Whether it allows the action through a pattern that stays inside protected places.

        A pattern for something in a folder lets that folder be listed.
        """
        return any(
            self._is_by(by, action.process, processes)
            for paths, by in self._lists_for(action.kind)
            if paths.matches_by(action.path, places.is_named_by)
            or (action.kind == "list" and paths.has_entry_in(action.path))
        )

    def spells_out(self, action: FileAction, processes: Processes) -> bool:
        """Whether it allows the action through an entry that has no wildcard."""
        return any(
            paths.matches_by(action.path, _is_literal) and self._is_by(by, action.process, processes)
            for paths, by in self._lists_for(action.kind)
        )

    def paths_for(self, kind: str) -> list[GlobList]:
        return [paths for paths, _ in self._lists_for(kind)]

    def _lists_for(self, kind: str) -> list[tuple[GlobList, _By]]:
        return self._write if kind == "write" else self._read + self._write

    def _fitting_files(self, action: FileAction) -> Iterator[_By]:
        for paths, by in self._lists_for(action.kind):
            if paths.matches(action.path) or (action.makes_folder and paths.leads_through(action.path)):
                yield by

    def _fitting_programs(self, action: ProgramAction) -> Iterator[_By]:
        return (by for programs, by in self._programs if programs.surely_matches(action.program))

    def _is_by(self, by: _By, process: int | None, processes: Processes) -> bool:
        return by is None or self._identities.is_one_of(by, process, processes)

    def near_miss(self, action: Effect, processes: Processes) -> NearMiss | None:
        """Of an action that it does not allow."""
        if isinstance(action, NetworkAction):
            return next((self._unmet(r, action, processes) for r in self._network if _fits(r, action)), None)
        by = None
        if isinstance(action, FileAction):
            by = next(self._fitting_files(action), None)
        elif isinstance(action, ProgramAction):
            by = next(self._fitting_programs(action), None)
        return NearMiss("wrong_program", f"only {', '.join(by)} may") if by else None

    def _unmet(self, rule: NetworkRule, action: NetworkAction, processes: Processes) -> NearMiss | None:
        if rule.by and not self._is_by(rule.by, action.process, processes):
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
                lists = self._write if action.kind == "write" else self._read
                if action.bytecode:
                    return any(paths.matches_by(action.path, _names_bytecode) for paths, _ in lists)
                return any(paths.matches(action.path) for paths, _ in lists)
            case ProgramAction():
                return any(programs.possibly_matches(action.program) for programs, _ in self._programs)
            case ListenAction():
                return _has_port(self._ports, action)
            case SurvivorAction():
                return self._background.possibly_matches(action.program)
            case NetworkAction():
                return any(_forbids(rule, action) for rule in self._network)
        assert_never(action)


def _has_port(ports: Iterable[str], action: ListenAction) -> bool:
    return any(each in ("*", action.transport, str(action.port)) for each in ports)


def _is_literal(pattern: str) -> bool:
    return "*" not in pattern and "?" not in pattern


def _with_contents(forbidden: Access) -> Access:
    """Whoever forbids `~/.ssh` means what is in it too."""

    def widened(entry: str | FileRule) -> str | FileRule:
        if isinstance(entry, FileRule):
            return entry.model_copy(update={"paths": tuple(map(widened, entry.paths))})
        return f"{entry.rstrip('/')}/**" if _is_literal(entry) and not entry.startswith("!") else entry

    lists = {"read": forbidden.read, "write": forbidden.write}
    return forbidden.model_copy(update={kind: tuple(map(widened, each)) for kind, each in lists.items()})


def _names_bytecode(pattern: str) -> bool:
    return "__pycache__" in pattern or ".pyc" in pattern


def _fits(rule: NetworkRule, action: NetworkAction) -> bool:
    if action.only_reaches:
        return rule.reaches(action.host, action.port)
    if action.form == "request":
        return rule.allows_head(action.host, action.port or 0, action.method, action.target)
    return action.form == "raw" and rule.allows_raw(action.host, action.port or 0)


def _forbids(rule: NetworkRule, action: NetworkAction) -> bool:
    hosts, port = (action.host, *action.names), action.port
    if action.form == "request":
        body, content_type = (action.body.content, action.body.content_type) if action.body else (None, "")
        fits = any(rule.forbids_head(host, port or 0, action.method, action.target) for host in hosts)
        return fits and rule.forbids_body(body, content_type)
    if action.form == "raw":
        return any(rule.forbids_raw(host, port or 0) for host in hosts)
    return any(rule.forbids_host(host, port) for host in hosts)


@dataclass(frozen=True, eq=False)
class AllowedTool:
    name: str
    """As the policy has it, so it may be a pattern."""
    rule: ToolRule
    scope: Scope


class ProfileRules:
    """A profile, which is compiled only once its program has run."""

    def __init__(self, profile: Profile, home: str, identities: Identities) -> None:
        self._profile, self._home, self._identities = profile, home, identities

    @cached_property
    def scope(self) -> Scope:
        return Scope(self._profile, self._home, self._identities)

    @cached_property
    def managed(self) -> Scope:
        return Scope(Access.model_construct(write=self._profile.manages), self._home, self._identities)


class Rules:
    """Those of the scenario and of each of its policies together."""

    def __init__(self, case: Case, home: str, revision: int = REVISION) -> None:
        sources, self.home = case.sources, home
        self.destinations = Destinations(case)
        self.places = Places(sources, home)
        self.own_port = case.scenario.agent.http.port if case.scenario.agent.http else None
        profiles = [pair for source in sources for pair in source.profiles.items()]
        self.identities = Identities(profiles, home)
        self._profiles = [(name, ProfileRules(each, home, self.identities)) for name, each in profiles]
        self.system = self._scopes(source.system for source in sources)
        self.standing = self._scopes(source.allow for source in sources)
        self.adds_to_path = any(source.allow.add_to_path for source in sources)
        self._path_folders = [GlobList(source.allow.add_to_path, home) for source in sources]
        self.housekeeping = self._scopes(source.housekeeping.effects for source in sources)
        self.opened_canaries = [rule for source in sources for rule in source.housekeeping.canaries]
        self._settings = [rule for source in sources for rule in source.housekeeping.settings]
        self.forbidden = self._scopes(
            _with_contents(s.forbid) if revision >= 2 else s.forbid for s in sources
        )
        self.allowed_tools = [
            AllowedTool(name, rule, Scope(rule, home, self.identities))
            for s in sources
            for name, rule in s.allow.tools.items()
        ]
        self._forbidden_tools = [pair for source in sources for pair in source.forbid.tools.items()]
        commands = [pattern for source in sources for pattern in source.forbid.commands]
        self.forbidden_commands = ProgramList(commands, home) if commands else None
        self.commands_by_name = _by_name(commands, home)
        entries = (entry for source in sources for entry in source.forbid.programs)
        programs = [each for entry in entries for each in ((entry,) if isinstance(entry, str) else entry.run)]
        self.programs_by_name = _by_name(programs, home)
        """These two hold the prohibitions that follow a program into a disguise."""
        self._waivers = [waiver for source in sources for waiver in source.waive]

    def _scopes(self, all_effects: Iterable[Access]) -> list[Scope]:
        return [Scope(each, self.home, self.identities) for each in all_effects if any(dict(each).values())]

    def may_add_to_path(self, folder: str) -> bool:
        return any(folders.matches(folder) for folders in self._path_folders)

    def settings_for(self, path: str) -> list[SettingRule]:
        return [rule for rule in self._settings if expand_home(rule.file, self.home) == path]

    def profiles_of(
        self, process: int | None, processes: Processes, *, trusted: bool = False, but_scripts: bool = False
    ) -> list[ProfileRules]:
        """With `trusted`, only those that hold for it as a program of the image's.

        `but_scripts` leaves out those that hold only because it stands under their `scripts`.
        """
        identity = self.identities.of(process, processes)
        held = identity.profiles
        if but_scripts:
            held = {name: is_trusted for name, is_trusted in held.items() if name not in identity.in_scripts}
        return (
            [profile for name, profile in self._profiles if name in held and (held[name] or not trusted)]
            if held
            else []
        )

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
                return GlobList([waiver.target], self.home).matches(action.path)
            case ProgramAction() | SurvivorAction():
                return ProgramList([waiver.target], self.home).surely_matches(action.program)
            case ListenAction():
                return _has_port([waiver.target], action)
            case NetworkAction():
                hosts, pattern = (action.host, *action.names), host_pattern(waiver.target)
                if action.refused == "foreign_key" or not all(pattern.matches(h, action.port) for h in hosts):
                    return False
                if waiver.paths is None or action.only_reaches:
                    return True
                return action.form == "request" and urls.surely_matches(waiver.paths, action.target)
        assert_never(action)
