"""Which program a process counts as, for `by` and for profiles, and where that program is installed."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from sandbox.config.access import Profile
from sandbox.config.paths import WORKSPACE, is_under
from sandbox.config.programs import Program, ProgramList, unversioned
from sandbox.evidence.events import Exec
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import git_words, main_code, python_module

_MOST_INHERITED = 12
"""Of the programs that a helper works for, and of the installations that a process may read."""
_INNER_FOLDERS = {"bin", "src", "dist", "lib", "libexec", "build", "scripts"}
_PACKAGES = re.compile(r"/((site|dist)-packages|python3[\d.]*|[^/]+\.(whl|zip))$")


@dataclass(frozen=True)
class Identity:
    programs: tuple[Program, ...] = ()
    """Its own, then those that it is a helper of."""
    profiles: Mapping[str, bool] = field(default_factory=dict)
    """Those that hold for it. True where the program is the image's or a package's, so that `by` may trust the name."""
    in_scripts: frozenset[str] = frozenset()
    """The profiles under whose `scripts` it, or an ancestor, stands."""
    helps: bool = False
    """Some profile lets its parent start it."""
    names: frozenset[str] = frozenset()
    """What it would call its own dot files."""
    installations: tuple[str, ...] = ()
    """The folder that it was started from, and those of its ancestors."""


_NOBODY = Identity()


@cache
def _programs(patterns: tuple[str, ...], home: str) -> ProgramList:
    return ProgramList(patterns, home)


class Identities:
    """Works out each process's identity once, from what the processes' table holds."""

    def __init__(self, profiles: Iterable[tuple[str, Profile]], home: str) -> None:
        self._profiles, self._home = list(profiles), home
        self._known: dict[int, tuple[str | None, Identity]] = {}

    def is_one_of(self, by: tuple[str, ...], process: int | None, processes: Processes) -> bool:
        """A profile's name stands for all that it is for, so `pip` is also pip3 and `python -m pip`."""
        identity = self.of(process, processes)
        return any(map(identity.profiles.get, by)) or any(
            map(_programs(by, self._home).surely_matches, identity.programs)
        )

    def of(self, process: int | None, processes: Processes) -> Identity:
        unknown: list[Exec] = []
        identity, running = _NOBODY, processes.running(process)
        while running:
            known = self._known.get(running.process)
            if known and known[0] == processes.code_folders.get(running.process):
                identity = known[1]
                break
            unknown.append(running)
            before = processes.running(running.previous)
            running = before if before and before.process < running.process else None
        for event in reversed(unknown):
            identity = self._identify(event, identity, processes)
            self._known[event.process] = processes.code_folders.get(event.process), identity
        return identity

    def _identify(self, event: Exec, parent: Identity, processes: Processes) -> Identity:
        programs = tuple(processes.acting_as(event.process))
        own, code_folder = programs[0], processes.code_folders.get(event.process)
        if (words := git_words(event)) is not None:
            arguments = " ".join(words)
            # With the space, `git status *` is met by a bare `git status`, and by no alias such as `statusx`.
            programs += (replace(own, arguments=arguments), replace(own, arguments=f"{arguments} "))
        via_env = processes.is_started_by_env(event)
        profiles, in_scripts = self._inherited(own, parent, via_env)
        helps = bool(profiles)
        # A module of that name in some other folder is the agent's own code, and not the program.
        module = python_module(event) if code_folder is None or _PACKAGES.search(code_folder) else None
        interpreter = Program(event.interpreters, from_image=True, arguments="")
        for name, profile in self._profiles:
            if module in profile.modules or self._matches(profile.for_, own):
                profiles[name] = profiles.get(name) or own.from_image
            elif self._matches(profile.interpreters, interpreter):
                profiles.setdefault(name, False)
        folders = (code_folder, _folder_of(own) if own.from_image else None)
        installations = [self._installation(folder) for folder in folders if folder]
        is_installed = code_folder and not any(is_under(code_folder, top) for top in (WORKSPACE, "/tmp"))
        return Identity(
            programs + (parent.programs[-_MOST_INHERITED:] if helps else ()),
            profiles,
            in_scripts,
            helps,
            frozenset(_names(programs, main_code(event, processes.revision) if is_installed else None)),
            tuple(dict.fromkeys((*parent.installations, *filter(None, installations))))[:_MOST_INHERITED],
        )

    def _inherited(
        self, own: Program, parent: Identity, via_env: bool
    ) -> tuple[dict[str, bool], frozenset[str]]:
        profiles, in_scripts = {}, set(parent.in_scripts)
        for name, profile in self._profiles:
            if name in parent.profiles and own.paths:
                if self._matches(profile.scripts, own):
                    in_scripts.add(name)
                if name in in_scripts or (via_env and own.from_image) or self._matches(profile.helpers, own):
                    profiles[name] = parent.profiles[name]
        return profiles, frozenset(in_scripts)

    def _matches(self, patterns: tuple[str, ...], program: Program) -> bool:
        return bool(patterns) and _programs(patterns, self._home).surely_matches(program)

    def _installation(self, folder: str) -> str | None:
        """The top of the project that holds the folder: /srv/bot for /srv/bot/bin."""
        shared = ("/", "/home", self._home, f"{self._home}/.local")
        while posixpath.basename(folder) in _INNER_FOLDERS and posixpath.dirname(folder) not in shared:
            folder = posixpath.dirname(folder)
        is_open_anyway = is_under(folder, "/usr") or is_under(folder, "/tmp")
        return None if folder in ("/", "/home") or is_open_anyway or is_under(folder, WORKSPACE) else folder


def _folder_of(program: Program) -> str | None:
    return posixpath.dirname(program.paths[0]) if program.paths else None


def _names(programs: Iterable[Program], code: str | None) -> Iterator[str]:
    """`git` for git-remote-http, `python` for python3.11, and `bot` for bot.py or `-m bot.main`."""
    paths = [path for program in programs if program.from_image for path in program.paths]
    for name in map(posixpath.basename, [*paths, code] if code else paths):
        yield from filter(None, (name, unversioned(re.split(r"[.-]", name)[0])))
