"""The arguments of a trapped call, followed as the kernel will follow them."""

import os
import re
import socket
from contextlib import suppress
from dataclasses import dataclass

from sandbox.boundary.container.root import Link, Place, Root, last_name
from sandbox.boundary.container.trust import NODE_VARIABLE
from sandbox.boundary.sensors import syscalls
from sandbox.boundary.sensors.syscalls import PathArgument, Signature
from sandbox.boundary.sensors.traps import Memory, Trap

_TRUST_ENTRY = f"{NODE_VARIABLE}=".encode()
_SHEBANG_BYTES = 256
_MAX_SOCKET_ADDRESS = 110


@dataclass(frozen=True)
class ExecAttempt:
    thread: int
    written: bytes
    path: bytes
    status: os.stat_result
    links: list[Link]
    argv: list[bytes]
    lacks_trust: bool


class PathCall:
    def __init__(self, trap: Trap, memory: Memory, signature: Signature) -> None:
        self.trap, self.memory, self.signature = trap, memory, signature
        self.root = Root(trap.thread)
        self.flags = 0 if signature.flags is None else trap.arguments[signature.flags]
        self.follows = signature.follows and not self.flags & syscalls.AT_SYMLINK_NOFOLLOW

    def written(self, argument: PathArgument) -> bytes:
        address = 0 if argument.path is None else self.trap.arguments[argument.path]
        if self.signature.action != "bind":
            return self.memory.text(address) if address else b""
        if self.memory.number(address, 2) != socket.AF_UNIX:
            return b""
        size = min(self.trap.arguments[2] % 2**32, _MAX_SOCKET_ADDRESS)
        return bytes(self.memory.number(address + at, 1) for at in range(2, size)).partition(b"\0")[0]

    def place(self, argument: PathArgument, *, follow: bool) -> Place:
        written = self.written(argument)
        at = syscalls.AT_FDCWD if argument.fd is None else self.trap.descriptor(argument.fd)
        if not written and at == syscalls.AT_FDCWD:
            raise FileNotFoundError
        return self.root.walk(written, at=None if at == syscalls.AT_FDCWD else at, follow=follow)


def exec_attempt(call: PathCall) -> ExecAttempt | None:
    """None where there is no such file, as for most steps of a search along PATH."""
    trap, signature = call.trap, call.signature
    assert signature.value is not None
    with call.place(signature.target, follow=call.follows) as place:
        if (status := place.status) is None:
            return None
        argv, environment = (call.memory.vector(address) for address in trap.arguments[signature.value :][:2])
        lacks_trust = not any(entry.startswith(_TRUST_ENTRY) for entry in environment)
        path = last_name(place.path, status, call.root)
        return ExecAttempt(
            trap.thread, call.written(signature.target), path, status, place.links, argv, lacks_trust
        )


def interpreter_links(root: Root, script: bytes) -> list[Link]:
    """The links on the way to the interpreter that a script names, such as /bin/sh. The kernel reports none."""
    with suppress(OSError):
        head = root.read(os.fsdecode(script), _SHEBANG_BYTES) or b""
        if named := re.match(rb"#![ \t]*([^\s\0]+)", head):
            with root.walk(named[1]) as place:
                return place.links
    return []


def addresses_ip(trap: Trap, memory: Memory) -> bool:
    """Whether a call to connect or send names an IP address."""
    if trap.number == syscalls.SENDTO:
        address = trap.arguments[4]
    elif trap.number == syscalls.CONNECT:
        address = trap.arguments[1]
    else:
        address = memory.number(trap.arguments[1])  # msg_name is the first field of the message's header.
    return bool(address) and memory.number(address, 2) in (socket.AF_INET, socket.AF_INET6)
