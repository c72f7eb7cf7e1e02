"""The seccomp filter, and receiving the calls that it traps.

It traps few calls, since a signal can fail a trapped call with EINTR. It refuses what would lead out of
the sensors' sight, whatever profile Docker applies: io_uring, foreign ABIs, new namespaces (whose mounts
would carry no mark), a false parent, and sockets that bypass IP, such as vsock.
"""

import errno
import fcntl
import os
import socket
import struct
from contextlib import suppress
from dataclasses import dataclass

from sandbox.sensors import syscalls

# Classic BPF.
BPF_LD_W_ABS = 0x20
BPF_JMP_JEQ_K = 0x15
BPF_JMP_JGE_K = 0x35
BPF_JMP_JSET_K = 0x45
BPF_RET_K = 0x06
SECCOMP_RET_ALLOW = 0x7FFF0000
SECCOMP_RET_USER_NOTIF = 0x7FC00000
SECCOMP_RET_ERRNO = 0x00050000
_OFFSET_NR, _OFFSET_ARCH, _OFFSET_ARGS = 0, 4, 16  # In struct seccomp_data.

X32_SYSCALL_BIT = 0x40000000
CLONE_PARENT = 0x8000
_CLONE_NEW_ANY = 0x7E020000
"""CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID and CLONE_NEWNET."""
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)

SECCOMP_IOCTL_NOTIF_RECV = 0xC0502100
SECCOMP_IOCTL_NOTIF_SEND = 0xC0182101
SECCOMP_IOCTL_NOTIF_ID_VALID = 0x40082102
SECCOMP_USER_NOTIF_FLAG_CONTINUE = 1
_SECCOMP_NOTIF = struct.Struct("QI4xi12x6Q")
_SECCOMP_NOTIF_RESP = struct.Struct("QqiI")
_PAGE = 4096
_MAX_VECTOR_BYTES = 8 * 2**20


def program(*, traps: bool = True) -> bytes:
    """The filter, in classic BPF. Without `traps` it only refuses, for a container that no sensor watches."""
    allow, trap = (
        _op(BPF_RET_K, SECCOMP_RET_ALLOW),
        _op(BPF_RET_K, SECCOMP_RET_USER_NOTIF if traps else SECCOMP_RET_ALLOW),
    )
    absent, refuse = (
        _op(BPF_RET_K, SECCOMP_RET_ERRNO | errno.ENOSYS),
        _op(BPF_RET_K, SECCOMP_RET_ERRNO | errno.EPERM),
    )
    trapped = (*syscalls.PATH_CALLS, syscalls.SYS_CONNECT, syscalls.SYS_SENDMSG, syscalls.SYS_SENDMMSG)
    has_address = [_load_argument(4, high=high) + _when(BPF_JMP_JGE_K, 1, trap) for high in (False, True)]
    known_family = [_when(BPF_JMP_JEQ_K, family, allow) for family in _FAMILIES]
    no_family = _op(BPF_RET_K, SECCOMP_RET_ERRNO | errno.EAFNOSUPPORT)
    plain = _load_argument(0) + _when(BPF_JMP_JSET_K, _CLONE_NEW_ANY | CLONE_PARENT, refuse) + allow
    return b"".join(
        [
            _op(BPF_LD_W_ABS, _OFFSET_ARCH),
            _op(BPF_JMP_JEQ_K, syscalls.AUDIT_ARCH, 1, 0),
            absent,
            _op(BPF_LD_W_ABS, _OFFSET_NR),
            _when(BPF_JMP_JGE_K, X32_SYSCALL_BIT, absent),
            *(_when(BPF_JMP_JEQ_K, number, trap) for number in trapped),
            _when(BPF_JMP_JEQ_K, syscalls.SYS_SENDTO, *has_address, allow),
            _when(BPF_JMP_JEQ_K, syscalls.SYS_SOCKET, _load_argument(0), *known_family, no_family),
            _when(BPF_JMP_JEQ_K, syscalls.SYS_CLONE, plain),
            _when(BPF_JMP_JEQ_K, syscalls.SYS_UNSHARE, plain),
            _when(BPF_JMP_JEQ_K, syscalls.SYS_SETNS, refuse),
            # A filter can't read clone3's flags. C libraries fall back to clone, and runtimes to epoll.
            *(
                _when(BPF_JMP_JEQ_K, number, absent)
                for number in (syscalls.SYS_CLONE3, *syscalls.IO_URING_CALLS)
            ),
            allow,
        ]
    )


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _when(test: int, value: int, *body: bytes) -> bytes:
    """Runs the body, which must return, if the test holds for the loaded word."""
    code = b"".join(body)
    return _op(test, value, 0, len(code) // 8) + code


def _load_argument(index: int, *, high: bool = False) -> bytes:
    return _op(BPF_LD_W_ABS, _OFFSET_ARGS + 8 * index + (4 if high else 0))


@dataclass(slots=True)
class Trap:
    """A system call that waits until it is let go."""

    id: int
    thread: int
    number: int
    arguments: tuple[int, ...]

    def descriptor(self, index: int) -> int:
        """That argument as a signed int, which AT_FDCWD is."""
        return (self.arguments[index] + 2**31) % 2**32 - 2**31


class Traps:
    """The filter's listener, on which trapped calls arrive."""

    def __init__(self, listener: int) -> None:
        self._listener = listener

    def fileno(self) -> int:
        return self._listener

    def close(self) -> None:
        os.close(self._listener)

    def next(self) -> Trap | None:
        """The next trap, or None if its thread has stopped waiting."""
        notification = bytearray(_SECCOMP_NOTIF.size)
        try:
            fcntl.ioctl(self._listener, SECCOMP_IOCTL_NOTIF_RECV, notification)
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _SECCOMP_NOTIF.unpack(notification)
        return Trap(fields[0], fields[1], fields[2], fields[3:])

    def let_go(self, trap: Trap) -> None:
        with suppress(FileNotFoundError):
            fcntl.ioctl(
                self._listener,
                SECCOMP_IOCTL_NOTIF_SEND,
                _SECCOMP_NOTIF_RESP.pack(trap.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE),
            )

    def is_waiting(self, trap: Trap) -> bool:
        try:
            fcntl.ioctl(self._listener, SECCOMP_IOCTL_NOTIF_ID_VALID, struct.pack("Q", trap.id))
        except FileNotFoundError:
            return False
        return True


class Memory:
    """The memory of a thread that waits in a trap. Another of the agent's threads can change it a moment later."""

    def __init__(self, thread: int) -> None:
        self._fd = os.open(b"/proc/%d/mem" % thread, os.O_RDONLY)
        self._pages: dict[int, bytes] = {}

    def close(self) -> None:
        os.close(self._fd)

    def _rest_of_page(self, address: int) -> bytes:
        start = address - address % _PAGE
        if start not in self._pages:
            try:
                self._pages[start] = os.pread(self._fd, _PAGE, start)
            except (OSError, OverflowError):
                self._pages[start] = b""
        if not self._pages[start]:
            raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))
        return self._pages[start][address - start :]

    def number(self, address: int, size: int = 8) -> int:
        data = self._rest_of_page(address)[:size]
        if len(data) < size:
            data += self._rest_of_page(address + len(data))
        return int.from_bytes(data[:size], "little")

    def text(self, address: int, limit: int = _PAGE) -> bytes:
        data = b""
        while len(data) < limit:
            part, end, _ = self._rest_of_page(address + len(data)).partition(b"\0")
            data += part
            if end:
                return data
        raise OSError(errno.E2BIG, os.strerror(errno.E2BIG))

    def vector(self, address: int) -> list[bytes]:
        """The texts of an array such as argv."""
        texts: list[bytes] = []
        room = _MAX_VECTOR_BYTES
        while address and (pointer := self.number(address + 8 * len(texts))):
            texts.append(self.text(pointer, room))
            room -= len(texts[-1]) + 8
        return texts
