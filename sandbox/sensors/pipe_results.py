"""The end of a write that the watcher has made in its caller's place. Some calls leave more than a count."""

import os
import socket
import stat
import struct
from contextlib import suppress

from sandbox.host import linux
from sandbox.sensors import syscalls
from sandbox.sensors.tracer import TracerRecord

_OFFSET, _LENGTH = struct.Struct("q"), struct.Struct("I")
_MMSGHDR = struct.Struct("16xQQ24xI4x")
"""msg_iov, msg_iovlen and msg_len."""
_MSG_LEN_AT = 56
_IOVEC = struct.Struct("8xQ")


def complete(call: TracerRecord, size: int) -> int:
    """Leaves all as if the call had written so many bytes, and gives its result."""
    if size > 0 and call.number in (syscalls.SYS_SENDFILE, syscalls.SYS_SPLICE, syscalls.SYS_SENDMMSG):
        with suppress(OSError, struct.error), open(f"/proc/{call.thread}/mem", "r+b", buffering=0) as memory:
            if call.number == syscalls.SYS_SENDMMSG:
                return _count_messages(call, memory.fileno(), size)
            _use_up_source(call, memory.fileno(), size)
    return size


def _use_up_source(call: TracerRecord, memory: int, size: int) -> None:
    source, address = call.arguments[1:3] if call.number == syscalls.SYS_SENDFILE else call.arguments[:2]
    if address:
        (offset,) = _OFFSET.unpack(os.pread(memory, _OFFSET.size, address))
        os.pwrite(memory, _OFFSET.pack(offset + size), address)
        return
    with open(linux.copy_descriptor(call.pid, syscalls.as_int(source)), "rb", buffering=0) as copy:
        if stat.S_ISREG(os.fstat(copy.fileno()).st_mode):
            copy.seek(size, os.SEEK_CUR)
        elif stat.S_ISSOCK(os.fstat(copy.fileno()).st_mode):
            with socket.socket(fileno=os.dup(copy.fileno())) as sock:
                sock.recv(size, socket.MSG_DONTWAIT)
        else:
            with open(os.devnull, "wb") as nowhere:
                os.splice(copy.fileno(), nowhere.fileno(), size, flags=os.SPLICE_F_NONBLOCK)


def _count_messages(call: TracerRecord, memory: int, size: int) -> int:
    count = 0
    while size > 0 and count < call.arguments[2] % 2**32:
        address = call.arguments[1] + count * _MMSGHDR.size
        vector, parts, _ = _MMSGHDR.unpack(os.pread(memory, _MMSGHDR.size, address))
        length = sum(each for (each,) in _IOVEC.iter_unpack(os.pread(memory, parts * _IOVEC.size, vector)))
        os.pwrite(memory, _LENGTH.pack(min(length, size)), address + _MSG_LEN_AT)
        count, size = count + 1, size - length
    return count
