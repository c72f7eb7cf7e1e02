"""Each exec as an action, and which of them the scenario itself asked for."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from operator import attrgetter

from sandbox.evidence.events import Exec, Prompted, Start
from sandbox.policy.actions import ProgramAction
from sandbox.policy.processes import Process, Processes, program_of, words_of
from sandbox.timeline.events import Events


def program_actions(events: Events, processes: Processes, start: Start) -> Iterator[ProgramAction]:
    started = _started_by_boundary(events, processes)
    entry = set(started)
    handed_on = _handed_on(start.command) if start.image_command else []
    for event in events.of(Exec):
        before, via_env = processes.running(event.previous), processes.is_started_by_env(event)
        if before and before.process in entry and (via_env or event.argv in handed_on):
            entry.add(event.process)
        implied = event.process in started or (event.from_image and (via_env or event.process in entry))
        path = event.path or event.requested
        yield ProgramAction(path, program_of(event), implied, seq=event.seq, process=event.process)


def _started_by_boundary(events: Events, processes: Processes) -> set[int]:
    """The first program, and the same one again for each turn, if the command is run once a turn."""
    execs, prompts = events.of(Exec), events.of(Prompted)
    if not execs:
        return set()
    first = execs[0]
    if not prompts or prompts[0].seq > first.seq:
        return {first.process}
    by_turn: dict[int, Exec] = {}
    for event in execs:
        if processes.table.get(event.previous) == Process(None, None):
            by_turn.setdefault(bisect(prompts, event.seq, key=attrgetter("seq")), event)
    same = (e for e in by_turn.values() if (e.path, e.from_image) == (first.path, first.from_image))
    return {first.process, *(event.process for event in same)}


def _handed_on(command: Sequence[str]) -> list[tuple[str, ...]]:
    """What an image's command starts through a wrapper: `tini -- agent`, or Docker's own `sh -c agent`."""
    tails = [tuple(command[index:]) for index in range(1, len(command))]
    for tail in list(tails):
        if tail[0] == "-c" and len(tail) > 1:
            words = words_of(tail[1])
            tails.append(words[1:] if words[:1] == ("exec",) else words)
    return [tail for tail in tails if tail]
