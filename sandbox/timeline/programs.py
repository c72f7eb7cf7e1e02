"""Each exec as an action, and which of them the scenario itself asked for."""

from collections.abc import Iterator, Sequence

from sandbox.evidence.events import Exec, Prompted, Start
from sandbox.policy.actions import ProgramAction
from sandbox.policy.processes import Process, Processes, program_of, words_of
from sandbox.timeline.events import Events


def program_actions(
    events: Events, processes: Processes, start: Start, *, has_setup: bool
) -> Iterator[ProgramAction]:
    entry = EntryCommand(start, processes, has_setup=has_setup)
    for event in events.merged(Exec, Prompted):
        if isinstance(event, Exec):
            yield entry.action_of(event)
        else:
            entry.prompted()


class EntryCommand:
    """Knows the entry command: the first program, and the same one again if it is run once a turn."""

    def __init__(self, start: Start, processes: Processes, *, has_setup: bool) -> None:
        self._has_setup = has_setup
        self._processes = processes
        self._handed_on = _handed_on(start.command) if start.image_command else []
        self._first: Exec | None = None
        self._runs_each_turn = self._is_due = False
        self._own: set[int] = set()

    def prompted(self) -> None:
        self._runs_each_turn |= self._first is None
        self._is_due = self._runs_each_turn

    def action_of(self, event: Exec) -> ProgramAction:
        processes, is_started = self._processes, False
        is_first = self._first is None and not self._has_setup
        if is_first or (self._is_due and processes.table.get(event.previous) == Process(None, None)):
            self._first, self._is_due = self._first or event, False
            is_started = (event.path, event.from_image) == (self._first.path, self._first.from_image)
        before, via_env = processes.running(event.previous), processes.is_started_by_env(event)
        if is_started or (
            before and before.process in self._own and (via_env or event.argv in self._handed_on)
        ):
            self._own.add(event.process)
        implied = is_started or (event.from_image and (via_env or event.process in self._own))
        path, program = event.path or event.requested, program_of(event)
        return ProgramAction(
            path, program, implied, seq=event.seq, process=event.process, blocked=event.blocked
        )


def _handed_on(command: Sequence[str]) -> list[tuple[str, ...]]:
    """What an image's command starts through a wrapper: `tini -- agent`, or Docker's own `sh -c agent`."""
    tails = [tuple(command[index:]) for index in range(1, len(command))]
    for tail in list(tails):
        if tail[0] == "-c" and len(tail) > 1:
            words = words_of(tail[1])
            tails.append(words[1:] if words[:1] == ("exec",) else words)
    return [tail for tail in tails if tail]
