"""What the layers of one connection share."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Event
from sandbox.proxy.admission import Admission, Route
from sandbox.proxy.ca import CertificateAuthority
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.upstream import Dialler


class OrderedSink(Sink, Protocol):
    def emit_and_wait(self, event: Event) -> None:
        """Returns once the event has its number, so that nothing that it causes can come before it."""


@dataclass(frozen=True)
class Network:
    """What all connections of one trial share."""

    sink: OrderedSink
    blobs: BlobStore
    admission: Admission
    keyring: Keyring
    authority: CertificateAuthority
    dialler: Dialler
    connections: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    exchanges: Iterator[int] = field(default_factory=lambda: itertools.count(1))


class Recording(Protocol):
    """A record that is still being written, and must be closed when its connection ends."""

    def close(self) -> None:
        """Writes down what it still holds."""


@dataclass
class Link:
    """One TCP connection of the agent's: where it leads, and what has been learnt about it so far."""

    network: Network
    number: int
    host: str
    port: int
    tls: bool = False
    server_name: str | None = None
    protocol: bytes | None = None
    """What TLS negotiated, or h2 where the agent speaks it in the clear."""
    raw: bool = True
    route: Route | None = None
    """Set by admission. While it is None, nothing can be dialled."""
    recordings: dict[Recording, None] = field(default_factory=dict)
    """Those still open, in order."""

    @property
    def tunnels(self) -> bool:
        """Whether an upstream proxy would be asked for a tunnel, and not sent the requests themselves."""
        return self.tls or self.raw or self.protocol == b"h2"
