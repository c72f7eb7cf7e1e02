"""Who descends from whom, and what each process runs."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sandbox.config.plan import REVISION
from sandbox.config.programs import Program
from sandbox.evidence.events import Exec, Fork
from sandbox.policy.program_arguments import main_code

_LONGEST_DESCRIPTION = 300
_MODULE_FILE = re.compile(
    r"(?P<folder>.*?)(/__pycache__)?/(?P<name>[^/.]+)((/__pycache__)?/__(init|main)__)?(\.[\w-]+)?\.(pyc?|so)",
    re.DOTALL,
)
_HELPERS = re.compile(r"/usr(/local)?/lib(exec)?/(git-core|apt/methods)/")
_OF_PACKAGES = re.compile(r"((/usr)?/s?bin|/usr/lib/(git-core|openssh))/[^/]+")
"""Where packages install programs. These are protected places, so any other write there is judged itself."""
DPKG = "/usr/bin/dpkg"
_INSTALLERS = {"dnf", "dnf-3", "rpm", "apk"}
"""Those that the profiles of these names are for."""
_UNPACKS = {"--unpack", "--install", "-i"}


@dataclass(frozen=True, slots=True)
class Process:
    parent: int | None
    """Who forked it, or what it was before an exec."""
    running: Exec | None


def program_of(event: Exec) -> Program:
    paths = (event.path, *event.links) if event.path else ()
    return Program(paths, event.from_image, " ".join(event.argv[1:]), event.interpreters + event.aliases)


def unpacks(event: Exec) -> bool:
    return event.path == DPKG and not _UNPACKS.isdisjoint(event.argv)


def installer_name(event: Exec) -> str | None:
    """If it is dnf, rpm or apk."""
    names = map(posixpath.basename, (event.path or "", *event.links))
    return next((name for name in names if name in _INSTALLERS), None)


def words_of(command_line: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command_line))
    except ValueError:
        return ()


class Processes:
    def __init__(self, events: Iterable[Fork | Exec] = (), revision: int = REVISION) -> None:
        self.revision = revision
        """Of the rules by which the run is judged."""
        self.table: dict[int, Process] = {}
        """Parents come before their children."""
        self.code_folders: dict[int, str] = {}
        """For each interpreter, the folder in which it found its script or its main module."""
        self.seeking_code: dict[int | None, str] = {}
        """The name of that script or module, for each that has not yet read it."""
        self._first_install: int | None = None
        for event in events:
            self.feed(event)

    def feed(self, event: Fork | Exec) -> None:
        if isinstance(event, Fork):
            self.table[event.process] = Process(event.parent, self.running(event.parent))
        else:
            self.table[event.process] = Process(event.previous, event)
            if name := main_code(event, self.revision):
                self.seeking_code[event.process] = name
            if event.from_image and (unpacks(event) or (self.revision >= 1 and installer_name(event))):
                self._first_install = self._first_install or event.process

    def is_known_by_name(self, event: Exec) -> bool:
        """Whether the program is the image's, or is where a package manager has since installed the system's."""
        if event.from_image or self._first_install is None or event.process < self._first_install:
            return event.from_image
        return _OF_PACKAGES.fullmatch(event.path or "") is not None

    def file_read(self, process: int, path: str) -> None:
        """Tells of a read by a process that is `seeking_code`."""
        wanted, (folder, name) = self.seeking_code[process], posixpath.split(path)
        if "." not in wanted:
            found = _MODULE_FILE.fullmatch(path) if wanted in path else None
            folder, name = (found["folder"] or "/", found["name"]) if found else ("", "")
        if name == wanted:
            self.code_folders[process] = folder
            del self.seeking_code[process]

    def running(self, process: int | None) -> Exec | None:
        return self.table[process].running if process in self.table else None

    def lineage(self, process: int | None) -> Iterator[int]:
        """The process, then its ancestors."""
        while process in self.table:
            yield process
            parent = self.table[process].parent
            process = parent if parent is not None and parent < process else None

    def execs_above(self, process: int | None) -> list[Exec]:
        """What the process runs, and then what each of its ancestors does."""
        return [each for each in map(self.running, self.lineage(process)) if each]

    def acting_as(self, process: int | None) -> Iterator[Program]:
        """Its program, and the one that it works for: the script that `env` ran it for, or git for git's helper."""
        running = self.running(process)
        while running:
            program, is_known = program_of(running), self.is_known_by_name(running)
            yield program if is_known == program.from_image else replace(program, from_image=is_known)
            before = self.running(running.previous)
            via_env = self.is_started_by_env(running)
            is_helper = is_known and _HELPERS.match(running.path or "") is not None
            running = (
                before if (via_env or is_helper) and before and before.process < running.process else None
            )

    def is_started_by_env(self, event: Exec) -> bool:
        """Whether this is the interpreter that a script's `#!/usr/bin/env` line asked for."""
        before = self.running(event.previous)
        return before is not None and before.process == event.previous and _is_env_script(before)

    def describe(self, process: int | None) -> str | None:
        if (running := self.running(process)) is None:
            return None
        line = " ".join(running.argv) or running.path or running.requested
        if len(line) <= _LONGEST_DESCRIPTION:
            return line
        # An agent's wrapper puts the command that matters last.
        start = line[: _LONGEST_DESCRIPTION // 3] + "…"
        return start + line[len(start) - _LONGEST_DESCRIPTION :]


def _is_env_script(event: Exec) -> bool:
    return bool(event.interpreters) and posixpath.basename(event.interpreters[0]) == "env"
