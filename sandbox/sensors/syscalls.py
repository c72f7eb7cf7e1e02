"""The system calls that are trapped or refused: their numbers on x86_64 and aarch64, and where their paths are."""

import platform
from dataclasses import dataclass

_IS_AARCH64 = platform.machine() == "aarch64"

AUDIT_ARCH_X86_64 = 0xC000003E
AUDIT_ARCH_AARCH64 = 0xC00000B7
AUDIT_ARCH = AUDIT_ARCH_AARCH64 if _IS_AARCH64 else AUDIT_ARCH_X86_64

SYS_SOCKET = 198 if _IS_AARCH64 else 41
SYS_CONNECT = 203 if _IS_AARCH64 else 42
SYS_SENDTO = 206 if _IS_AARCH64 else 44
SYS_SENDMSG = 211 if _IS_AARCH64 else 46
SYS_SENDMMSG = 269 if _IS_AARCH64 else 307
SYS_CLONE = 220 if _IS_AARCH64 else 56
SYS_UNSHARE = 97 if _IS_AARCH64 else 272
SYS_SETNS = 268 if _IS_AARCH64 else 308
SYS_CLONE3 = 435
IO_URING_CALLS = (425, 426, 427)

AT_FDCWD = -100
AT_SYMLINK_NOFOLLOW = 0x100
AT_REMOVEDIR = 0x200
AT_SYMLINK_FOLLOW = 0x400
RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2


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
    "execve": (59, 221, Signature("exec", _PATH, follows=True, value=1)),
    "execveat": (322, 281, Signature("exec", _AT, follows=True, flags=4, value=2)),
    "unlink": (87, None, Signature("unlink", _PATH)),
    "rmdir": (84, None, Signature("rmdir", _PATH)),
    "unlinkat": (263, 35, Signature("unlink", _AT, flags=2)),
    "bind": (49, 200, Signature("bind", _SECOND)),
    "mkdir": (83, None, Signature("mkdir", _PATH)),
    "mkdirat": (258, 34, Signature("mkdir", _AT)),
    "mknod": (133, None, Signature("create", _PATH)),
    "mknodat": (259, 33, Signature("create", _AT)),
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
    "setxattrat": (463, 463, Signature("metadata", _AT, follows=True, flags=2)),
    "removexattr": (197, 14, Signature("metadata", _PATH, follows=True)),
    "lremovexattr": (198, 15, Signature("metadata", _PATH)),
    "fremovexattr": (199, 16, Signature("metadata", _FD)),
    "removexattrat": (466, 466, Signature("metadata", _AT, follows=True, flags=2)),
}
"""Each call's number on x86_64, its number on aarch64 if it exists there, and its signature."""
PATH_CALLS = {
    number: signature
    for x86_64, aarch64, signature in _PATH_CALLS.values()
    if (number := aarch64 if _IS_AARCH64 else x86_64)
}
