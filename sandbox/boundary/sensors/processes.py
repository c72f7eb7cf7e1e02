"""Which of the host's processes are the agent's, and which program each one runs."""

import itertools
import os
from dataclasses import dataclass, field

from sandbox.boundary.container.root import Root
from sandbox.boundary.sensors.calls import ExecAttempt, interpreter_links
from sandbox.boundary.sensors.files import Notice
from sandbox.boundary.sensors.lineage import Step
from sandbox.evidence.events import Exec, Exit, Fork, as_text


@dataclass
class _PendingExec:
    attempt: ExecAttempt | None = None
    opened: list[Notice] = field(default_factory=list)
    contested: bool = False
    """Two threads tried at once, and the kernel does not say which one won."""


class Processes:
    """An entry outlives its process, since file events can be read after the exit, until the pid is reused."""

    def __init__(self, gate: int, root: Root, born: int) -> None:
        self._root = root
        self._gate = gate
        self._born = born
        self._numbers = itertools.count(1)
        self._current: dict[int, int] = {}
        self._pid_of_thread: dict[int, int] = {}
        self._pending: dict[int, _PendingExec] = {}

    def number(self, pid: int) -> int | None:
        return self._current.get(pid)

    def pid_of(self, thread: int) -> int:
        return self._pid_of_thread.get(thread, thread)

    def forked(self, step: Step) -> Fork | None:
        for table in (self._current, self._pid_of_thread, self._pending):
            table.pop(step.thread, None)
        if step.thread != step.pid:
            if step.pid in self._current:
                self._pid_of_thread[step.thread] = step.pid
            return None
        if step.detail != self._gate and step.detail not in self._current:
            return None
        self._current[step.pid] = next(self._numbers)
        return Fork(self._current[step.pid], self._current.get(step.detail), step.pid)

    def exited(self, step: Step) -> Exit | None:
        if step.thread != step.pid or step.pid not in self._current:
            return None
        signal = step.detail & 0x7F
        return Exit(self._current[step.pid], 128 + signal if signal else step.detail >> 8 & 0xFF)

    def attempted(self, attempt: ExecAttempt) -> None:
        pid = self.pid_of(attempt.thread)
        earlier = self._pending.get(pid, _PendingExec())
        contested = earlier.contested or (
            earlier.attempt is not None and earlier.attempt.thread != attempt.thread
        )
        self._pending[pid] = _PendingExec(attempt, contested=contested)

    def opened_to_run(self, notice: Notice) -> None:
        self._pending.setdefault(notice.pid, _PendingExec()).opened.append(notice)

    def executed(self, step: Step) -> Exec | None:
        """The kernel opens the program, then a script's interpreters, then the loader."""
        pending = self._pending.pop(step.pid, _PendingExec())
        if step.pid not in self._current:
            return None
        previous = self._current[step.pid]
        process = self._current[step.pid] = next(self._numbers)
        attempt, opened = pending.attempt, pending.opened
        if attempt is None:
            return Exec(process, previous, None, (), as_text(opened[0].path) if opened else "?")
        argv, lacks_trust = tuple(map(as_text, attempt.argv)), attempt.lacks_trust
        if pending.contested or not opened or not os.path.samestat(opened[0].status, attempt.status):
            return Exec(process, previous, None, argv, as_text(attempt.path), lacks_trust=lacks_trust)
        program, *interpreters = opened
        from_image = program.status.st_ctime_ns < self._born
        own_links = self._image_links(attempt, program.path) if from_image else []
        is_script = any(not os.path.basename(each.path).startswith(b"ld") for each in interpreters)
        links = attempt.links + (interpreter_links(self._root, program.path) if is_script else [])
        return Exec(
            process,
            previous,
            as_text(program.path),
            argv,
            as_text(attempt.written),
            from_image=from_image,
            links=tuple(map(as_text, own_links)),
            interpreters=tuple(as_text(notice.path) for notice in interpreters),
            aliases=tuple(
                as_text(link.path) for link in links if link.is_last and link.path not in own_links
            ),
            lacks_trust=lacks_trust,
        )

    def _image_links(self, attempt: ExecAttempt, path: bytes) -> list[bytes]:
        """The image's other names for the program.

        One like busybox acts as argv[0] says, so that must agree, unless the link only drops a version number.
        """
        own = [link for link in attempt.links if link.status.st_ctime_ns < self._born]
        names = [link.path for link in own if link.is_last]
        if own and own == attempt.links and os.path.abspath(attempt.written) == attempt.written:
            names.append(attempt.written)
        called = os.path.basename(attempt.argv[0]).removeprefix(b"-") if attempt.argv else b""
        if called not in map(os.path.basename, names):
            names = [name for name in names if _unversioned(name) == _unversioned(path)]
        return [name for name in dict.fromkeys(names) if name != path]


def _unversioned(path: bytes) -> bytes:
    return os.path.basename(path).rstrip(b"0123456789.-")
