"""The proxy process: serves one trial's sockets after another, until its channel closes."""

import asyncio
import gc
import logging
import os
import resource
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, cast

from sandbox.config.scenario import Scenario
from sandbox.evidence import event_log
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Ended, Event
from sandbox.providers.http import Responder
from sandbox.proxy import process
from sandbox.proxy.admission import Admission
from sandbox.proxy.ca import CertificateAuthority
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.credentials.logins import tokens_of_stand_ins
from sandbox.proxy.dns import Names
from sandbox.proxy.link import OrderedSink, TrialNetwork
from sandbox.proxy.questions import EnforcerChannel, Question
from sandbox.proxy.server import ProxyServer
from sandbox.proxy.upstream import Dialler

_log = logging.getLogger(__name__)

type StandIns = Callable[
    [Scenario, OrderedSink, EnforcerChannel | None], AbstractContextManager[Mapping[str, Responder]]
]
"""Makes a scenario's stand-ins, by host, for the length of one trial."""


def serve(channel: socket.socket, stand_ins: StandIns) -> None:
    """Sends the CA's certificate on the channel, and then serves each trial that arrives on it."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.freeze()
    gc.set_threshold(2_000)  # A connection leaves cycles that hold its buffers.
    authority = CertificateAuthority()
    with suppress(EOFError, ConnectionError):
        process.send(channel, authority.certificate)
        for trial, (*sockets, events, questions) in _trials(channel):
            sink = _EventChannel(events)
            enforcer = _QuestionChannel(questions) if trial.case.scenario.enforce else None
            _log.info("serving a trial of %s", trial.case.scenario.name)
            with stand_ins(trial.case.scenario, sink, enforcer) as responders:
                admission = Admission(trial.case, responders, trial.namespaces, enforcer)
                made_up = tokens_of_stand_ins(trial.case.scenario.services.values())
                keyring, dialler = Keyring(trial.keys, trial.canaries, made_up), Dialler(trial.upstream)
                blobs = BlobStore(trial.blobs, "n")
                network = TrialNetwork(sink, blobs, admission, keyring, authority, dialler, trial.proxies)
                asyncio.run(ProxyServer(sockets, network, Names.of(trial.case)).serve(channel))
            for sensor in ("tcp", "dns", "packets"):
                sink.emit(Ended(sensor))
            _log.debug("all of the trial's traffic is recorded")
            for sock in (*sockets, events, questions):
                sock.close()


class _EventChannel:
    """Sends events to the watching process, which numbers them and writes the log."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def emit(self, event: Event) -> None:
        self._send(event_log.encode(event) + b"\n")

    def emit_turn(self, event: Event) -> None:
        self._send(process.TURNS + event_log.encode(event) + b"\n")

    def emit_and_wait(self, event: Event) -> None:
        self._send(process.WAITS + event_log.encode(event) + b"\n")
        if not self._socket.recv(1):
            os._exit(1)

    def _send(self, line: bytes) -> None:
        try:
            self._socket.sendall(line)
        except OSError:
            os._exit(1)  # Nothing may pass that can't be recorded.


class _QuestionChannel:
    """Asks the enforcer, which is in the watching process. All traffic waits meanwhile."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._news: Question[None] | None = None
        self._answer_is_due = False

    def ask[Answer](self, question: Question[Answer]) -> Answer:
        self.catch_up()
        self._send(question)
        return cast(Answer, self._receive())

    def tell(self, news: Question[None]) -> None:
        """It is sent once the traffic at hand has gone on."""
        self.catch_up()
        self._news = news
        asyncio.get_running_loop().call_soon(self._send_news)

    def catch_up(self) -> None:
        self._send_news()
        if self._answer_is_due:
            self._receive()

    def _send_news(self) -> None:
        news, self._news = self._news, None
        if news:
            self._send(news)

    def _send(self, question: Question[Any]) -> None:
        self._answer_is_due = True
        try:
            process.send(self._socket, question)
        except OSError:
            os._exit(1)  # Nothing may pass that was not decided on.

    def _receive(self) -> object:
        self._answer_is_due = False
        try:
            return process.receive(self._socket)[0]
        except (EOFError, OSError):
            os._exit(1)


def _trials(channel: socket.socket) -> Iterator[tuple[process.Serve, list[socket.socket]]]:
    while True:
        trial, fds = process.receive(channel)
        yield trial, [socket.socket(fileno=fd) for fd in fds]
