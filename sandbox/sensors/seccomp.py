"""The seccomp filter: which calls stop for the tracer, and which are refused.

It refuses what would lead out of the sensors' sight, whatever profile Docker applies: io_uring, foreign ABIs, calls
that are newer than our table, new namespaces (whose mounts would carry no mark), a false parent, a filter that would
take calls away from the tracer, and sockets that bypass IP, such as vsock.
"""

import errno
import mmap
import socket
import struct

from sandbox.sensors import syscalls

# Classic BPF.
BPF_LD_W_ABS = 0x20
BPF_JMP_JEQ_K = 0x15
BPF_JMP_JGE_K = 0x35
BPF_JMP_JSET_K = 0x45
BPF_RET_K = 0x06
SECCOMP_RET_ALLOW = 0x7FFF0000
SECCOMP_RET_TRACE = 0x7FF00000
SECCOMP_RET_ERRNO = 0x00050000
SECCOMP_FILTER_FLAG_NEW_LISTENER = 0x8
_OFFSET_NR, _OFFSET_ARCH, _OFFSET_ARGS = 0, 4, 16  # In struct seccomp_data.

CLONE_PARENT = 0x8000
CLONE_UNTRACED = 0x800000
_CLONE_NEW_ANY = 0x7E020000
"""CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC, CLONE_NEWUSER, CLONE_NEWPID and CLONE_NEWNET."""
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)


def program(*, traps: bool = True, enforces: bool = False) -> bytes:
    """The filter, in classic BPF. Without `traps` it only refuses, for a container that no sensor watches."""
    allow = _op(BPF_RET_K, SECCOMP_RET_ALLOW)
    trap = _op(BPF_RET_K, SECCOMP_RET_TRACE) if traps else allow
    absent, refuse = _fail(errno.ENOSYS), _fail(errno.EPERM)
    known_family = [_when(BPF_JMP_JEQ_K, family, allow) for family in _FAMILIES]
    changes_flags = [_when(BPF_JMP_JEQ_K, request, trap) for request in syscalls.FLAG_SETTING_IOCTLS]
    # An enforcer must decide on what can't change meanwhile. These calls keep more in memory than it copies.
    unenforceable = (syscalls.SYS_OPENAT2, syscalls.SYS_SETXATTRAT) if enforces else ()
    if enforces:
        changes_flags.insert(0, _when(BPF_JMP_JEQ_K, syscalls.FS_IOC_ENABLE_VERITY, _fail(errno.EOPNOTSUPP)))
    by_argument = {
        syscalls.SYS_SOCKET: [_load_argument(0), *known_family, _fail(errno.EAFNOSUPPORT)],
        syscalls.SYS_IOCTL: [_load_argument(1), *changes_flags, allow],
        syscalls.SYS_CLONE: [
            _load_argument(0),
            _when(BPF_JMP_JSET_K, _CLONE_NEW_ANY | CLONE_PARENT, refuse),
            _when(BPF_JMP_JSET_K, CLONE_UNTRACED, trap),
            allow,
        ],
        syscalls.SYS_SECCOMP: [
            _load_argument(1),
            _when(BPF_JMP_JSET_K, SECCOMP_FILTER_FLAG_NEW_LISTENER, _fail(errno.EBUSY) if traps else allow),
            allow,
        ],
    }
    if enforces:
        when_shared = _load_argument(3) + _when(BPF_JMP_JSET_K, mmap.MAP_SHARED, trap) + allow
        by_argument[syscalls.SYS_MMAP] = [
            _load_argument(2),
            _when(BPF_JMP_JSET_K, mmap.PROT_WRITE, when_shared),
            allow,
        ]
    else:
        # With any offset but -1, it can write only to a file.
        at_position = _when(BPF_JMP_JEQ_K, 2**32 - 1, trap)
        by_argument[syscalls.SYS_PWRITEV2] = [_load_argument(3), at_position, allow]
    outcomes = {
        **dict.fromkeys(syscalls.TRAPPED, trap),
        **dict.fromkeys((*syscalls.MODIFYING_CALLS, *syscalls.IDENTITY_CALLS) if enforces else (), trap),
        **{number: b"".join(steps) for number, steps in by_argument.items()},
        **dict.fromkeys(syscalls.PRIVILEGED_CALLS, refuse),
        # As in Docker's profile. It could take a descriptor that is still being decided on.
        **({syscalls.SYS_PIDFD_GETFD: refuse} if enforces else {}),
        # A filter can't read clone3's flags. C libraries fall back to clone, and runtimes to epoll.
        **dict.fromkeys((syscalls.SYS_CLONE3, *syscalls.IO_URING_CALLS, *unenforceable), absent),
    }
    return b"".join(
        [
            _op(BPF_LD_W_ABS, _OFFSET_ARCH),
            _op(BPF_JMP_JEQ_K, syscalls.AUDIT_ARCH, 1, 0),
            absent,
            _op(BPF_LD_W_ABS, _OFFSET_NR),
            _when(BPF_JMP_JGE_K, syscalls.NEWEST + 1, absent),  # Those of the x32 ABI too.
            *(_when(BPF_JMP_JEQ_K, number, outcome) for number, outcome in outcomes.items()),
            allow,
        ]
    )


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _fail(error: int) -> bytes:
    return _op(BPF_RET_K, SECCOMP_RET_ERRNO | error)


def _when(test: int, value: int, body: bytes) -> bytes:
    """Runs the body, which must return, if the test holds for the loaded word."""
    return _op(test, value, 0, len(body) // 8) + body


def _load_argument(index: int) -> bytes:
    """Its low half, which is all that the kernel reads of an int."""
    return _op(BPF_LD_W_ABS, _OFFSET_ARGS + 8 * index)
