"""Trapped calls on sockets: which process sends to the network, who listens, and who connects inside the container."""

import errno
import ipaddress
import os
import select
import socket
from contextlib import suppress
from typing import NamedTuple

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Bind, Listen, LocalConnect, Transport
from sandbox.host import linux
from sandbox.messages import as_text
from sandbox.proxy.process import LOCAL_ADDRESS, LOCAL_ADDRESS_6
from sandbox.sensors import syscalls
from sandbox.sensors.memory import Memory
from sandbox.sensors.tracer import TracerRecord, error_name

ERESTARTSYS = 512
ERESTARTNOINTR = 513
_SOCKADDR_UN_BYTES = 110
_GOES_ON_ALONE = (-errno.EINPROGRESS, -errno.EALREADY, -errno.EISCONN, -errno.EINTR, -ERESTARTSYS)


class Address(NamedTuple):
    host: str
    port: int | None
    """None for a Unix socket."""

    @property
    def is_local(self) -> bool:
        if self.port is None:
            return True
        address = ipaddress.ip_address(self.host)
        address = getattr(address, "ipv4_mapped", None) or address
        return (
            address.is_loopback or address.is_unspecified or str(address) in (LOCAL_ADDRESS, LOCAL_ADDRESS_6)
        )


def address_of(call: TracerRecord, memory: Memory) -> Address | None:
    """What a call to bind, connect or send names, unless that is of another family than IP or Unix."""
    arguments = call.arguments
    if call.number == syscalls.SYS_SENDTO:
        start, size = arguments[4:6]
    elif call.number in (syscalls.SYS_SENDMSG, syscalls.SYS_SENDMMSG):
        start, size = memory.number(arguments[1]), memory.number(arguments[1] + 8, 4)  # msg_name, msg_namelen
    else:
        start, size = arguments[1:3]
    raw = memory.read(start, min(size % 2**32, _SOCKADDR_UN_BYTES)) if start else b""
    family, port = int.from_bytes(raw[:2], "little"), int.from_bytes(raw[2:4], "big")
    if family == socket.AF_INET and len(raw) >= 8:
        return Address(socket.inet_ntop(family, raw[4:8]), port)
    if family == socket.AF_INET6 and len(raw) >= 24:
        return Address(socket.inet_ntop(family, raw[8:24]), port)
    if family == socket.AF_UNIX and len(raw) > 2:
        return Address(_unix_name(raw[2:], call.thread), None)
    return None


def _unix_name(raw: bytes, thread: int) -> str:
    if raw.startswith(b"\0"):
        return "@" + as_text(raw[1:].rstrip(b"\0"))
    return as_text(Root(thread).locate(raw.partition(b"\0")[0]))


def copy_of(pid: int, descriptor: int) -> socket.socket:
    """A copy of a process's socket. Close it before that process goes on."""
    fd = linux.copy_descriptor(pid, descriptor)
    try:
        return socket.socket(fileno=fd)
    except OSError:
        os.close(fd)
        raise


def _socket_of(call: TracerRecord) -> socket.socket:
    return copy_of(call.pid, syscalls.as_int(call.arguments[0]))


def mark(call: TracerRecord, process: int | None) -> None:
    """Marks a socket with its process's number. The kernel copies the mark to each packet, for the proxy to read.

    The agent can't set a mark. If this fails, the traffic is still recorded, with no process.
    """
    with suppress(OSError), _socket_of(call) as sock:
        linux.mark_socket(sock.fileno(), process or 0)


def was_cut_needlessly(returned: TracerRecord) -> bool:
    """Whether a signal cut short a connect that has its answer already.

    A signal that arrives while the call is trapped would always do that. Made again, the call gives that answer.
    """
    if returned.value not in (-ERESTARTSYS, -errno.EINTR):
        return False
    with suppress(OSError), _socket_of(returned) as sock:
        answered = select.poll()
        answered.register(sock, select.POLLOUT)
        return sock.family != socket.AF_UNIX and bool(answered.poll(0))
    return False


def to_bind(call: TracerRecord, process: int | None, address: Address) -> Bind:
    """What a call that waits would do."""
    return Bind(process, _transport(call, address), *address)


def to_listen(call: TracerRecord, process: int | None) -> Listen | None:
    """What a call that waits would do, if its socket is TCP's."""
    with _socket_of(call) as sock:
        is_ip = sock.family in (socket.AF_INET, socket.AF_INET6)
        return Listen(process, "tcp", *sock.getsockname()[:2]) if is_ip else None


class Sockets:
    """Makes the event for a call that has returned, and knows who listens where."""

    def __init__(self) -> None:
        self._listeners: dict[tuple[Transport, str | int], int | None] = {}
        self._bound_at: dict[int, Address] = {}
        """By inode. The kernel keeps a Unix socket's path only as it was written."""

    def bound(self, returned: TracerRecord, process: int | None, address: Address) -> Bind:
        transport = _transport(returned, address)
        if returned.value == 0:
            with _socket_of(returned) as sock:
                actual = Address(*sock.getsockname()[:2]) if address.port is not None else address
                if sock.type == socket.SOCK_DGRAM:
                    self._listeners[_key(transport, actual)] = process
                elif transport == "unix":
                    self._bound_at[os.fstat(sock.fileno()).st_ino] = address
            # The kernel's word counts, since the call's own address is in memory that the agent can change.
            address = Address(actual.host, address.port and actual.port)
        return Bind(process, transport, *address, _error(returned))

    def listened(self, returned: TracerRecord, process: int | None) -> Listen | None:
        with _socket_of(returned) as sock:
            transport: Transport = "unix" if sock.family == socket.AF_UNIX else "tcp"
            if transport == "unix":
                address = self._bound_at.get(os.fstat(sock.fileno()).st_ino)
            else:
                address = Address(*sock.getsockname()[:2]) if sock.family != socket.AF_NETLINK else None
        if address is None:
            return None
        if returned.value == 0:
            self._listeners[_key(transport, address)] = process
        return Listen(process, transport, *address, _error(returned))

    def connected(self, returned: TracerRecord, process: int | None, address: Address) -> LocalConnect | None:
        """None if no process of the agent's took it: the proxy records that itself, and UDP has sent nothing yet."""
        transport = _transport(returned, address)
        if returned.value < 0 and returned.value not in _GOES_ON_ALONE:
            return LocalConnect(process, transport, *address, _error(returned))
        listener = self._listeners.get(_key(transport, address))
        if listener is None and transport != "unix":
            return None
        return LocalConnect(process, transport, *address, listener=listener)


def _transport(call: TracerRecord, address: Address) -> Transport:
    if address.port is None:
        return "unix"
    with _socket_of(call) as sock:
        return "tcp" if sock.type == socket.SOCK_STREAM else "udp"


def _key(transport: Transport, address: Address) -> tuple[Transport, str | int]:
    return transport, address.host if address.port is None else address.port


def _error(returned: TracerRecord) -> str | None:
    return error_name(returned.value) if returned.value < 0 else None
