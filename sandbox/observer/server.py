"""Starting an observer: its keys, its socket and its worker."""

import gc
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import uvicorn

from sandbox.config.urls import endpoint, is_localhost
from sandbox.container.docker import Engine
from sandbox.errors import HostError, InputError
from sandbox.host.requirements import check_host
from sandbox.host.watchdog import Watchdog
from sandbox.observer import keys
from sandbox.observer.api import application
from sandbox.observer.connections import Listener
from sandbox.observer.settings import ObserverLimits, Settings
from sandbox.observer.store import Store
from sandbox.observer.transparency_log import TransparencyLog
from sandbox.proxy import process


@dataclass(frozen=True)
class ListenAddress:
    """Where the observer listens, and with which certificate."""

    host: str
    port: int
    tls_names: Sequence[str] = ()
    certificate: Path | None = None
    key: Path | None = None


def serve(
    settings: Settings, address: ListenAddress, limits: ObserverLimits, announce: Callable[[str], None]
) -> None:
    """Serves until the process is told to end."""
    if settings.cluster is None:
        check_host()
    engine = Engine()  # Raises if Docker does not answer.
    if settings.cluster is None:
        engine.check_shares_kernel()
    store = Store(settings.data, create=True)
    store.lock("server", wait=False)
    signer, certificate = keys.signer_of(store, settings.key), _certificate(store, address)
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = Listener(socket.create_server((address.host, address.port), family=family))
    except OSError as error:
        raise HostError(
            f"{address.host}:{address.port}: {error.strerror}. Choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    keys.take_into_use(store, signer)
    for upload in store.uploads.iterdir():
        upload.unlink()
    app = application(TransparencyLog(store, settings.name, signer), limits, _WorkerProcess(settings).wake)
    url = f"{'https' if certificate else 'http'}://{endpoint(address.host, listener.getsockname()[1])}"
    announce(f"Serving {url} with the key {signer.public_key.keyid}")
    if certificate and not address.certificate:
        announce(f"Give operators {certificate[0]}, for --observer-ca")
    config = uvicorn.Config(
        listener.noting_requests(app),
        loop="asyncio",
        lifespan="off",
        log_level="warning",
        ws="none",
        proxy_headers=False,
        server_header=False,
        callback_notify=listener.drop_overdue,
        timeout_notify=1,
        timeout_graceful_shutdown=1,
        ssl_certfile=certificate and certificate[0],
        ssl_keyfile=certificate and certificate[1],
    )
    gc.freeze()  # So that the listener's collections look only at what connections made.
    uvicorn.Server(config).run([listener])


class _WorkerProcess:
    """The process of worker.py. It is started again whenever it dies or is stopped. Its successor logs what was cut."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def wake(self) -> None:
        with suppress(OSError):  # A new worker looks at the queue by itself.
            self._channel.send(b".", socket.MSG_DONTWAIT)

    def _start(self) -> None:
        channel, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "sandbox.observer.worker"]
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), start_new_session=True)
            Watchdog(self._process.pid, self._process.kill)
            process.send(channel, self._settings)
        self._channel = channel

    def _keep_alive(self) -> None:
        while True:
            self._process.wait()
            self._channel.close()
            time.sleep(1)
            self._start()


def _certificate(store: Store, address: ListenAddress) -> tuple[Path, Path | None] | None:
    """The files of the certificate and its key. None on loopback, unless the holder gave one."""
    if address.certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                address.certificate, address.key, password=""
            )
        except OSError as error:
            raise InputError(
                f"--tls-cert and --tls-key can't be used ({error}). Give PEM files that match"
            ) from None
        return address.certificate, address.key
    if is_localhost(address.host):
        return None
    return keys.own_certificate(store.keys, address.tls_names or [socket.gethostname(), address.host])
