"""The system calls that Python's standard library lacks. Constants have the names of the kernel's headers."""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager

O_PATH = 0o10000000
"""Python has this only on Linux, and a client on macOS imports this module too."""
AT_FDCWD = -100
AT_EMPTY_PATH = 0x1000
AT_RECURSIVE = 0x8000
# These calls have the same number on x86_64 and aarch64.
SYS_OPEN_TREE = 428
SYS_MOVE_MOUNT = 429
SYS_FSOPEN = 430
SYS_FSCONFIG = 431
SYS_FSMOUNT = 432
SYS_OPENAT2 = 437
SYS_PIDFD_GETFD = 438
SYS_MOUNT_SETATTR = 442
OPEN_TREE_CLONE = 0x1
MOVE_MOUNT_F_EMPTY_PATH = 0x4
MOVE_MOUNT_T_EMPTY_PATH = 0x40
MOUNT_ATTR_RDONLY = 0x1
MOUNT_ATTR_NODEV = 0x4
FSOPEN_CLOEXEC = 0x1
FSMOUNT_CLOEXEC = 0x1
FSCONFIG_CMD_CREATE = 6
RESOLVE_NO_SYMLINKS = 0x4
RESOLVE_BENEATH = 0x8
RESOLVE_IN_ROOT = 0x10
STATX_MNT_ID = 0x1000
SO_RCVBUFFORCE = 33
SO_MEMINFO = 55
SK_MEMINFO_DROPS = 8
NLM_F_REQUEST = 0x1
NLM_F_ACK = 0x4
NLM_F_CREATE = 0x400
LINUX_CAPABILITY_VERSION_3 = 0x20080522

NETLINK_HEADER = struct.Struct("=IHHII")
"""struct nlmsghdr: length, type, flags, sequence number and port."""
_OPEN_HOW = struct.pack("QQQ", O_PATH | os.O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH)
_CAPABILITY_SETS_BYTES = 24
_STATX_BYTES = 256
_STX_MNT_ID = slice(144, 152)
_MEMINFO = struct.Struct("9I")
_BYTES_PER_MESSAGE = 1024  # About what the kernel charges a socket for one small datagram.

_libc = ctypes.CDLL(None, use_errno=True)


def fanotify_init(flags: int, event_flags: int) -> int:
    return _checked(_libc.fanotify_init(flags, event_flags))


def fanotify_mark(group: int, flags: int, mask: int, path: bytes) -> None:
    _checked(_libc.fanotify_mark(group, flags, ctypes.c_uint64(mask), AT_FDCWD, path))


def copy_descriptor(pid: int, fd: int) -> int:
    """A duplicate, in this process, of another process's descriptor."""
    process = os.pidfd_open(pid)
    try:
        return _checked(_libc.syscall(SYS_PIDFD_GETFD, process, fd, 0))
    finally:
        os.close(process)


def detached_mount(kind: bytes) -> int:
    """A descriptor of a file system that is mounted nowhere, and ends with that descriptor."""
    context = _checked(_libc.syscall(SYS_FSOPEN, kind, FSOPEN_CLOEXEC))
    try:
        _checked(_libc.syscall(SYS_FSCONFIG, context, FSCONFIG_CMD_CREATE, None, None, 0))
        return _checked(_libc.syscall(SYS_FSMOUNT, context, FSMOUNT_CLOEXEC, 0))
    finally:
        os.close(context)


def clone_mounts(place: int, *, writable: bool) -> int:
    """A descriptor of new mounts, attached nowhere, of all at and below a place in the caller's mount namespace."""
    everything = AT_EMPTY_PATH | AT_RECURSIVE
    tree = _checked(_libc.syscall(SYS_OPEN_TREE, place, b"", OPEN_TREE_CLONE | os.O_CLOEXEC | everything))
    try:
        change = struct.pack("QQQQ", (0 if writable else MOUNT_ATTR_RDONLY) | MOUNT_ATTR_NODEV, 0, 0, 0)
        _checked(
            _libc.syscall(SYS_MOUNT_SETATTR, tree, b"", everything, change, ctypes.c_size_t(len(change)))
        )
    except OSError:
        os.close(tree)
        raise
    return tree


def attach_mount(tree: int, place: int) -> None:
    """Mounts what `clone_mounts` gave on a place in the caller's mount namespace."""
    flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH
    _checked(_libc.syscall(SYS_MOVE_MOUNT, tree, b"", place, b"", flags))


def open_beneath(folder: int, path: bytes) -> int | None:
    """An O_PATH descriptor of that path. None unless it is there, and is reached by no link and no step upward."""
    fd = _libc.syscall(SYS_OPENAT2, folder, path, _OPEN_HOW, len(_OPEN_HOW))
    return None if fd < 0 else int(fd)


def is_folder_in(root: bytes, path: bytes) -> bool:
    """Whether the path leads to a folder, with its links followed as inside that root."""
    how = struct.pack("QQQ", O_PATH | os.O_CLOEXEC | os.O_DIRECTORY, 0, RESOLVE_IN_ROOT)
    start = os.open(root + b"/", O_PATH | os.O_CLOEXEC)
    try:
        # EAGAIN: something on the host was renamed while the kernel followed a `..`.
        while (fd := _libc.syscall(SYS_OPENAT2, start, path, how, len(how))) < 0:
            if ctypes.get_errno() != errno.EAGAIN:
                return False
        os.close(fd)
        return True
    finally:
        os.close(start)


@contextmanager
def file_system_ids(uid: int, gid: int) -> Iterator[None]:
    """The calling thread makes files as that user and group, and keeps root's power over all files."""
    header = ctypes.create_string_buffer(struct.pack("Ii", LINUX_CAPABILITY_VERSION_3, 0))
    sets = ctypes.create_string_buffer(_CAPABILITY_SETS_BYTES)
    _checked(_libc.capget(header, sets))
    gid_before, uid_before = _libc.setfsgid(gid), _libc.setfsuid(uid)
    try:
        _checked(_libc.capset(header, sets))  # The change of user took some away.
        yield
    finally:
        _libc.setfsuid(uid_before)
        _libc.setfsgid(gid_before)


def mount_id(fd: int) -> int:
    status = ctypes.create_string_buffer(_STATX_BYTES)
    _checked(_libc.statx(fd, b"", AT_EMPTY_PATH, STATX_MNT_ID, status))
    return int.from_bytes(status.raw[_STX_MNT_ID], "little")


def mark_socket(fd: int, mark: int) -> None:
    _checked(_libc.setsockopt(fd, socket.SOL_SOCKET, socket.SO_MARK, struct.pack("I", mark), 4))


def hold_messages(sock: socket.socket, count: int) -> None:
    """Sizes the socket's queue past the host's limit, without changing that limit. The kernel doubles the size."""
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, count * _BYTES_PER_MESSAGE // 2)


def dropped_messages(sock: socket.socket) -> int:
    """How many datagrams found the socket's queue full."""
    counters = _MEMINFO.unpack(sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, _MEMINFO.size))
    return int(counters[SK_MEMINFO_DROPS])


def netlink_attribute(kind: int, value: bytes) -> bytes:
    """A struct nlattr and its value, padded to four bytes."""
    return struct.pack("=HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def netlink_request(sock: socket.socket, kind: int, flags: int, body: bytes) -> None:
    """Sends one request, and raises unless the kernel acknowledges it."""
    flags |= NLM_F_REQUEST | NLM_F_ACK
    sock.send(NETLINK_HEADER.pack(NETLINK_HEADER.size + len(body), kind, flags, 0, 0) + body)
    (error,) = struct.unpack_from("=i", sock.recv(8192), NETLINK_HEADER.size)
    if error:
        raise OSError(-error, os.strerror(-error))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
