"""What the layers of one connection share."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from sandbox.config.urls import is_address
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Connect, Event, Lookup
from sandbox.proxy.admission import Admission, Route
from sandbox.proxy.ca import CertificateAuthority
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.dns import Names
from sandbox.proxy.upstream import Dialler


class OrderedSink(Sink, Protocol):
    def emit_turn(self, event: Event) -> None:
        """For an event that may open or close tool calls. A later wait must come before anything that it causes."""

    def emit_and_wait(self, event: Event) -> None:
        """Returns once the event has its number, so that nothing that it causes can come before it."""

    def postpone(self, work: Callable[[], None], within_seconds: float) -> None:
        """Lets the traffic at hand go on first. The work is done before any later event or question."""


@dataclass(frozen=True)
class TrialNetwork:
    """What all connections of one trial share."""

    sink: OrderedSink
    blobs: BlobStore
    admission: Admission
    keyring: Keyring
    authority: CertificateAuthority
    dialler: Dialler
    proxies: tuple[tuple[str, int], ...] = ()
    """The hosts and ports that the agent's variables name as proxies."""
    unread_postgres: set[tuple[str, int]] = field(default_factory=set)
    """The hosts and ports at which a login has failed because its TLS was decrypted."""
    connections: Iterator[int] = field(default_factory=lambda: itertools.count(1))
    exchanges: Iterator[int] = field(default_factory=lambda: itertools.count(1))


class Recording(Protocol):
    """A record that is still being written, and must be closed when its connection ends."""

    def close(self) -> None:
        """Writes down what it still holds."""


@dataclass(eq=False)
class Link:
    """One TCP connection of the agent's: where it leads, and what has been learnt about it so far.

    On a connection to a proxy, each destination that the agent asks for has a link of its own.
    """

    network: TrialNetwork
    names: Names
    process: int | None
    host: str
    port: int
    tls: bool = False
    server_name: str | None = None
    protocol: bytes | None = None
    """What TLS negotiated, or h2 where the agent speaks it in the clear."""
    raw: bool = True
    """False once the connection is known to carry HTTP."""
    route: Route | None = None
    """Set by admission. While it is None, nothing can be dialled."""
    recordings: dict[Recording, None] = field(default_factory=dict)
    """Those still open on the agent's socket, in order."""
    via: int | None = None
    """The number of the link to the proxy that was asked for this one."""
    destinations: dict[tuple[str, int, bytes], "Link"] = field(default_factory=dict)
    """On a link to a proxy, those for its plain requests, by host, port and scheme."""
    number: int = field(init=False)

    def __post_init__(self) -> None:
        self.number = next(self.network.connections)
        self.network.sink.emit(Connect(self.number, self.process, self.host, self.port, self.via))

    def toward(self, host: str, port: int, *, tls: bool = False) -> "Link":
        """A link to a destination that the agent asks this host for, as its proxy."""
        if is_address(host):
            host = self.names.host_at(host)
        else:
            self.network.sink.emit(Lookup(self.process, host, "A"))
        return Link(
            self.network,
            self.names,
            self.process,
            host,
            port,
            tls,
            recordings=self.recordings,
            via=self.number,
        )

    @property
    def may_be_proxy(self) -> bool:
        """Whether the agent may be using this host as a proxy. Not inside a tunnel, nor if the SNI names another."""
        return self.via is None and self.server_name in (None, self.host)

    @property
    def is_named_proxy(self) -> bool:
        return self.via is None and (self.host, self.port) in self.network.proxies

    @property
    def tunnels(self) -> bool:
        """Whether an upstream proxy would be asked for a tunnel, and not sent the requests themselves."""
        return self.tls or self.raw or self.protocol == b"h2"
