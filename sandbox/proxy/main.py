"""The proxy process: serves one trial's sockets after another, until its channel closes."""

import asyncio
import gc
import logging
import resource
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress

from sandbox.config.scenario import Scenario
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Ended
from sandbox.providers.http import Responder
from sandbox.proxy import process
from sandbox.proxy.admission import Admission
from sandbox.proxy.ca import CertificateAuthority
from sandbox.proxy.channels import Backlog, EventChannel, QuestionChannel
from sandbox.proxy.credentials.keyring import Keyring
from sandbox.proxy.credentials.logins import tokens_of_stand_ins
from sandbox.proxy.dns import Names
from sandbox.proxy.link import OrderedSink, TrialNetwork
from sandbox.proxy.questions import EnforcerChannel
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
            backlog = Backlog()
            sink = EventChannel(events, backlog)
            enforcer = QuestionChannel(questions, backlog) if trial.case.scenario.enforce else None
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


def _trials(channel: socket.socket) -> Iterator[tuple[process.Serve, list[socket.socket]]]:
    while True:
        trial, fds = process.receive(channel)
        yield trial, [socket.socket(fileno=fd) for fd in fds]
