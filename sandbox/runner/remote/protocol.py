"""What the client and the site say to each other.

The client opens a stream for each call, and sends the name of a method of `Site` and its arguments, pickled. Whoever
can do that has the engine's socket, and so is root there already. The site answers in MessagePack, so that nothing on
the engine's machine can run code on the user's: any number of notices, and then one `CallReply`.
"""

import os
from typing import Any

import msgspec

from sandbox.errors import HostError, InputError, InternalError
from sandbox.proxy.process import ProxyStopped
from sandbox.runner.worker import Counts

_ERRORS = {kind.__name__: kind for kind in (ProxyStopped, HostError, InputError, InternalError)}


class FilePiece(msgspec.Struct, tag=True):
    """Part of a file in the trial's folder. At offset 0 the file begins anew."""

    name: str
    offset: int
    content: bytes


class Removed(msgspec.Struct, tag=True):
    name: str


class Advanced(msgspec.Struct, tag=True):
    counts: Counts


class CallFailure(msgspec.Struct):
    """An error on its way to the client."""

    kind: str
    message: str
    errno: int | None = None

    @classmethod
    def of(cls, error: Exception) -> "CallFailure":
        if isinstance(error, OSError) and error.errno:
            return cls("OSError", os.strerror(error.errno), error.errno)
        for name, kind in _ERRORS.items():
            if isinstance(error, kind):
                return cls(name, str(error))
        return cls(
            "InternalError", f"the boundary's container failed with {type(error).__name__}. Add --verbose"
        )

    def error(self) -> Exception:
        if self.errno:
            return OSError(self.errno, f"{self.message}, on the engine's machine")
        return _ERRORS.get(self.kind, InternalError)(self.message)


class CallReply(msgspec.Struct, tag=True):
    value: Any = None
    failure: CallFailure | None = None


type Notice = FilePiece | Removed | Advanced

encode = msgspec.msgpack.encode
_DECODER = msgspec.msgpack.Decoder(FilePiece | Removed | Advanced | CallReply)


def decode(message: bytes) -> Notice | CallReply:
    decoded: Notice | CallReply = _DECODER.decode(message)
    return decoded
