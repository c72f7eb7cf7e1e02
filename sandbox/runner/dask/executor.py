"""The executor for a Dask cluster, and its workers, as the coordinator sees them."""

import itertools
import logging
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from distributed import Client, Security

from sandbox.config.scenario import Scenario
from sandbox.container.docker import Engine
from sandbox.container.image_config import ImageConfig
from sandbox.errors import HostError, InputError
from sandbox.evidence import archives
from sandbox.evidence.event_log import LogWriter
from sandbox.evidence.events import GapEvent
from sandbox.runner.dask.remote import Remote
from sandbox.runner.dask.site import CHUNK_BYTES, DaskSite
from sandbox.runner.worker import AttemptResult, ReportCounts, TrialTask, Worker, WorkerSetup
from sandbox.verifier import layout
from sandbox.verifier.hash_chain import first_link

_TLS_SETTINGS = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, …__TLS__CLIENT__CERT and …__TLS__CLIENT__KEY"
_CONNECT_SECONDS = 15
_SETUPS_AT_ONCE = 8

_log = logging.getLogger(__name__)


class DaskExecutor:
    def __init__(self, address: str, jobs: int | None) -> None:
        self._address, self._jobs = address, jobs

    def check(self) -> None:
        """Requires mutual TLS, since whoever can submit to a cluster is root on its workers."""
        if not self._address.startswith("tls://"):
            raise InputError(
                f"--cluster {self._address}: a cluster must use mutual TLS. Write it like tls://HOST:8786"
            )
        self._security = Security(require_encryption=True)
        settings = self._security.get_tls_config_for_role("client")
        if not (settings["ca_file"] and settings["cert"]):
            raise InputError(f"--cluster needs a CA and a certificate. Set {_TLS_SETTINGS}")

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        self._engine = engine
        dask_log = logging.getLogger("distributed")  # Dask prints its own log, through a handler of its own.
        stack.callback(dask_log.setLevel, dask_log.level)
        dask_log.setLevel(logging.CRITICAL)
        try:
            self._client = stack.enter_context(
                Client(self._address, security=self._security, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, RuntimeError, ValueError) as error:
            raise HostError(
                f"the cluster at {self._address} can't be used ({error}). Check it, and {_TLS_SETTINGS}"
            ) from None
        return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mythos-sandbox-")))

    def workers(self, setup: WorkerSetup, trials: int, stack: ExitStack) -> Sequence[Worker]:
        """One for each thread of a Dask worker, spread over as many Dask workers as can be."""
        threads: dict[str, int] = self._client.nthreads()
        if not threads:
            raise HostError(
                f"the cluster at {self._address} has no worker. Start one, as root, with `dask worker`"
            )
        slots = sorted((slot, address) for address, count in threads.items() for slot in range(count))
        slots = slots[: min(trials, self._jobs or trials)]
        remotes = {
            address: stack.enter_context(closing(Remote(self._client, address)))
            for slot, address in slots
            if slot == 0
        }
        with ThreadPoolExecutor(_SETUPS_AT_ONCE) as pool:
            try:
                list(pool.map(partial(self._set_up_unless_silent, setup), remotes.values()))
            except KeyboardInterrupt:
                for remote in remotes.values():
                    remote.gone.set()  # Or the pool would wait for them. Each site closes with its lease.
                raise
        return [
            DaskWorker(remotes[address], slot, setup.run_folder, setup.plan_digest) for slot, address in slots
        ]

    def _set_up_unless_silent(self, setup: WorkerSetup, remote: Remote) -> None:
        """The other workers take the trials of one that is stopped."""
        try:
            self._set_up(setup, remote)
        except HostError:
            if not remote.fell_silent:
                raise

    def _set_up(self, setup: WorkerSetup, remote: Remote) -> None:
        """Opens the site, and sends it the images that it lacks and the workspaces."""
        _log.info("setting up the Dask worker %s", remote.address)
        remote.open(is_holdout=setup.is_holdout)
        for digest in setup.all_images():
            if not remote.ask(DaskSite.has_image, digest):
                _log.info("sending the image %s to %s", digest, remote.address)
                remote.ask(
                    DaskSite.load_image, remote.upload(self._engine.images.save(digest, CHUNK_BYTES)), digest
                )
        with tempfile.TemporaryFile(dir=setup.run_folder) as spool:
            with tarfile.open(fileobj=spool, mode="w") as archive:
                for folder in setup.staged_folders():
                    archive.add(folder, folder.name)
            spool.seek(0)
            remote.ask(DaskSite.begin, setup, remote.upload(iter(partial(spool.read, CHUNK_BYTES), b"")))


@dataclass(frozen=True)
class DaskWorker:
    """One slot at a site. Each attempt's evidence is fetched from there when the attempt has ended."""

    remote: Remote
    slot: int
    run_folder: Path
    plan_digest: str

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        return not self.remote.gone.is_set()

    def attempt(
        self, task: TrialTask, report: ReportCounts, interrupted: Callable[[], bool]
    ) -> AttemptResult:
        def meanwhile() -> None:
            self.remote.must_stop |= interrupted()
            if counts := self.remote.counts.get(task.trial):
                report(counts)

        try:
            result, counts = self.remote.ask(DaskSite.attempt, self.slot, task, meanwhile=meanwhile)
            report(counts)
            self._fetch(task.trial)
        except HostError as error:
            return self._lost(task.trial, str(error))
        except OSError as error:
            return AttemptResult.unwritten(error)
        return cast(AttemptResult, result)

    def _lost(self, trial: int, reason: str) -> AttemptResult:
        """Writes a log with only a gap, for an attempt whose evidence went with the Dask worker."""
        (self.run_folder / layout.trial(trial)).mkdir(parents=True)
        with closing(
            LogWriter(self.run_folder / layout.events(trial), first_link(self.plan_digest, trial), int)
        ) as log:
            log.emit(GapEvent("run", f"the attempt was aborted: {reason}", "worker_lost"))
        return AttemptResult(reason)

    def _fetch(self, trial: int) -> None:
        with tempfile.TemporaryFile(dir=self.run_folder) as spool:
            for offset in itertools.count(0, CHUNK_BYTES):
                if spool.write(self.remote.ask(DaskSite.evidence, trial, offset)) < CHUNK_BYTES:
                    break
            archives.unpack(spool, self.run_folder / layout.trial(trial))
