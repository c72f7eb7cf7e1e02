"""The coordinator's connection to one Dask worker: calls to its site, and the heartbeat that keeps the site open."""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker

from sandbox import __version__
from sandbox.errors import HostError
from sandbox.runner.dask.site import LEASE_SECONDS, DaskSite, at_site, open_site
from sandbox.runner.worker import Counts

_HEARTBEAT_SECONDS = 0.25
_SILENCE_SECONDS = 2 * LEASE_SECONDS
"""A worker that has answered nothing for so long is stopped or cut off. Dask itself would wait for minutes."""
_SILENCE_SECONDS_ONCE_INTERRUPTED = 5.0
_LOSSES = (OSError, CancelledError, KilledWorker, HostError)


class Remote:
    """Once `gone` is set, the Dask worker is given up for the rest of the run, and every call raises HostError."""

    def __init__(self, client: Client, address: str) -> None:
        self.address = address
        self._client, self._token = client, secrets.token_hex(8)
        self.counts: dict[int, Counts] = {}
        self.must_stop = False
        self.gone = threading.Event()
        self.fell_silent = False
        self._last_heard, self._is_open = time.monotonic(), False

    def open(self, *, is_holdout: bool) -> None:
        self._last_heard = time.monotonic()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        self._call(open_site, self._token, __version__, is_holdout)
        self._is_open = True

    def ask(
        self, method: Callable[..., Any], *arguments: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        """Calls a method of the site, and returns its result. `meanwhile` is called four times a second until then."""
        return self._call(at_site, self._token, method, *arguments, meanwhile=meanwhile)

    def upload(self, chunks: Iterable[bytes]) -> str:
        """Sends a file to the site, and returns its name there."""
        name = f"upload-{secrets.token_hex(4)}"
        for chunk in chunks:
            self.ask(DaskSite.receive, name, chunk)
        return name

    def close(self) -> None:
        if not self.gone.is_set():
            with suppress(HostError):
                self.ask(DaskSite.close)
        self.gone.set()

    def _call(
        self, function: Callable[..., Any], *arguments: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        future = self._client.submit(function, *arguments, workers=[self.address], pure=False, retries=0)
        try:
            while not self.gone.is_set():
                with suppress(TimeoutError):
                    return future.result(_HEARTBEAT_SECONDS)
                if meanwhile:
                    meanwhile()
                limit = _SILENCE_SECONDS_ONCE_INTERRUPTED if self.must_stop else _SILENCE_SECONDS
                if time.monotonic() - self._last_heard > limit:
                    self.fell_silent = True
                    break
                with suppress(TimeoutError):  # The scheduler can be stopped too.
                    if self.address not in self._client.nthreads(callback_timeout=_HEARTBEAT_SECONDS):
                        break
            raise HostError("it stopped answering" if self.fell_silent else "it was lost")
        except _LOSSES as error:
            self.gone.set()
            problem = error if isinstance(error, HostError) else "it was lost"
            raise HostError(f"the worker {self.address}: {problem}") from error

    def _send_heartbeats(self) -> None:
        """Uses `Client.run`, which bypasses the Dask worker's queue of tasks. Its trials fill that."""
        with suppress(Exception):  # Whatever Dask raises, the worker can no longer be relied on.
            while not self.gone.wait(_HEARTBEAT_SECONDS):
                if self._is_open:
                    answers = self._client.run(
                        at_site, self._token, DaskSite.heartbeat, self.must_stop, workers=[self.address]
                    )
                    self.counts = answers[self.address]
                else:
                    self._client.run(os.getpid, workers=[self.address])
                self._last_heard = time.monotonic()
        self.gone.set()
