"""The system calls that are trapped or refused: their numbers on x86_64 and aarch64, and where their paths are."""

import enum
import platform
import struct
from dataclasses import dataclass

_IS_AARCH64 = platform.machine() == "aarch64"

AUDIT_ARCH_X86_64 = 0xC000003E
AUDIT_ARCH_AARCH64 = 0xC00000B7
AUDIT_ARCH = AUDIT_ARCH_AARCH64 if _IS_AARCH64 else AUDIT_ARCH_X86_64

NEWEST = 469
"""The last call that this table has considered: file_setattr, of Linux 6.17. Any later one fails with ENOSYS."""

SYS_WRITE = 64 if _IS_AARCH64 else 1
SYS_IOCTL = 29 if _IS_AARCH64 else 16
SYS_WRITEV = 66 if _IS_AARCH64 else 20
SYS_SOCKET = 198 if _IS_AARCH64 else 41
SYS_CONNECT = 203 if _IS_AARCH64 else 42
SYS_SENDTO = 206 if _IS_AARCH64 else 44
SYS_SENDMSG = 211 if _IS_AARCH64 else 46
SYS_BIND = 200 if _IS_AARCH64 else 49
SYS_LISTEN = 201 if _IS_AARCH64 else 50
SYS_CLONE = 220 if _IS_AARCH64 else 56
SYS_PTRACE = 117 if _IS_AARCH64 else 101
SYS_EXIT_GROUP = 94 if _IS_AARCH64 else 231
SYS_SENDMMSG = 269 if _IS_AARCH64 else 307
SYS_SENDFILE = 71 if _IS_AARCH64 else 40
SYS_SPLICE = 76 if _IS_AARCH64 else 275
SYS_TEE = 77 if _IS_AARCH64 else 276
SYS_VMSPLICE = 75 if _IS_AARCH64 else 278
SYS_PWRITEV2 = 287 if _IS_AARCH64 else 328
SYS_IO_SUBMIT = 2 if _IS_AARCH64 else 209
SYS_SECCOMP = 277 if _IS_AARCH64 else 317
SETUID_CALLS = (146, 145, 147) if _IS_AARCH64 else (105, 113, 117)
"""setuid, setreuid and setresuid. The real user id is the first argument of each."""
_IDENTITY_CALLS = {
    "setgid": (106, 144),
    "setregid": (114, 143),
    "setresgid": (119, 149),
    "setgroups": (116, 159),
    "setfsuid": (122, 151),
    "setfsgid": (123, 152),
    "capset": (126, 91),
}
IDENTITY_CALLS = tuple(numbers[_IS_AARCH64] for numbers in _IDENTITY_CALLS.values())
"""The others that change as whom a thread acts on files. Only an enforced trial traps them."""
FOLDER_CALLS = (49, 50, 51) if _IS_AARCH64 else (80, 81, 161)
"""chdir, fchdir and chroot, which change where a thread's paths start."""
SYS_CLONE3 = 435
SYS_OPENAT2 = 437
SYS_PIDFD_GETFD = 438
SYS_SETXATTRAT = 463
IO_URING_CALLS = (425, 426, 427)

_PRIVILEGED_CALLS = {
    "syslog": (103, 116),
    "mount": (165, 40),
    "umount2": (166, 39),
    "sethostname": (170, 161),
    "setdomainname": (171, 162),
    "quotactl": (179, 60),
    "lookup_dcookie": (212, 18),
    "unshare": (272, 97),
    "perf_event_open": (298, 241),
    "fanotify_init": (300, 262),
    "setns": (308, 268),
    "bpf": (321, 280),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "quotactl_fd": (443, 443),
    "lsm_get_self_attr": (459, 459),
    "lsm_set_self_attr": (460, 460),
    "lsm_list_modules": (461, 461),
    "open_tree_attr": (467, 467),
}
PRIVILEGED_CALLS = tuple(numbers[_IS_AARCH64] for numbers in _PRIVILEGED_CALLS.values())
"""Docker's profile refuses these, but not to a container that begins with CAP_SYS_ADMIN, as ours do."""

SYS_MMAP = 222 if _IS_AARCH64 else 9
_MODIFYING_CALLS = {
    "pwrite64": (18, 68, 0),
    "pwritev": (296, 70, 0),
    "ftruncate": (77, 46, 0),
    "fallocate": (285, 47, 0),
    "copy_file_range": (326, 285, 2),
    "mmap": (SYS_MMAP, SYS_MMAP, 4),
}
MODIFYING_CALLS = {each[_IS_AARCH64]: each[2] for each in _MODIFYING_CALLS.values()}
"""The other ways to write through a descriptor, with its position. They are trapped only in an enforced trial."""
WRITING_CALLS = {
    SYS_WRITE: (False, False),
    SYS_WRITEV: (True, False),
    _MODIFYING_CALLS["pwrite64"][_IS_AARCH64]: (False, True),
    _MODIFYING_CALLS["pwritev"][_IS_AARCH64]: (True, True),
}
"""Those that write from memory, each with whether it takes a vector, and an offset."""
COPYING_CALLS = {SYS_SENDFILE, SYS_SPLICE, _MODIFYING_CALLS["copy_file_range"][_IS_AARCH64]}
_COPIES_TO_CHANNELS = {SYS_SENDFILE: 0, SYS_SPLICE: 2, SYS_TEE: 1}
"""With the position of the descriptor that is written to."""
LENDING_CALLS = {*_COPIES_TO_CHANNELS, SYS_VMSPLICE}
"""They give a pipe the pages themselves, which can still change until they are read."""

FS_IOC_SETFLAGS = 0x40086602
FS_IOC_FSSETXATTR = 0x401C5820
FS_IOC_ENABLE_VERITY = 0x40806685
FLAG_SETTING_IOCTLS = (FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR, FS_IOC_ENABLE_VERITY)
PTRACE_TRACEME = 0
PTRACE_ATTACH = 16
PTRACE_SEIZE = 0x4206
ATTACHING_REQUESTS = (PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE)
AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_REMOVEDIR = 0x200
AT_SYMLINK_FOLLOW = 0x400
RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2
XATTR_NAME_CAPS = "security.capability"


@dataclass(frozen=True)
class PathArgument:
    """Positions among a call's arguments. Without `path`, the descriptor is the file."""

    path: int | None
    fd: int | None = None


@dataclass(frozen=True)
class Signature:
    """What a call does, and which of its arguments say to what."""

    action: str
    target: PathArgument
    source: PathArgument | None = None
    follows: bool = False
    """It follows a link in the last place, unless its flags say otherwise."""
    flags: int | None = None
    value: int | None = None
    """The position of the new mode, the new owner, or argv."""


_PATH, _AT, _FD = PathArgument(0), PathArgument(1, fd=0), PathArgument(None, fd=0)
_SECOND, _SECOND_AT = PathArgument(1), PathArgument(3, fd=2)

_PATH_CALLS: dict[str, tuple[int, int | None, Signature]] = {
    "open": (2, None, Signature("open", _PATH, follows=True, flags=1, value=2)),
    "creat": (85, None, Signature("open", _PATH, follows=True, value=1)),
    "openat": (257, 56, Signature("open", _AT, follows=True, flags=2, value=3)),
    "openat2": (SYS_OPENAT2, SYS_OPENAT2, Signature("open", _AT, follows=True, flags=2)),
    "execve": (59, 221, Signature("exec", _PATH, follows=True, value=1)),
    "execveat": (322, 281, Signature("exec", _AT, follows=True, flags=4, value=2)),
    "unlink": (87, None, Signature("unlink", _PATH)),
    "rmdir": (84, None, Signature("rmdir", _PATH)),
    "unlinkat": (263, 35, Signature("unlink", _AT, flags=2)),
    "mkdir": (83, None, Signature("mkdir", _PATH)),
    "mkdirat": (258, 34, Signature("mkdir", _AT)),
    "mknod": (133, None, Signature("create", _PATH, value=1)),
    "mknodat": (259, 33, Signature("create", _AT, value=2)),
    "symlink": (88, None, Signature("create", _SECOND)),
    "symlinkat": (266, 36, Signature("create", PathArgument(2, fd=1))),
    "link": (86, None, Signature("link", _SECOND, _PATH)),
    "linkat": (265, 37, Signature("link", _SECOND_AT, _AT, flags=4)),
    "rename": (82, None, Signature("rename", _SECOND, _PATH)),
    "renameat": (264, 38, Signature("rename", _SECOND_AT, _AT)),
    "renameat2": (316, 276, Signature("rename", _SECOND_AT, _AT, flags=4)),
    "truncate": (76, 45, Signature("truncate", _PATH, follows=True)),
    "chmod": (90, None, Signature("chmod", _PATH, follows=True, value=1)),
    "fchmod": (91, 52, Signature("chmod", _FD, value=1)),
    "fchmodat": (268, 53, Signature("chmod", _AT, follows=True, value=2)),
    "fchmodat2": (452, 452, Signature("chmod", _AT, follows=True, flags=3, value=2)),
    "chown": (92, None, Signature("chown", _PATH, follows=True, value=1)),
    "lchown": (94, None, Signature("chown", _PATH, value=1)),
    "fchown": (93, 55, Signature("chown", _FD, value=1)),
    "fchownat": (260, 54, Signature("chown", _AT, follows=True, flags=4, value=2)),
    "utime": (132, None, Signature("metadata", _PATH, follows=True)),
    "utimes": (235, None, Signature("metadata", _PATH, follows=True)),
    "futimesat": (261, None, Signature("metadata", _AT, follows=True)),
    "utimensat": (280, 88, Signature("metadata", _AT, follows=True, flags=3)),
    "setxattr": (188, 5, Signature("metadata", _PATH, follows=True)),
    "lsetxattr": (189, 6, Signature("metadata", _PATH)),
    "fsetxattr": (190, 7, Signature("metadata", _FD)),
    "setxattrat": (SYS_SETXATTRAT, SYS_SETXATTRAT, Signature("metadata", _AT, follows=True, flags=2)),
    "removexattr": (197, 14, Signature("metadata", _PATH, follows=True)),
    "lremovexattr": (198, 15, Signature("metadata", _PATH)),
    "fremovexattr": (199, 16, Signature("metadata", _FD)),
    "removexattrat": (466, 466, Signature("metadata", _AT, follows=True, flags=2)),
    "file_setattr": (469, 469, Signature("metadata", _AT, follows=True, flags=4)),
    "ioctl": (16, 29, Signature("metadata", _FD)),  # Only those that set a file's flags are trapped.
}
"""Each call's number on x86_64, its number on aarch64 if it exists there, and its signature."""

# For a change that the tracer makes in the caller's place: its other arguments that point at memory.
_TEXTS = {"symlink": 0, "symlinkat": 0, "setxattrat": 3, "removexattrat": 3} | {
    f"{prefix}{verb}xattr": 1 for prefix in ("", "l", "f") for verb in ("set", "remove")
}
_DATA_OF_GIVEN_SIZE = dict.fromkeys(("setxattr", "lsetxattr", "fsetxattr", "file_setattr"), (2, 3))
"""The position of the data, and that of its size."""
_DATA_OF_FIXED_SIZE = {
    "utime": (1, 16),
    "utimes": (1, 32),
    "futimesat": (2, 32),
    "utimensat": (2, 32),
    "ioctl": (2, 28),
}
"""The position of the data, and its size."""

_NAMES = {
    number: name
    for name, (x86_64, aarch64, _) in _PATH_CALLS.items()
    if (number := aarch64 if _IS_AARCH64 else x86_64)
}
PATH_CALLS = {number: _PATH_CALLS[name][2] for number, name in _NAMES.items()}
SETXATTR_CALLS = {number: _TEXTS[name] for number, name in _NAMES.items() if "setxattr" in name}
"""With the position of the attribute's name."""


class _Reading(enum.IntEnum):
    """What the tracer reads of a call, as in native/tracer.h. HOLD leaves all of it to the watcher."""

    NOTHING = 0
    HOLD = enum.auto()
    PATHS = enum.auto()
    REMOVAL = enum.auto()
    OPEN = enum.auto()
    OPEN_HOW = enum.auto()
    WRITE = enum.auto()
    WRITEV = enum.auto()
    SENDTO = enum.auto()
    SENDMSG = enum.auto()
    EXIT_GROUP = enum.auto()
    MODIFY = enum.auto()
    SENDMMSG = enum.auto()
    VMSPLICE = enum.auto()
    COPY = enum.auto()
    SUBMIT = enum.auto()


_BY_ACTION = {
    "exec": _Reading.HOLD,
    "open": _Reading.OPEN,
    "unlink": _Reading.REMOVAL,
    "rmdir": _Reading.REMOVAL,
}
TRAPPED = {
    **{number: _BY_ACTION.get(signature.action, _Reading.PATHS) for number, signature in PATH_CALLS.items()},
    **dict.fromkeys((SYS_CONNECT, SYS_BIND, SYS_LISTEN, SYS_PTRACE, SYS_CLONE), _Reading.HOLD),
    **dict.fromkeys(SETUID_CALLS, _Reading.HOLD),
    **dict.fromkeys(FOLDER_CALLS, _Reading.NOTHING),
    SYS_OPENAT2: _Reading.OPEN_HOW,
    SYS_WRITE: _Reading.WRITE,
    SYS_WRITEV: _Reading.WRITEV,
    SYS_SENDTO: _Reading.SENDTO,
    SYS_SENDMSG: _Reading.SENDMSG,
    SYS_SENDMMSG: _Reading.SENDMMSG,
    SYS_PWRITEV2: _Reading.WRITEV,
    SYS_VMSPLICE: _Reading.VMSPLICE,
    **dict.fromkeys(_COPIES_TO_CHANNELS, _Reading.COPY),
    SYS_IO_SUBMIT: _Reading.SUBMIT,
    SYS_EXIT_GROUP: _Reading.EXIT_GROUP,
}
_ONLY_MAKE_A_NAME = ("mkdir", "create", "link")
_TAKE_A_NAME = (*_ONLY_MAKE_A_NAME, "unlink", "rmdir", "rename")
_ALWAYS_ASKED = ("setxattr", "lsetxattr", "fsetxattr", "truncate", "symlink", "symlinkat")
"""No grant covers these. An attribute can give a file capabilities, a length can pass the caller's limit, and a link
can give a whole folder another path."""
_MOST_SYSCALLS = 512


def table() -> bytes:
    """The tracer's `struct signature` for each number."""
    return b"".join(map(_row, range(_MOST_SYSCALLS)))


def _row(number: int) -> bytes:
    positions: list[int | None] = [None] * 15
    if signature := PATH_CALLS.get(number):
        target, source = signature.target, signature.source or PathArgument(None)
        positions = [signature.flags, target.path, target.fd, signature.follows]
        positions += [source.path, source.fd, signature.action == "link"]
        name = _NAMES[number]
        data, size = _DATA_OF_GIVEN_SIZE.get(name, (None, None))
        data, fixed_size = _DATA_OF_FIXED_SIZE.get(name, (data, 0))
        positions += [signature.action in _TAKE_A_NAME, _TEXTS.get(name), data, size, fixed_size]
        mode = signature.value if signature.action in ("open", "create", "chmod") else None
        positions += [signature.action in _ONLY_MAKE_A_NAME, name not in _ALWAYS_ASKED, mode]
    reading = TRAPPED.get(number, _Reading.NOTHING)
    if number in MODIFYING_CALLS:
        reading, positions[2] = _Reading.MODIFY, MODIFYING_CALLS[number]
    positions[2] = _COPIES_TO_CHANNELS.get(number, positions[2])
    return struct.pack("16b", reading, *(-1 if each is None else each for each in positions))


def as_int(argument: int) -> int:
    """An argument as the signed int that the kernel takes it for. AT_FDCWD is negative."""
    return (argument + 2**31) % 2**32 - 2**31
