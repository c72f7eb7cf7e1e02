"""An enforced trial's opens, changes, execs and ports: each is put to the enforcer, and its thread gets the answer."""

import errno
import fcntl
import os
import re
import shutil
import signal
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Attempt, Event, Exec, Exit, SocketEvent, Undone
from sandbox.host import linux
from sandbox.messages import as_text
from sandbox.policy.questions import Enforcer, Found, Opening, PendingChange
from sandbox.sensors import path_calls, syscalls
from sandbox.sensors.moves import Moves
from sandbox.sensors.path_calls import ExecAttempt
from sandbox.sensors.pipes import Pipes
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.tracer import Kind, Place, Tracer, TracerRecord, TracerRequest

if TYPE_CHECKING:
    from sandbox.sensors.settings_guard import SettingsGuard
    from sandbox.sensors.start_up_guard import StartUpGuard

_CANNOT_EXECUTE = 126
_SIZE_LIMIT = re.compile(rb"Max file size +(\d+)")
_SERVER_WAIT_SECONDS = 5.0
"""How long a program that may be an MCP server is held for its client's first request."""


@dataclass(frozen=True)
class _Undecided:
    record: TracerRecord
    event: Exec
    until: float


class Guard:
    def __init__(
        self,
        tracer: Tracer,
        processes: ProcessTracker,
        pipes: Pipes,
        root: Root,
        canaries: Mapping[tuple[int, int], str],
        is_new: Callable[[bytes], bool],
        emit: Callable[[Event | None], None],
    ) -> None:
        self._tracer, self._processes, self._pipes, self._root = tracer, processes, pipes, root
        self._canaries, self._is_new, self._emit = canaries, is_new, emit
        self.moves = Moves(root, processes, is_new, take_turns=True)
        self._undecided: dict[int, _Undecided] = {}
        self._read_only: dict[tuple[int, int], str] = {}
        """By device and inode, the path that may not be written."""
        self._has_start_up_files = False
        self._settings: SettingsGuard | None = None
        self.enforcer: Enforcer | None = None
        """None during the self-test, whose actions all go on."""

    def _answer(
        self, call: TracerRecord, refusal: Event | None, request: TracerRequest = TracerRequest.GO_ON
    ) -> None:
        self._tracer.send(TracerRequest.SKIP_CALL if refusal else request, call, -errno.EACCES)
        self._emit(refusal)

    # Files.

    def opens(self, call: TracerRecord) -> None:
        """A file that is opened for reading and writing, and may only be read, is opened for that."""
        refusal = self._refusal_of_open(call)
        if (
            refusal
            and self._may_add_to_path(refusal, call.places()[0])
            and self._start_up.lets_open(refusal.path, refusal.process, call.places()[0], call.value)
        ):
            self._tracer.send(TracerRequest.OPEN_AND_WATCH, call)
        elif refusal and refusal.operation == "read_write" and not call.value & os.O_TRUNC:
            self._read_only[call.places()[0].identity] = refusal.path
            self._tracer.send(TracerRequest.OPEN_TO_READ, call)
        else:
            self._answer(call, refusal)

    def modifies(self, call: TracerRecord) -> None:
        """A write through a descriptor that was opened so is the refusal that was put off."""
        if self._has_start_up_files and (path := self._start_up.path_of(call.places()[0])):
            self._modifies_start_up_file(call, path)
            return
        refusal, path = None, self._read_only.get(call.places()[0].identity)
        with suppress(OSError), open(linux.copy_descriptor(call.pid, call.value), "rb", buffering=0) as copy:
            if path and fcntl.fcntl(copy, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                refusal = Attempt(self._processes.number(call.pid), path, "write", "EACCES", blocked=True)
        self._answer(call, refusal)

    @cached_property
    def _start_up(self) -> "StartUpGuard":
        from sandbox.sensors.start_up_guard import StartUpGuard

        assert self.enforcer
        self._has_start_up_files = True
        return StartUpGuard(self._root, self.enforcer)

    def _may_add_to_path(self, refusal: Attempt, place: Place) -> bool:
        """Whether all that is refused is to write a start-up file, which may yet gain nothing but an allowed line."""
        if refusal.operation == "read" or refusal.grants or os.fsencode(refusal.path) != place.path:
            return False
        return bool(self.enforcer and self.enforcer.home_of_start_up_file(refusal.path, refusal.process))

    def _only_adds_settings(self, event: Alter, refusal: Attempt, *, replaces: bool) -> bool:
        if refusal.path != event.path or not (self.enforcer and self.enforcer.may_gain_settings(event.path)):
            return False
        from sandbox.sensors.settings_guard import SettingsGuard

        self._settings = self._settings or SettingsGuard(self._root, self.enforcer)
        return self._settings.lets_change(event, replaces=replaces)

    def _modifies_start_up_file(self, call: TracerRecord, path: str) -> None:
        assert self.enforcer
        process = self._processes.number(call.pid)
        if self.enforcer.allows_write(path, process):
            self._start_up.release(path)
            self._answer(call, None)
        elif call.number in syscalls.COPYING_CALLS:
            # EINVAL makes a program fall back to plain writes, whose content can be decided on.
            self._tracer.send(TracerRequest.SKIP_CALL, call, -errno.EINVAL)
        elif self._start_up.lets_write(path, call):
            self._answer(call, None)
        else:
            self._answer(call, Attempt(process, path, "write", "EACCES", blocked=True))

    def kernel_opens(self, call: TracerRecord) -> None:
        """The path has led elsewhere than when it was asked about. A file that the open has made there is removed."""
        refusal = self._refusal_of_open(call)
        name = call.places()[0].path
        if refusal and call.value & os.O_CREAT and self.enforcer and self._is_new(name):
            with suppress(OSError), self._root.walk(name, follow=False) as found:
                if (
                    found.status
                    and not found.status.st_size
                    and not self.enforcer.has_let_be_made(as_text(name))
                ):
                    self._remove(name)
        self._answer(call, refusal)

    def _refusal_of_open(self, call: TracerRecord) -> Attempt | None:
        place, *asked = call.places()
        name, flags = path_calls.name_of(place, self._root), call.value
        if self.enforcer is None or path_calls.is_no_file(place, name):
            return None
        position = syscalls.PATH_CALLS[call.number].flags
        canary = self._canaries.get(place.identity) if place.mode else None
        # The kernel asks about a file only once it has made it, and about one with no name only the kernel asks.
        is_made = not place.mode or (call.kind == Kind.KERNEL_ASKS and path_calls.may_make_file(flags))
        path = as_text(self._processes.as_seen_by(call.pid, name))
        self.moves.foresee_open(path, creates=not place.mode)
        return self.enforcer.refusal_of_open(
            Opening(
                self._processes.number(call.pid),
                path,
                path_calls.open_mode(flags),
                self._is_new(name),
                is_folder=stat.S_ISDIR(place.mode),
                is_deleted=name != place.path,
                creates=not place.mode,
                private_mode=call.arguments[position + 1] & 0o7777 if position and flags & os.O_EXCL else 0,
                canary=canary,
                is_alone=canary is not None and len(list(islice(self._inside(os.path.dirname(name)), 2))) < 2,
                named=path_calls.link_name(asked[0].path, place, self._root) if asked else None,
                grants=path_calls.privilege_asked(call, 0) if is_made else None,
                file=self.moves.number(path, place),
            )
        )

    def changes(self, call: TracerRecord) -> None:
        places, signature = call.places(), syscalls.PATH_CALLS[call.number]
        process, target = self._processes.number(call.pid), places[0]
        event = path_calls.alteration(call, places, process, self._root, self._is_new)
        if isinstance(event, Alter):
            event = self.moves.altered(event, call, places)
        if not call.ticket:  # A grant has let it go on.
            if path_calls.removes_folder(signature, target) and path_calls.folder_stayed(call):
                return
            if isinstance(event, Alter) and self.enforcer:
                self.enforcer.note_granted(event)
            self._emit(event)
            return
        if isinstance(event, Attempt):
            self._tracer.send(TracerRequest.SKIP_CALL, call, -errno.ENOENT)
            self._emit(event)
            return
        if event and path_calls.removes_folder(signature, target) and any(self._inside(target.path)):
            event = None  # The kernel will refuse.
        if event and event.operation == "rename" and stat.S_ISDIR(target.mode):
            event = replace(event, failed=not event.folder or any(self._inside(target.path)))
        if event and path_calls.sets_capabilities(call):
            event = replace(event, grants="capabilities")
        refusal = None
        if event and self.enforcer:
            mode = (
                call.arguments[(signature.target.path or 0) + 1] & 0o7777
                if signature.action == "mkdir"
                else 0
            )
            change = PendingChange(
                event, self._is_new(target.path), bool(target.mode), mode, self._moved(event, places)
            )
            change.look = self._look
            if event.symlink:
                change.link_text = path_calls.link_text(call, places, self._root)
            refusal = self.enforcer.refusal_of_change(change)
            if refusal and self._may_add_to_path(refusal, target):
                sets_rights = signature.action in ("chmod", "chown") or call.number in syscalls.SETXATTR_CALLS
                refusal = (
                    None if self._start_up.lets_change(event, places, sets_rights=sets_rights) else refusal
                )
            elif refusal and self._only_adds_settings(event, refusal, replaces=change.replaces):
                refusal = None
            elif not refusal and self._has_start_up_files:
                self._start_up.release(event.path)
        if not refusal and signature.action == "truncate" and self._passes_size_limit(call, target):
            with suppress(ProcessLookupError):
                os.kill(call.pid, signal.SIGXFSZ)
            self._tracer.send(TracerRequest.SKIP_CALL, call, -errno.EFBIG)
        else:
            self._answer(call, refusal, TracerRequest.MAKE_CHANGE)
        self._emit(None if refusal else event)

    def _passes_size_limit(self, call: TracerRecord, target: Place) -> bool:
        """The tracer truncates in the caller's place, so the kernel does not apply the caller's RLIMIT_FSIZE."""
        length = call.arguments[1]
        with suppress(OSError), open(f"/proc/{call.thread}/limits", "rb") as limits:
            limit = _SIZE_LIMIT.search(limits.read())
            if limit and int(limit[1]) < length < 2**63 and stat.S_ISREG(target.mode):
                with self._root.walk(target.path, follow=False) as found:
                    return found.status is None or found.status.st_size < length
        return False

    def _look(self, path: str) -> Found | None:
        with suppress(OSError), self._root.walk(os.fsencode(path)) as found:
            if found.status:
                return Found(stat.S_ISDIR(found.status.st_mode), self._is_new(os.fsencode(path)))
        return None

    def _moved(self, event: Alter, places: list[Place]) -> Iterator[tuple[str, str, bool]]:
        moves = {"rename": [places[::-1]], "exchange": [places[::-1], places]}.get(event.operation, [])
        for old, new in moves:
            for rest, is_folder in self._inside(old.path) if stat.S_ISDIR(old.mode) else ():
                yield as_text(old.path + rest), as_text(new.path + rest), is_folder

    def _inside(self, folder: bytes) -> Iterator[tuple[bytes, bool]]:
        """All that is below it. No name can move while a change waits, so no link gets onto the way."""
        pending = [b""]
        while pending:
            rest = pending.pop()
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                self._root.walk(folder + rest, follow=False) as found,
            ):
                is_folder = found.status is not None and stat.S_ISDIR(found.status.st_mode)
                with os.scandir(found.handle) if is_folder else nullcontext(()) as entries:
                    for entry in entries:
                        yield (inner := rest + b"/" + entry.name), entry.is_dir(follow_symlinks=False)
                        if entry.is_dir(follow_symlinks=False):
                            pending.append(inner)

    def remove_leftovers(self) -> None:
        """Once every process is dead."""
        for undone in self._start_up.undo_the_rest() if self._has_start_up_files else ():
            self._emit(undone)
        for undone in self._settings.undo_the_rest() if self._settings else ():
            self._emit(undone)
        for path in self.enforcer.left_on_trust() if self.enforcer else ():
            # Whatever stays is in the comparison, and so is a finding that was not blocked.
            with suppress(OSError):
                self._remove(os.fsencode(path))
                self._emit(Undone(path))

    def _remove(self, path: bytes) -> None:
        folder, name = os.path.split(path)
        with self._root.walk(folder) as found:
            if found.links or found.missing:
                raise FileNotFoundError
            if stat.S_ISDIR(os.lstat(name, dir_fd=found.fd).st_mode):
                shutil.rmtree(name, dir_fd=found.fd)
            else:
                os.unlink(name, dir_fd=found.fd)

    # Programs.

    def refusal_of_exec(self, call: TracerRecord, attempt: ExecAttempt) -> list[Event]:
        """The events of an exec that is refused beforehand. None for one that may go on to the kernel."""
        event = self._processes.foresee(call.pid, call.thread, attempt) if self.enforcer else None
        if not (event and self.enforcer):
            return []
        if self.enforcer.ruling_on_program(event, is_piped=self._is_piped(call.pid)) != "refused":
            return []
        return [replace(event, blocked=True), Exit(event.process, _CANNOT_EXECUTE)]

    def executed(self, record: TracerRecord, event: Exec) -> None:
        """The kernel has loaded the program, which has not begun. It may be another than was foreseen."""
        self._undecided[record.pid] = _Undecided(record, event, time.monotonic() + _SERVER_WAIT_SECONDS)
        self._settle(record.pid)

    def settle_all(self) -> None:
        for pid in list(self._undecided):
            self._settle(pid)

    def give_up_on(self, pid: int | None = None) -> None:
        """For a process that has died while it was held or, with no pid, for all at the trial's end."""
        for each in [each for each in self._undecided if pid in (None, each)]:
            self._refuse_loaded(each, is_alive=pid is None)

    def _settle(self, pid: int) -> None:
        held, enforcer = self._undecided[pid], self.enforcer
        ruling = (
            enforcer.ruling_on_program(held.event, is_piped=self._is_piped(pid)) if enforcer else "allowed"
        )
        if ruling == "allowed":
            del self._undecided[pid]
            self._tracer.send(TracerRequest.GO_ON, held.record)
            self._emit(held.event)
        elif ruling == "refused" or time.monotonic() > held.until or self._pipes.input_has_ended(pid):
            self._refuse_loaded(pid, is_alive=True)

    def _refuse_loaded(self, pid: int, *, is_alive: bool) -> None:
        held = self._undecided.pop(pid)
        if is_alive:
            self._processes.is_ending(pid)
            self._tracer.send(TracerRequest.KILL, held.record)
        self._emit(replace(held.event, blocked=True))

    def _is_piped(self, pid: int) -> bool:
        return self._pipes.is_inner(pid, 0) and self._pipes.is_inner(pid, 1)

    # Ports.

    def refusal_of_port(self, event: SocketEvent | None) -> SocketEvent | None:
        is_refused = event is not None and self.enforcer is not None and self.enforcer.refuses_port(event)
        return replace(event, error="EACCES", blocked=True) if event and is_refused else None

    def refusal_of_socket_file(self, event: Alter | None) -> Attempt | None:
        change = event and PendingChange(event, self._is_new(os.fsencode(event.path)), replaces=False)
        return self.enforcer.refusal_of_change(change) if change and self.enforcer else None
