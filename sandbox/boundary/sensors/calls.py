"""What a trapped call is about to do."""

import os
import socket
import stat
from collections.abc import Callable
from dataclasses import dataclass

from sandbox.boundary.container.root import Link, Root, last_name
from sandbox.boundary.container.trust import NODE_VARIABLE
from sandbox.boundary.sensors import syscalls
from sandbox.boundary.sensors.syscalls import PathArgument, Signature
from sandbox.boundary.sensors.traps import Memory, Trap
from sandbox.evidence.events import Alter, Operation, as_text

_KEEP_ID = 2**32 - 1
_TRUST_ENTRY = f"{NODE_VARIABLE}=".encode()


@dataclass(frozen=True)
class Target:
    written: bytes
    path: bytes
    status: os.stat_result | None
    links: list[Link]


@dataclass(frozen=True)
class ExecAttempt:
    thread: int
    target: Target
    argv: list[bytes]
    lacks_trust: bool


def _target(trap: Trap, memory: Memory, argument: PathArgument, *, follow: bool) -> Target:
    address = 0 if argument.path is None else trap.arguments[argument.path]
    written = memory.text(address) if address else b""
    at = syscalls.AT_FDCWD if argument.fd is None else trap.descriptor(argument.fd)
    if not written and at == syscalls.AT_FDCWD:
        raise FileNotFoundError
    root = Root(trap.thread)
    with root.walk(written, at=None if at == syscalls.AT_FDCWD else at, follow=follow) as place:
        status = place.status
        return Target(
            written, last_name(place.path, status, root) if status else place.path, status, place.links
        )


def _flags(trap: Trap, signature: Signature) -> int:
    return 0 if signature.flags is None else trap.arguments[signature.flags]


def _follows(trap: Trap, signature: Signature) -> bool:
    return signature.follows and not _flags(trap, signature) & syscalls.AT_SYMLINK_NOFOLLOW


def exec_attempt(trap: Trap, memory: Memory, signature: Signature) -> ExecAttempt | None:
    """None where there is no such file, as for most steps of a search along PATH."""
    assert signature.value is not None
    target = _target(trap, memory, signature.target, follow=_follows(trap, signature))
    if target.status is None:
        return None
    argv, environment = (memory.vector(address) for address in trap.arguments[signature.value :][:2])
    return ExecAttempt(trap.thread, target, argv, not any(e.startswith(_TRUST_ENTRY) for e in environment))


def alteration(
    trap: Trap, memory: Memory, signature: Signature, process: int | None, is_new: Callable[[bytes], bool]
) -> Alter | None:
    """None for a call that is bound to fail or to change nothing, like `mkdir` of a folder that exists."""
    target = _target(trap, memory, signature.target, follow=_follows(trap, signature))
    path, status = as_text(target.path), target.status
    if not path.startswith("/"):  # A pipe or a socket.
        return None
    if signature.source:
        return _second_name(trap, memory, signature, target, process, is_new)
    if signature.action in ("create", "mkdir"):
        return None if status else Alter(process, path, "create", folder=signature.action == "mkdir")
    if status is None or _changes_nothing(trap, signature, status):
        return None
    operations: dict[str, Operation] = {"delete": "delete", "truncate": "truncate"}
    return Alter(
        process, path, operations.get(signature.action, "metadata"), folder=stat.S_ISDIR(status.st_mode)
    )


def _changes_nothing(trap: Trap, signature: Signature, status: os.stat_result) -> bool:
    values = trap.arguments[signature.value or 0 :]
    if signature.action == "chmod":
        return stat.S_IMODE(status.st_mode) == values[0] & 0o7777
    if signature.action == "chown":
        return all(
            new % 2**32 in (_KEEP_ID, old)
            for new, old in zip(values, (status.st_uid, status.st_gid), strict=False)
        )
    return False


def _second_name(
    trap: Trap,
    memory: Memory,
    signature: Signature,
    target: Target,
    process: int | None,
    is_new: Callable[[bytes], bool],
) -> Alter | None:
    assert signature.source
    flags, is_link = _flags(trap, signature), signature.action == "link"
    source = _target(
        trap, memory, signature.source, follow=is_link and bool(flags & syscalls.AT_SYMLINK_FOLLOW)
    )
    if source.status is None or (target.status and (is_link or flags & syscalls.RENAME_NOREPLACE)):
        return None
    operation: Operation = "link" if is_link else "exchange" if flags & syscalls.RENAME_EXCHANGE else "rename"
    return Alter(
        process,
        as_text(target.path),
        operation,
        as_text(source.path),
        stat.S_ISDIR(source.status.st_mode),
        is_new(source.path),
    )


def addresses_ip(trap: Trap, memory: Memory) -> bool:
    """Whether a call to connect or send names an IP address."""
    if trap.number == syscalls.SENDTO:
        address = trap.arguments[4]
    elif trap.number == syscalls.CONNECT:
        address = trap.arguments[1]
    else:
        address = memory.number(trap.arguments[1])  # msg_name is the first field of the message's header.
    return bool(address) and memory.number(address, 2) in (socket.AF_INET, socket.AF_INET6)
