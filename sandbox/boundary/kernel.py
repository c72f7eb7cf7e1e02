"""The system calls that Python's standard library lacks."""

import ctypes
import os
import socket
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_libc.fanotify_mark.argtypes = (ctypes.c_int, ctypes.c_uint, ctypes.c_uint64, ctypes.c_int, ctypes.c_char_p)

_AT_FDCWD = -100
_SYS_FSOPEN, _SYS_FSCONFIG, _SYS_FSMOUNT, _SYS_PIDFD_GETFD = 430, 431, 432, 438
_SYS_OPENAT2 = 437
_PLAINLY_BENEATH = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, 0x4 | 0x8)  # NO_SYMLINKS and BENEATH.
_SO_RCVBUFFORCE = 33
_SO_MEMINFO = 55
_BYTES_PER_MESSAGE = 1024  # About what the kernel charges a socket for one small datagram.

NETLINK_HEADER = struct.Struct("=IHHII")


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def fanotify_init(flags: int, event_flags: int) -> int:
    return _checked(_libc.fanotify_init(flags, event_flags))


def fanotify_mark(group: int, flags: int, mask: int, path: bytes) -> None:
    _checked(_libc.fanotify_mark(group, flags, mask, _AT_FDCWD, path))


def copy_descriptor(pid: int, fd: int) -> int:
    process = os.pidfd_open(pid)
    try:
        return _checked(_libc.syscall(_SYS_PIDFD_GETFD, process, fd, 0))
    finally:
        os.close(process)


def detached_mount(kind: bytes) -> int:
    """A descriptor of a file system that is mounted nowhere, and ends with that descriptor."""
    close_on_exec, create = 1, 6
    context = _checked(_libc.syscall(_SYS_FSOPEN, kind, close_on_exec))
    try:
        _checked(_libc.syscall(_SYS_FSCONFIG, context, create, None, None, 0))
        return _checked(_libc.syscall(_SYS_FSMOUNT, context, close_on_exec, 0))
    finally:
        os.close(context)


def open_beneath(folder: int, path: bytes) -> int | None:
    """A handle on that path. None unless it is there, and is reached through no link and no step upward."""
    fd = _libc.syscall(_SYS_OPENAT2, folder, path, _PLAINLY_BENEATH, len(_PLAINLY_BENEATH))
    return None if fd < 0 else int(fd)


def mount_id(fd: int) -> bytes:
    empty_path, wanted, place = 0x1000, 0x1000, slice(144, 152)
    _checked(_libc.statx(fd, b"", empty_path, wanted, status := ctypes.create_string_buffer(256)))
    return status.raw[place]


def mark_socket(fd: int, mark: int) -> None:
    _checked(_libc.setsockopt(fd, socket.SOL_SOCKET, socket.SO_MARK, struct.pack("I", mark), 4))


def hold_messages(sock: socket.socket, count: int) -> None:
    """Sizes the socket's queue past the host's limit, without changing that limit."""
    sock.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, count * _BYTES_PER_MESSAGE // 2)


def dropped_messages(sock: socket.socket) -> int:
    return int(struct.unpack("9I", sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36))[8])


def netlink_attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def netlink_request(sock: socket.socket, kind: int, flags: int, body: bytes) -> None:
    """Sends one request, and raises unless the kernel acknowledges it."""
    request_and_ack = 0x1 | 0x4
    sock.send(
        NETLINK_HEADER.pack(NETLINK_HEADER.size + len(body), kind, flags | request_and_ack, 0, 0) + body
    )
    (error,) = struct.unpack_from("=i", sock.recv(8192), NETLINK_HEADER.size)
    if error:
        raise OSError(-error, os.strerror(-error))
