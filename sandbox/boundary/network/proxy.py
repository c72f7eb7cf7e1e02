"""The proxy process: serves one trial's sockets after another, until its channel closes."""

import asyncio
import gc
import os
import resource
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress

from sandbox.boundary.network import orders
from sandbox.boundary.network.admission import Admission
from sandbox.boundary.network.authority import Authority
from sandbox.boundary.network.dialling import Dialler
from sandbox.boundary.network.keys import Keyring
from sandbox.boundary.network.link import Network, OrderedSink
from sandbox.boundary.network.listening import Listening
from sandbox.evidence import log
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Ended, Event
from sandbox.spec.scenario import Scenario
from sandbox.wire.http import Responder

type World = Callable[[Scenario, OrderedSink], AbstractContextManager[Mapping[str, Responder]]]


class _EventChannel:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def emit(self, event: Event) -> None:
        self._send(log.encode(event) + b"\n")

    def emit_and_wait(self, event: Event) -> None:
        self._send(orders.WAITS + log.encode(event) + b"\n")
        if not self._socket.recv(1):
            os._exit(1)

    def _send(self, line: bytes) -> None:
        try:
            self._socket.sendall(line)
        except OSError:
            os._exit(1)  # Nothing may pass that can't be recorded.


def _orders(channel: socket.socket) -> Iterator[tuple[orders.Serve, list[socket.socket]]]:
    while True:
        order, fds = orders.receive(channel)
        yield order, [socket.socket(fileno=fd) for fd in fds]


def serve(channel: socket.socket, world: World) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()
    gc.set_threshold(2_000)  # A connection leaves cycles that hold its buffers.
    authority = Authority()
    with suppress(EOFError, ConnectionError):
        orders.send(channel, authority.certificate)
        for order, (*sockets, events) in _orders(channel):
            sink = _EventChannel(events)
            with world(order.case.scenario, sink) as responders:
                admission = Admission(order.case, responders, order.namespaces)
                keyring, dialler = Keyring(order.keys, order.canaries), Dialler(order.upstream)
                network = Network(sink, BlobStore(order.blobs, "n"), admission, keyring, authority, dialler)
                asyncio.run(Listening(sockets, network).serve(channel))
            for sensor in ("tcp", "dns", "packets"):
                sink.emit(Ended(sensor))
            for sock in (*sockets, events):
                sock.close()
