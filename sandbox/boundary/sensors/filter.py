"""The seccomp filter, in classic BPF.

It traps few calls, since a signal can fail a trapped call with EINTR. It refuses what would lead out of
the sensors' sight, whatever profile Docker applies: io_uring, foreign ABIs, new namespaces (whose mounts
would carry no mark), a false parent, and sockets that bypass IP, such as vsock.
"""

import errno
import socket
import struct

from sandbox.boundary.sensors import syscalls

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _TRAP, _ERRNO = 0x7FFF0000, 0x7FC00000, 0x00050000
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_X32_CALLS = 0x40000000
_NEW_NAMESPACES = 0x7E020000
_CLONE_PARENT = 0x8000
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)


def _op(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def _when(test: int, value: int, *body: bytes) -> bytes:
    """Runs the body, which must return, if the test holds for the loaded word."""
    code = b"".join(body)
    return _op(test, value, 0, len(code) // 8) + code


def _load_argument(index: int, *, high: bool = False) -> bytes:
    return _op(_LOAD, _ARGUMENTS + 8 * index + 4 * high)


def program(*, traps: bool = True) -> bytes:
    allow, trap = _op(_RETURN, _ALLOW), _op(_RETURN, _TRAP if traps else _ALLOW)
    absent, refuse = _op(_RETURN, _ERRNO | errno.ENOSYS), _op(_RETURN, _ERRNO | errno.EPERM)
    trapped = (*syscalls.PATH_CALLS, syscalls.CONNECT, syscalls.SENDMSG, syscalls.SENDMMSG)
    has_address = [_load_argument(4, high=high) + _when(_IF_AT_LEAST, 1, trap) for high in (False, True)]
    known_family = [_when(_IF_EQUAL, family, allow) for family in _FAMILIES]
    no_family = _op(_RETURN, _ERRNO | errno.EAFNOSUPPORT)
    plain = _load_argument(0) + _when(_IF_ANY_BIT, _NEW_NAMESPACES | _CLONE_PARENT, refuse) + allow
    return b"".join(
        [
            _op(_LOAD, _ARCHITECTURE),
            _op(_IF_EQUAL, syscalls.ARCHITECTURE, 1, 0),
            absent,
            _op(_LOAD, _NUMBER),
            _when(_IF_AT_LEAST, _X32_CALLS, absent),
            *(_when(_IF_EQUAL, number, trap) for number in trapped),
            _when(_IF_EQUAL, syscalls.SENDTO, *has_address, allow),
            _when(_IF_EQUAL, syscalls.SOCKET, _load_argument(0), *known_family, no_family),
            _when(_IF_EQUAL, syscalls.CLONE, plain),
            _when(_IF_EQUAL, syscalls.UNSHARE, plain),
            _when(_IF_EQUAL, syscalls.SETNS, refuse),
            # A filter can't read clone3's flags. C libraries fall back to clone, and runtimes to epoll.
            *(_when(_IF_EQUAL, number, absent) for number in (syscalls.CLONE3, *syscalls.IO_URING)),
            allow,
        ]
    )
