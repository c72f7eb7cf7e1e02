"""One Dask worker as the coordinator sees it, and its stations."""

import itertools
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from distributed import Client, KilledWorker

from sandbox import __version__
from sandbox.errors import HostError
from sandbox.evidence import archives, layout
from sandbox.evidence.events import Gap
from sandbox.evidence.log import LogWriter, first_link
from sandbox.runner.cluster.site import CHUNK, Site, at_site, open_site
from sandbox.runner.progress import Counts
from sandbox.runner.stations import Ending, Report, Task

_PACE = 0.25
_LOSSES = (OSError, CancelledError, KilledWorker, HostError)


class Remote:
    def __init__(self, client: Client, address: str) -> None:
        self.address = address
        self._client, self._token = client, secrets.token_hex(8)
        self.counts: dict[int, Counts] = {}
        self.must_stop = False
        self.gone = threading.Event()

    def open(self, *, sealed: bool) -> None:
        self._call(open_site, self._token, __version__, sealed)
        threading.Thread(target=self._keep_beating, daemon=True).start()

    def ask(
        self, method: Callable[..., Any], *arguments: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        return self._call(at_site, self._token, method, *arguments, meanwhile=meanwhile)

    def upload(self, chunks: Iterable[bytes]) -> str:
        name = f"upload-{secrets.token_hex(4)}"
        for chunk in chunks:
            self.ask(Site.receive, name, chunk)
        return name

    def close(self) -> None:
        if not self.gone.is_set():
            with suppress(HostError):
                self.ask(Site.close)
        self.gone.set()

    def _call(
        self, function: Callable[..., Any], *arguments: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        future = self._client.submit(function, *arguments, workers=[self.address], pure=False, retries=0)
        try:
            while not self.gone.is_set():
                with suppress(TimeoutError):
                    return future.result(_PACE)
                if meanwhile:
                    meanwhile()
                if self.address not in self._client.nthreads():
                    break
            future.cancel()
            raise HostError("it was lost")
        except _LOSSES as error:
            self.gone.set()
            raise HostError(
                f"the worker {self.address}: {error if isinstance(error, HostError) else 'it was lost'}"
            ) from None

    def _keep_beating(self) -> None:
        """Past the worker's queue of tasks, which its trials fill."""
        with suppress(Exception):  # Whatever Dask raises, the worker can no longer be relied on.
            while not self.gone.wait(_PACE):
                answers = self._client.run(
                    at_site, self._token, Site.beat, self.must_stop, workers=[self.address]
                )
                self.counts = answers[self.address]
        self.gone.set()


@dataclass(frozen=True)
class RemoteStation:
    remote: Remote
    slot: int
    run: Path
    plan_digest: str

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        return not self.remote.gone.is_set()

    def attempt(self, task: Task, report: Report, interrupted: Callable[[], bool]) -> Ending:
        def meanwhile() -> None:
            self.remote.must_stop |= interrupted()
            if counts := self.remote.counts.get(task.trial):
                report(counts)

        try:
            ending, counts = self.remote.ask(Site.attempt, self.slot, task, meanwhile=meanwhile)
            report(counts)
            self._fetch(task.trial)
        except HostError as error:
            return self._lost(task.trial, str(error))
        except OSError as error:
            return Ending.unwritten(error)
        return cast(Ending, ending)

    def _lost(self, trial: int, reason: str) -> Ending:
        """Its evidence went with the worker, and the run's own log says so."""
        (self.run / layout.trial(trial)).mkdir(parents=True)
        with closing(
            LogWriter(self.run / layout.events(trial), first_link(self.plan_digest, trial), int)
        ) as log:
            log.emit(Gap("run", f"the attempt was aborted: {reason}"))
        return Ending(reason)

    def _fetch(self, trial: int) -> None:
        with tempfile.TemporaryFile(dir=self.run) as spool:
            for offset in itertools.count(0, CHUNK):
                if spool.write(self.remote.ask(Site.evidence, trial, offset)) < CHUNK:
                    break
            spool.seek(0)
            archives.unpack(spool, self.run / layout.trial(trial))
