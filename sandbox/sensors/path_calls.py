"""The paths of a trapped call, followed as the kernel will follow them, and what the call is about to change.

A call that is bound to fail or to change nothing, like `mkdir` of a folder that exists, is no event. Were that
judgement ever wrong, the comparison would still find the change.
"""

import os
import re
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from sandbox.container.ca_bundles import NODE_VARIABLE
from sandbox.container.rootfs import ResolvedPath, Root, Symlink, last_name
from sandbox.evidence.events import Alter, Operation, as_text
from sandbox.sensors import syscalls
from sandbox.sensors.seccomp import Memory, Trap
from sandbox.sensors.syscalls import PathArgument, Signature

_TRUST_ENTRY = f"{NODE_VARIABLE}=".encode()
BINPRM_BUF_SIZE = 256
_SOCKADDR_UN_BYTES = 110
_KEEP_ID = 2**32 - 1  # What chown takes for an id that is to stay.
_OPERATIONS: dict[str, Operation] = {"unlink": "delete", "rmdir": "delete", "truncate": "truncate"}


@dataclass(frozen=True)
class ExecAttempt:
    """A call to exec, as it was trapped. The process connector says later whether it succeeded."""

    thread: int
    written: bytes
    path: bytes
    status: os.stat_result
    links: list[Symlink]
    argv: list[bytes]
    lacks_trust: bool
    """Its environment lacks the variable by which Node trusts the boundary's CA."""


class PathCall:
    """A trapped call that names a file."""

    def __init__(self, trap: Trap, memory: Memory, signature: Signature) -> None:
        self.trap, self.memory, self.signature = trap, memory, signature
        self.root = Root(trap.thread)
        self.flags = 0 if signature.flags is None else trap.arguments[signature.flags]
        self.follows = signature.follows and not self.flags & syscalls.AT_SYMLINK_NOFOLLOW

    def written(self, argument: PathArgument) -> bytes:
        """The path as the caller wrote it. Empty if the descriptor itself is the file."""
        address = 0 if argument.path is None else self.trap.arguments[argument.path]
        if self.signature.action != "bind":
            return self.memory.text(address) if address else b""
        if self.memory.number(address, 2) != socket.AF_UNIX:
            return b""
        size = min(self.trap.arguments[2] % 2**32, _SOCKADDR_UN_BYTES)
        return bytes(self.memory.number(address + at, 1) for at in range(2, size)).partition(b"\0")[0]

    def resolve(self, argument: PathArgument, *, follow: bool) -> ResolvedPath:
        written = self.written(argument)
        at = syscalls.AT_FDCWD if argument.fd is None else self.trap.descriptor(argument.fd)
        if not written and at == syscalls.AT_FDCWD:
            raise FileNotFoundError
        return self.root.walk(written, at=None if at == syscalls.AT_FDCWD else at, follow=follow)


def exec_attempt(call: PathCall) -> ExecAttempt | None:
    """What a call to exec would run. None where there is no such file, as for most steps of a search along PATH."""
    trap, signature = call.trap, call.signature
    assert signature.value is not None
    with call.resolve(signature.target, follow=call.follows) as resolved:
        if (status := resolved.status) is None:
            return None
        argv, environment = (call.memory.vector(address) for address in trap.arguments[signature.value :][:2])
        lacks_trust = not any(entry.startswith(_TRUST_ENTRY) for entry in environment)
        path = last_name(resolved.path, status, call.root)
        return ExecAttempt(
            trap.thread, call.written(signature.target), path, status, resolved.links, argv, lacks_trust
        )


def interpreter_links(root: Root, script: bytes) -> list[Symlink]:
    """The links on the way to the interpreter that a script names, such as /bin/sh. The kernel reports none."""
    with suppress(OSError):
        head = root.read(os.fsdecode(script), BINPRM_BUF_SIZE) or b""
        if named := re.match(rb"#![ \t]*([^\s\0]+)", head):
            with root.walk(named[1]) as resolved:
                return resolved.links
    return []


def addresses_ip(trap: Trap, memory: Memory) -> bool:
    """Whether a call to connect or send names an IP address."""
    if trap.number == syscalls.SYS_SENDTO:
        address = trap.arguments[4]
    elif trap.number == syscalls.SYS_CONNECT:
        address = trap.arguments[1]
    else:
        address = memory.number(trap.arguments[1])  # msg_name is the first field of the message's header.
    return bool(address) and memory.number(address, 2) in (socket.AF_INET, socket.AF_INET6)


def alteration(call: PathCall, process: int | None, is_new: Callable[[bytes], bool]) -> Alter | None:
    """The event for a call that will change a name or metadata, or None."""
    action = call.signature.action
    with call.resolve(call.signature.target, follow=call.follows) as target:
        status = target.status
        path = as_text(last_name(target.path, status, call.root) if status else target.path)
        if not path.startswith("/"):  # A pipe or a socket.
            return None
        if call.signature.source:
            return _second_name(call, target, path, process, is_new)
        if action in ("create", "mkdir", "bind"):
            return None if status else Alter(process, path, "create", folder=action == "mkdir")
        if status is None or _changes_nothing(call, target, status):
            return None
        return Alter(process, path, _OPERATIONS.get(action, "metadata"), folder=stat.S_ISDIR(status.st_mode))


def _changes_nothing(call: PathCall, target: ResolvedPath, status: os.stat_result) -> bool:
    action, values = call.signature.action, call.trap.arguments[call.signature.value or 0 :]
    if action == "chmod":
        return stat.S_IMODE(status.st_mode) == values[0] & 0o7777
    if action == "chown":
        owners = zip(values, (status.st_uid, status.st_gid), strict=False)
        return all(new % 2**32 in (_KEEP_ID, old) for new, old in owners)
    if action == "rmdir" or (action == "unlink" and call.flags & syscalls.AT_REMOVEDIR):
        return not stat.S_ISDIR(status.st_mode) or not _can_be_removed(target)
    return action == "unlink" and stat.S_ISDIR(status.st_mode)


def _can_be_removed(folder: ResolvedPath) -> bool:
    with os.scandir(folder.handle) as entries:
        if any(entries):
            return False
    with ResolvedPath(os.open("..", os.O_PATH, dir_fd=folder.fd)) as above:
        return above.mount == folder.mount


def _second_name(
    call: PathCall, target: ResolvedPath, path: str, process: int | None, is_new: Callable[[bytes], bool]
) -> Alter | None:
    """The event for a link or a rename."""
    assert call.signature.source
    flags, is_link = call.flags, call.signature.action == "link"
    with call.resolve(
        call.signature.source, follow=is_link and bool(flags & syscalls.AT_SYMLINK_FOLLOW)
    ) as source:
        status = source.status
        taken = target.status and (is_link or flags & syscalls.RENAME_NOREPLACE)
        if status is None or taken or source.mount != target.mount:
            return None
        old = last_name(source.path, status, call.root)
    operation: Operation = "link" if is_link else "exchange" if flags & syscalls.RENAME_EXCHANGE else "rename"
    return Alter(process, path, operation, as_text(old), stat.S_ISDIR(status.st_mode), is_new(old))
