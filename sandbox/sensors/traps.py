"""Each trapped call: what it is an event of, and how its thread goes on."""

import errno
import logging
import os
from collections.abc import Callable, Mapping
from contextlib import closing

from msgspec.structs import replace

from sandbox.container.dropped_root import DroppedRoot
from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Attempt, Event, GapEvent
from sandbox.messages import as_text
from sandbox.sensors import path_calls, sockets, syscalls
from sandbox.sensors.connections import Connections
from sandbox.sensors.guard import Guard
from sandbox.sensors.memory import Memory
from sandbox.sensors.moves import Moves
from sandbox.sensors.path_calls import HeldCall
from sandbox.sensors.processes import ProcessTracker
from sandbox.sensors.sockets import Address, Sockets
from sandbox.sensors.tracer import Place, Tracer, TracerRecord, TracerRequest, error_name

_log = logging.getLogger(__name__)

_BOUND_TO_FAIL = {
    *(errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EFAULT, errno.E2BIG, errno.EBADF, errno.ENOTSOCK),
    *(errno.ESRCH, None),
}
"""The kernel fails the call for the same reason that we could not follow it, or its thread is dead."""

type _Answer = tuple[TracerRequest, int]
type _AtReturn = Callable[[TracerRecord], _Answer | None]

_GO_ON: _Answer = TracerRequest.GO_ON, 0
_DENY: _Answer = TracerRequest.SKIP_CALL, -errno.EACCES


class Traps:
    def __init__(
        self,
        tracer: Tracer,
        processes: ProcessTracker,
        root: Root,
        canaries: Mapping[tuple[int, int], str],
        is_new: Callable[[bytes], bool],
        dropped_root: DroppedRoot,
        emit: Callable[[Event | None], None],
        guard: Guard | None,
        connections: Connections,
    ) -> None:
        self._guard, self._connections = guard, connections
        self._tracer, self._processes, self._root = tracer, processes, root
        self._canaries, self._is_new = canaries, is_new
        self.moves = guard.moves if guard else Moves(root, processes, is_new, take_turns=False)
        self._dropped_root = dropped_root
        self._emit_now = emit
        self._events: list[Event | None] = []
        self._sockets = Sockets()
        self._at_return: dict[int, tuple[int, _AtReturn]] = {}
        """For a thread, the call whose result is awaited. One that execs or is killed never gives it."""

    def called(self, call: TracerRecord) -> None:
        self._at_return.pop(call.thread, None)
        self._serve(call, self._begins)

    def returned(self, call: TracerRecord) -> None:
        number, step = self._at_return.pop(call.thread, (None, self._ends_unasked))
        self._serve(call, step if number == call.number else self._ends_unasked)

    def change_fails(self, call: TracerRecord) -> None:
        """In an enforced trial, the tracer follows a change's paths in the kernel's place, and so meets its errors."""
        self._serve(call, self._note_failure, otherwise=(TracerRequest.SKIP_CALL, call.value))

    def _note_failure(self, call: TracerRecord) -> None:
        with closing(Memory(call.thread)) as memory:
            places = HeldCall(call, memory, syscalls.PATH_CALLS[call.number]).places()
        if places[0].path.startswith(b"/"):
            process = self._processes.number(call.pid)
            self._events.append(path_calls.failed_change(call, places, process, self._root))

    def _serve(self, call: TracerRecord, step: _AtReturn, otherwise: _Answer = _GO_ON) -> None:
        """Events are written last, so that a failure to write one is never taken for the call's own."""
        answer = None
        try:
            answer = step(call)
        except OSError as error:
            if error.errno not in _BOUND_TO_FAIL:
                _log.debug("system call %d could not be followed", call.number, exc_info=True)
                reason = f"system call {call.number} could not be followed: {error.strerror}"
                self._events.append(GapEvent("calls", reason, "call_not_followed"))
        if call.ticket:
            request, value = answer or otherwise
            self._tracer.send(request, call, value)
        for event in self._events:
            self._emit_now(event)
        self._events.clear()

    def _then(self, call: TracerRecord, step: _AtReturn) -> _Answer:
        self._at_return[call.thread] = call.number, step
        return TracerRequest.GO_ON_AND_HOLD_RESULT, call.number

    def _begins(self, call: TracerRecord) -> _Answer | None:
        if not call.ticket:
            return self._alter(call, call.places())
        if call.number in (syscalls.SYS_PTRACE, syscalls.SYS_CLONE):
            return self._refuse_tracing(call)
        if call.number == syscalls.SYS_IO_SUBMIT:
            return self._submits_to_channel(call)
        if call.number in syscalls.SETUID_CALLS:
            return self._set_user(call)
        with closing(Memory(call.thread)) as memory:
            if (signature := syscalls.PATH_CALLS.get(call.number)) is None:
                return self._on_socket(call, memory)
            held = HeldCall(call, memory, signature)
            return self._exec(call, held) if signature.action == "exec" else self._alter(call, held.places())

    # Files and programs.

    def _alter(self, call: TracerRecord, places: list[Place]) -> _Answer | None:
        process = self._processes.number(call.pid)
        event = path_calls.alteration(call, places, process, self._root, self._is_new)
        if isinstance(event, Alter):
            event = self.moves.altered(event, call, places)
        if call.ticket and isinstance(event, Alter) and path_calls.sets_capabilities(call):
            event = replace(event, grants="capabilities")
        if path_calls.removes_folder(syscalls.PATH_CALLS[call.number], places[0]):
            return self._then(
                call, lambda r: self._events.append(None if path_calls.folder_stayed(r) else event)
            )
        self._events.append(event)
        return None

    def _ends_unasked(self, returned: TracerRecord) -> None:
        """The tracer reports each open that fails."""
        signature = syscalls.PATH_CALLS.get(returned.number)
        if signature is None or signature.action != "open":
            return
        if returned.ticket:
            with closing(Memory(returned.thread)) as memory:
                (place,) = HeldCall(returned, memory, signature).places()
                flags = path_calls.flags_of(returned, signature, memory)
        else:
            (place,), flags = returned.places(), returned.arguments[-1]
        process, path = (
            self._processes.number(returned.pid),
            as_text(self._processes.as_seen_by(returned.pid, path_calls.name_of(place, self._root))),
        )
        canary = self._canaries.get(place.identity) if place.mode else None
        if path.startswith("/"):
            self._events.append(path_calls.failed_open(returned, flags, process, path, canary))

    def _exec(self, call: TracerRecord, held: HeldCall) -> _Answer:
        self._events.append(self._processes.adopt_first(call.pid))
        process, attempt = self._processes.number(call.pid), held.exec_attempt()
        self._processes.attempted(call.thread, None if isinstance(attempt, bytes) else attempt)
        path = as_text(attempt if isinstance(attempt, bytes) else attempt.path)
        if isinstance(attempt, bytes):
            if self._processes.name(call.pid):  # The gate's own search along PATH is not the agent's.
                self._events.append(Attempt(process, path, "run", "ENOENT"))
            return _GO_ON
        if refusal := self._guard and self._guard.refusal_of_exec(call, attempt):
            self._events += refusal
            return _DENY
        # Only an exec that fails returns.
        return self._then(
            call, lambda r: self._events.append(Attempt(process, path, "run", error_name(r.value)))
        )

    def _set_user(self, call: TracerRecord) -> _Answer:
        uid, process = call.arguments[0] % 2**32, self._processes.number(call.pid)
        if syscalls.as_int(uid) != -1:  # Which leaves it as it is.
            self._events.append(self._dropped_root.takes_user(call.thread, call.pid, process, uid))
            if self._events[-1]:  # `~` has a new meaning.
                self._tracer.revoke()
        return _GO_ON

    def _refuse_tracing(self, call: TracerRecord) -> _Answer:
        """A process has one tracer at most. What the program would have done with a second one stays unknown."""
        if call.number == syscalls.SYS_CLONE or call.arguments[0] in syscalls.ATTACHING_REQUESTS:
            reason = (
                f"`{self._processes.name(call.pid)}` tried to trace another process, as debuggers, strace and "
                "LeakSanitizer do. That fails here, because the sensors trace every process. Run it without tracing"
            )
            self._events.append(GapEvent("lineage", reason, "tracing_refused"))
            return TracerRequest.SKIP_CALL, -errno.EPERM
        return _GO_ON

    def _submits_to_channel(self, call: TracerRecord) -> _Answer:
        reason = (
            f"`{self._processes.name(call.pid)}` wrote to a pipe or a socket with io_submit, where an MCP call "
            "can't be read. Have it use write"
        )
        self._events.append(GapEvent("pipes", reason, "pipe_not_read"))
        return (TracerRequest.SKIP_CALL, -errno.EINVAL) if self._guard else _GO_ON

    # Sockets.

    def _on_socket(self, call: TracerRecord, memory: Memory) -> _Answer:
        process = self._processes.number(call.pid)
        guard = self._guard
        if call.number == syscalls.SYS_LISTEN:
            if guard and self._denies(guard.refusal_of_port(sockets.to_listen(call, process))):
                return _DENY
            return self._then(call, lambda r: self._events.append(self._sockets.listened(r, process)))
        if (address := sockets.address_of(call, memory)) is None:
            return _GO_ON
        if call.number == syscalls.SYS_BIND:
            if address.port is None and address.host.startswith("/"):
                made = self._socket_file(address.host, process)
                if guard and self._denies(guard.refusal_of_socket_file(made)):
                    return _DENY
                self._events.append(made)
            elif guard and self._denies(guard.refusal_of_port(sockets.to_bind(call, process, address))):
                return _DENY
            return self._then(call, lambda r: self._events.append(self._sockets.bound(r, process, address)))
        if address.port is not None:
            sockets.mark(call, process)
        if call.number == syscalls.SYS_CONNECT:
            return self._then(call, lambda r: self._connected(r, process, address))
        return _GO_ON

    def _denies(self, refusal: Event | None) -> bool:
        self._events.append(refusal)
        return refusal is not None

    def _socket_file(self, path: str, process: int | None) -> Alter | None:
        with self._root.walk(os.fsencode(path), follow=False, partly=True) as resolved:
            return None if resolved.status or resolved.lacks_folder else Alter(process, path, "create")

    def _connected(self, returned: TracerRecord, process: int | None, address: Address) -> _Answer:
        if sockets.was_cut_needlessly(returned):
            return TracerRequest.SET_RESULT, -sockets.ERESTARTNOINTR
        if address.is_local and (event := self._sockets.connected(returned, process, address)):
            self._events.append(event)
            self._connections.connected(returned, event)
        return _GO_ON
