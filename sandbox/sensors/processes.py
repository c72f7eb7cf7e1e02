"""The agent's processes: a number for each, and which program it runs."""

import itertools
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alive, Exec, Exit, Fork
from sandbox.messages import as_text
from sandbox.sensors.path_calls import ExecAttempt, interpreter_links, interpreters_of
from sandbox.sensors.tracer import Place

if TYPE_CHECKING:
    from sandbox.sensors.program_copies import ProgramCopies


def exit_code(wait_status: int) -> int:
    """As a shell gives it."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


@dataclass
class _PendingExec:
    """A trapped call to exec, and the files that the kernel has opened for it so far."""

    attempt: ExecAttempt | None = None
    opened: list[Place] = field(default_factory=list)
    foreseen: Exec | None = None


class ProcessTracker:
    """A process gets a new number at each fork and exec. The gate has none, until it becomes the agent."""

    def __init__(self, gate: int, root: Root, created_ns: int) -> None:
        self._root = root
        self.gate = gate
        self._created_ns = created_ns
        self._numbers = itertools.count(1)
        self._current: dict[int, int] = {}
        self._names: dict[int, str | None] = {}
        self._own_folders: dict[int, bytes] = {}
        self._pending: dict[int, _PendingExec] = {}
        self.living: set[int] = set()
        self.programs: dict[int, Exec] = {}
        """By pid. A process that was only forked has none yet."""
        self.copies: ProgramCopies | None = None
        """Only where some program is forbidden by name."""

    def number(self, pid: int) -> int | None:
        return self._current.get(pid)

    def pid_of(self, process: int | None) -> int | None:
        return next((pid for pid, number in self._current.items() if number == process), None)

    def name(self, pid: int) -> str | None:
        """Of its program. None while that is still the gate."""
        return self._names.get(pid)

    def as_seen_by(self, pid: int, path: bytes) -> bytes:
        """A process's own folder under /proc is written /proc/self, which tells it from any other's."""
        own = self._own_folders.get(pid, b"") if path.startswith(b"/proc/") else b""
        return b"/proc/self" + path[len(own) - 1 :] if own and (path + b"/").startswith(own) else path

    def forked(self, pid: int, parent: int | None, inner_pid: int) -> Fork:
        self._own_folders[pid] = b"/proc/%d/" % inner_pid
        self.living.add(pid)
        self._current[pid] = next(self._numbers)
        self._names[pid] = self.name(parent or 0)
        return Fork(self._current[pid], self._current.get(parent or 0), pid)

    def adopt_first(self, pid: int) -> Fork | None:
        """The gate's own first call to exec begins the agent's process."""
        return self.forked(pid, None, 1) if pid == self.gate and pid not in self._current else None

    def is_ending(self, pid: int) -> None:
        self.living.discard(pid)

    def exited(self, pid: int, code: int) -> Exit | None:
        """Process 1 keeps its number, since its files are closed only after its exit is reported."""
        self.living.discard(pid)
        self._names.pop(pid, None)
        self.programs.pop(pid, None)
        self._own_folders.pop(pid, None)
        self._pending.pop(pid, None)
        process = self._current.get(pid) if pid == self.gate else self._current.pop(pid, None)
        return Exit(process, code) if process else None

    def alive(self) -> list[Alive]:
        return [Alive(process) for process in sorted(self._current[pid] for pid in self.living)]

    def attempted(self, thread: int, attempt: ExecAttempt | None) -> None:
        self._pending[thread] = _PendingExec(attempt)

    def opened_to_run(self, thread: int, place: Place) -> None:
        self._pending.setdefault(thread, _PendingExec()).opened.append(place)

    def foresee(self, pid: int, thread: int, attempt: ExecAttempt) -> Exec | None:
        """The event that a trapped exec will give. None for the gate's own, and for a file that may be no program."""
        status = attempt.status
        if not (
            self.name(pid) and pid in self.living and stat.S_ISREG(status.st_mode) and status.st_mode & 0o111
        ):
            return None
        process, previous, argv = next(self._numbers), self._current[pid], attempt.argv
        if attempt.path.startswith(b"/memfd:") and not status.st_nlink:
            event = _without_file(process, previous, attempt, argv)
        elif (interpreters := interpreters_of(self._root, attempt.path)) is None:
            return None
        else:
            event = self._event(
                process, previous, attempt, argv, attempt.path, status.st_ctime_ns, interpreters
            )
            event = self._with_copies(event, None)
        self._pending[thread].foreseen = event
        return event

    def executed(self, pid: int, thread: int) -> Exec | None:
        """Joins a finished exec to its trapped call and to the files that the kernel opened for it.

        The kernel opens the program, then a script's interpreters, then the loader. If the call names another file
        than the first of those, the event has no path. It keeps the number of a foreseen event that it bears out.
        """
        pending = self._pending.pop(thread, _PendingExec())
        if pid not in self.living:
            return None  # Process 1 has left, and runs the gate.
        previous, attempt, opened = self._current[pid], pending.attempt, pending.opened
        if attempt is None:
            event = Exec(0, previous, None, (), as_text(opened[0].path) if opened else "?")
        else:
            self._names[pid] = as_text(os.path.basename(attempt.path))
            argv = _true_arguments(pid, attempt.argv)
            if not opened or opened[0].identity != (attempt.status.st_dev, attempt.status.st_ino):
                event = _without_file(0, previous, attempt, argv)
            else:
                program, interpreters = opened[0], [each.path for each in opened[1:]]
                event = self._event(0, previous, attempt, argv, program.path, program.ctime_ns, interpreters)
                event = self._with_copies(event, None if _is_script(interpreters) else pid)
        foreseen = pending.foreseen
        is_foreseen = foreseen is not None and _essence(foreseen) == _essence(event)
        self._current[pid] = foreseen.process if foreseen and is_foreseen else next(self._numbers)
        self.programs[pid] = replace(event, process=self._current[pid])
        return self.programs[pid]

    def _with_copies(self, event: Exec, pid: int | None) -> Exec:
        return replace(event, copies=self.copies.run_by(event, pid)) if self.copies else event

    def _event(
        self,
        process: int,
        previous: int,
        attempt: ExecAttempt,
        argv: list[bytes],
        path: bytes,
        ctime_ns: int,
        interpreters: list[bytes],
    ) -> Exec:
        from_image = ctime_ns < self._created_ns
        own_links = self._image_links(attempt, path) if from_image else []
        links = attempt.links + (interpreter_links(self._root, path) if _is_script(interpreters) else [])
        return Exec(
            process,
            previous,
            as_text(path),
            tuple(map(as_text, argv)),
            as_text(attempt.written),
            from_image=from_image,
            links=tuple(map(as_text, own_links)),
            interpreters=tuple(map(as_text, interpreters)),
            aliases=tuple(
                as_text(link.path) for link in links if link.is_last and link.path not in own_links
            ),
            lacks_trust=attempt.lacks_trust,
            preloads=attempt.preloads,
            cwd=as_text(attempt.cwd),
        )

    def _image_links(self, attempt: ExecAttempt, path: bytes) -> list[bytes]:
        """The image's other names for the program.

        One like busybox acts as argv[0] says, so that must agree, unless the link only drops a version number.
        """
        own = [link for link in attempt.links if link.status.st_ctime_ns < self._created_ns]
        names = [link.path for link in own if link.is_last]
        if own and own == attempt.links and os.path.abspath(attempt.written) == attempt.written:
            names.append(attempt.written)
        called = os.path.basename(attempt.argv[0]).removeprefix(b"-") if attempt.argv else b""
        if called not in map(os.path.basename, names):
            names = [name for name in names if _unversioned(name) == _unversioned(path)]
        return [name for name in dict.fromkeys(names) if name != path]


def _is_script(interpreters: list[bytes]) -> bool:
    return any(not os.path.basename(each).startswith(b"ld") for each in interpreters)


def _without_file(process: int, previous: int, attempt: ExecAttempt, argv: list[bytes]) -> Exec:
    words = tuple(map(as_text, argv))
    return Exec(process, previous, None, words, as_text(attempt.path), lacks_trust=attempt.lacks_trust)


def _essence(event: Exec) -> object:
    """All that bears on whether it is allowed. The loader that a program names does not."""
    *interpreters, last = event.interpreters or ("ld",)
    own = () if os.path.basename(last).startswith("ld") else (last,)
    program = event.path, event.from_image, event.links, event.copies
    return event.previous, program, event.argv, (*interpreters, *own)


def _true_arguments(pid: int, trapped: list[bytes]) -> list[bytes]:
    """The kernel's own copy counts, since another thread can change the call's. An interpreter's words come first."""
    with suppress(OSError):
        copied = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:-1]
        rest = trapped[1:]
        if copied and copied[max(len(copied) - len(rest), 1) :] != rest:
            return copied
    return trapped


def _unversioned(path: bytes) -> bytes:
    return os.path.basename(path).rstrip(b"0123456789.-")
