"""Passing TCP connections from one container to the servers in another. No container has a network of its own.

A port is offered only while its server listens, so a client that waits for a server is refused until it is up.
"""

import logging
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter

from sandbox.container.gate import Gate
from sandbox.proxy import netns

_log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.2
_TICK_MS = 50
_MAX_LISTENERS = 128
_CLOSED_PORT = 1
"""Every loopback address is the client's own, so its own server would answer for one that does not listen."""
_MAX_CONNECTIONS = 256
_RULES = """
table ip mythos_relay
delete table ip mythos_relay
table ip mythos_relay {{
    chain relaying {{
        type nat hook output priority -110
        {}
    }}
}}
"""
_LOCALHOST = "127.0.0.1"
_ALSO_AT = {"::": "0.0.0.0", "::1": _LOCALHOST}

type _Place = tuple[str, int]


@dataclass(frozen=True)
class PortRoute:
    """The servers of one container, as they appear in another."""

    client: Gate
    server: Gate
    address: str | None = None
    """Where they appear. With None, they are at the client's own addresses, as if they ran there."""
    aliases: Mapping[int, int] = field(default_factory=dict)
    """Further ports, each with the one that it stands for."""
    listeners: dict[_Place, socket.socket] = field(default_factory=dict)


class PortRelay:
    def __init__(self, routes: Iterable[PortRoute], boundary_ports: Mapping[Gate, Set[int]]) -> None:
        """`boundary_ports` are those on which the boundary itself listens in a container."""
        self._routes, self._boundary_ports = list(routes), boundary_ports
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._ruled: set[Gate] = set()
        self.refresh()
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        for route in self._routes:
            for listener in route.listeners.values():
                listener.close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def servers_in(self, gate: Gate) -> set[int]:
        """The ports of the container's own servers."""
        with self._lock:
            return {port for _, port in self._servers_in(gate)}

    def refresh(self) -> None:
        """Offers the ports that listen by now, and withdraws the others."""
        with self._lock:
            found = {gate: self._servers_in(gate) for gate in {route.server for route in self._routes}}
            changed = {route.client for route in self._routes if _update(route, found[route.server])}
            for client in changed | {route.client for route in self._routes} - self._ruled:
                self._ruled.add(client)
                named = (route for route in self._routes if route.client is client and route.address)
                if lines := [line for route in named for line in _rules(route)]:
                    _inside(client, netns.add_rules, _RULES.format("\n".join(lines)))

    def _servers_in(self, gate: Gate) -> set[_Place]:
        ours = {s.getsockname()[1] for r in self._routes if r.client is gate for s in r.listeners.values()}
        ours |= self._boundary_ports.get(gate, set())
        return {(address, port) for address, port in netns.listeners(gate.pid) if port not in ours}

    def _serve(self) -> None:
        due = 0.0
        while not self._closed.is_set():
            try:
                if time.monotonic() >= due:
                    due = time.monotonic() + _LOOK_SECONDS
                    self.refresh()
                self._accept()
            except OSError:  # A container has ended, which its own gate reports.
                _log.debug("the relay could not serve a container", exc_info=True)
                self._closed.wait(_TICK_MS / 1000)

    def _accept(self) -> None:
        poller = select.poll()
        with self._lock:
            offered = {s.fileno(): (r, port, s) for r in self._routes for (_, port), s in r.listeners.items()}
        for fd in offered if len(self._connections) < _MAX_CONNECTIONS else ():
            poller.register(fd, select.POLLIN)
        for fd, _ in poller.poll(_TICK_MS):
            route, port, listener = offered[fd]
            self._connections.add(client := listener.accept()[0])
            threading.Thread(target=self._pass_on, args=(client, route.server, port), daemon=True).start()

    def _pass_on(self, client: socket.socket, server: Gate, port: int) -> None:
        with (
            suppress(OSError),
            client,
            netns.connect_inside(server.network_namespace, port, client.getsockname()[0]) as dialled,
        ):
            for end in (client, dialled):
                end.settimeout(None)
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (back := threading.Thread(target=_pump, args=(dialled, client), daemon=True)).start()
            _pump(client, dialled)
            back.join()
        self._connections.discard(client)


def _update(route: PortRoute, servers: Set[_Place]) -> bool:
    """Whether anything changed."""
    if route.address:
        wanted = {(_LOCALHOST, port) for _, port in servers}
    else:
        wanted = {*servers, *((_ALSO_AT[host], port) for host, port in servers if host in _ALSO_AT)}
    before = set(route.listeners)
    for place in before - wanted:
        route.listeners.pop(place).close()
    for place in sorted(wanted - before, key=itemgetter(1, 0))[: _MAX_LISTENERS - len(route.listeners)]:
        with suppress(OSError):  # The client has a server of its own there.
            route.listeners[place] = _inside(
                route.client, _listen, (_LOCALHOST, 0) if route.address else place
            )
    return before != route.listeners.keys()


def _listen(place: _Place) -> socket.socket:
    listener = socket.create_server(place, family=socket.AF_INET6 if ":" in place[0] else socket.AF_INET)
    listener.setblocking(False)
    return listener


def _rules(route: PortRoute) -> Iterator[str]:
    """A listener at the address itself would keep the client's own server from that port."""
    for dialled, port in ({port: port for _, port in route.listeners} | dict(route.aliases)).items():
        if listener := route.listeners.get((_LOCALHOST, port)):
            yield f"ip daddr {route.address} tcp dport {dialled} redirect to :{listener.getsockname()[1]}"
    yield f"ip daddr {route.address} meta l4proto tcp redirect to :{_CLOSED_PORT}"


def _inside[A, T](gate: Gate, call: Callable[[A], T], argument: A) -> T:
    """A thread joins the container's network namespace, and ends there."""
    with ThreadPoolExecutor(1, initializer=netns.join, initargs=(gate.network_namespace,)) as thread:
        return thread.submit(call, argument).result()


def _pump(source: socket.socket, target: socket.socket) -> None:
    try:
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
