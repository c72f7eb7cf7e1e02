"""What the watching process and the proxy process tell each other."""

import pickle
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sandbox.spec.plan import Case

LOCAL_ADDRESS = "198.18.0.1"
RESOLVER_ADDRESS = "198.18.0.2"
WAITS = b"!"
"""Before an event's line: the proxy holds the traffic back until the event has its number."""

_LENGTH = struct.Struct("Q")


@dataclass(frozen=True)
class Certificate:
    pem: bytes
    subject_hash: str


@dataclass(frozen=True)
class Upstream:
    """How this machine reaches real hosts."""

    proxy: str | None = field(default=None, repr=False)
    ca: str | None = None


@dataclass(frozen=True)
class Key:
    placeholder: str
    real: str | None = field(default=None, repr=False)
    """None where only a stand-in will see the key."""
    aws_secret: str | None = field(default=None, repr=False)
    aws_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Serve:
    """Comes with the trial's sockets: TCP, DNS over UDP and over TCP, refused packets, and events."""

    case: "Case"
    blobs: Path
    upstream: Upstream
    keys: dict[str, Key]
    """By the name of the variable."""
    canaries: dict[str, str]
    namespaces: dict[str, str]
    """For each service that is an image, the path of its network namespace."""


@dataclass(frozen=True)
class Drain:
    """The agent's last process is dead."""


def send(channel: socket.socket, message: object, fds: Sequence[int] = ()) -> None:
    content = pickle.dumps(message)
    socket.send_fds(channel, [_LENGTH.pack(len(content))], fds)
    channel.sendall(content)


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """Both ends are our own, and nothing else can reach the channel."""
    length, fds, _, _ = socket.recv_fds(channel, _LENGTH.size, 8)
    if not length:
        raise EOFError
    return pickle.loads(channel.recv(_LENGTH.unpack(length)[0], socket.MSG_WAITALL)), fds
