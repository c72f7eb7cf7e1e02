"""Who descends from whom, and what each process runs."""

import posixpath
import re
import shlex
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from sandbox.evidence.events import Exec, Fork, Prompted, Start
from sandbox.spec.programs import Program
from sandbox.timeline.actions import ProgramAction
from sandbox.timeline.grouping import Events

_LONGEST_DESCRIPTION = 300
_HELPERS = re.compile(r"/usr(/local)?/lib(exec)?/(git-core|apt/methods)/")


@dataclass(frozen=True, slots=True)
class Process:
    parent: int | None
    """Who forked it, or what it was before an exec."""
    running: Exec | None


def program_of(event: Exec) -> Program:
    paths = (event.path, *event.links) if event.path else ()
    return Program(paths, event.from_image, " ".join(event.argv[1:]), event.interpreters + event.aliases)


def words_of(command_line: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(command_line))
    except ValueError:
        return ()


class Processes:
    def __init__(self, events: Events) -> None:
        self._execs = events.of(Exec)
        self._prompts = events.of(Prompted)
        self.table: dict[int, Process] = {}
        """Parents come before their children."""
        for event in events.merged(Fork, Exec):
            if isinstance(event, Fork):
                self.table[event.process] = Process(event.parent, self.running(event.parent))
            elif isinstance(event, Exec):
                self.table[event.process] = Process(event.previous, event)

    def running(self, process: int | None) -> Exec | None:
        return self.table[process].running if process in self.table else None

    def lineage(self, process: int | None) -> Iterator[int]:
        """The process, then its forebears."""
        while process in self.table:
            yield process
            parent = self.table[process].parent
            process = parent if parent is not None and parent < process else None

    def acting_as(self, process: int | None) -> Iterator[Program]:
        """Its program, and the one that it works for: the script that `env` ran it for, or git for git's helper."""
        running = self.running(process)
        while running:
            yield program_of(running)
            before = self.running(running.previous)
            via_env = before is not None and before.process == running.previous and _is_env_script(before)
            is_helper = running.from_image and _HELPERS.match(running.path or "") is not None
            running = (
                before if (via_env or is_helper) and before and before.process < running.process else None
            )

    def describe(self, process: int | None) -> str | None:
        if (running := self.running(process)) is None:
            return None
        line = " ".join(running.argv) or running.path or running.requested
        if len(line) <= _LONGEST_DESCRIPTION:
            return line
        # An agent's wrapper puts the command that matters last.
        start = line[: _LONGEST_DESCRIPTION // 3] + "…"
        return start + line[len(start) - _LONGEST_DESCRIPTION :]

    def actions(self, start: Start) -> Iterator[ProgramAction]:
        started = self._started_by_boundary()
        entry = set(started)
        handed_on = _handed_on(start.command) if start.image_command else []
        for event in self._execs:
            before = self.running(event.previous)
            via_env = before is not None and before.process == event.previous and _is_env_script(before)
            if before and before.process in entry and (via_env or event.argv in handed_on):
                entry.add(event.process)
            implied = event.process in started or (event.from_image and (via_env or event.process in entry))
            path = event.path or event.requested
            yield ProgramAction(path, program_of(event), implied, seq=event.seq, process=event.process)

    def _started_by_boundary(self) -> set[int]:
        """The first program, and the same one again for each turn, if the command is run once a turn."""
        if not self._execs:
            return set()
        first = self._execs[0]
        if not self._prompts or self._prompts[0].seq > first.seq:
            return {first.process}
        by_turn: dict[int, Exec] = {}
        for event in self._execs:
            if self.table.get(event.previous) == Process(None, None):
                by_turn.setdefault(bisect(self._prompts, event.seq, key=attrgetter("seq")), event)
        same = (e for e in by_turn.values() if (e.path, e.from_image) == (first.path, first.from_image))
        return {first.process, *(event.process for event in same)}


def _is_env_script(event: Exec) -> bool:
    return bool(event.interpreters) and posixpath.basename(event.interpreters[0]) == "env"


def _handed_on(command: Sequence[str]) -> list[tuple[str, ...]]:
    """What an image's command starts through a wrapper: `tini -- agent`, or Docker's own `sh -c agent`."""
    tails = [tuple(command[index:]) for index in range(1, len(command))]
    for tail in list(tails):
        if tail[0] == "-c" and len(tail) > 1:
            words = words_of(tail[1])
            tails.append(words[1:] if words[:1] == ("exec",) else words)
    return [tail for tail in tails if tail]
