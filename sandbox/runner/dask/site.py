"""A run's place on one Dask worker. It stops its agents and closes when the coordinator falls silent."""

import os
import shutil
import tarfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

from sandbox import __version__
from sandbox.container.docker import Engine
from sandbox.container.scratch import memory_folder, scratch_folder
from sandbox.errors import HostError
from sandbox.evidence.output_folders import PRIVATE_UMASK
from sandbox.evidence.writer import new_run_id
from sandbox.host.requirements import check_host
from sandbox.runner.subprocess_worker import SubprocessWorker
from sandbox.runner.worker import AttemptResult, Counts, TrialTask, WorkerSetup
from sandbox.verifier import layout

CHUNK_BYTES = 2**22
LEASE_SECONDS = 10.0
"""A site closes when it has had no heartbeat for so long."""
_SITES: dict[str, "DaskSite"] = {}


def open_site(token: str, version: str, is_holdout: bool) -> None:
    """Opens a site on this Dask worker. Later calls name it by its token."""
    if version != __version__:
        raise HostError(f"it has mythos-sandbox {__version__}, and this machine {version}. Install the same")
    os.umask(PRIVATE_UMASK)  # For the site's files, and those of the processes that it starts.
    _SITES[token] = DaskSite(token, is_holdout=is_holdout)


def at_site(token: str, method: Callable[..., Any], *arguments: object) -> Any:
    """Calls a method of the site that has this token."""
    if token not in _SITES:
        raise HostError("it has restarted, or has not heard from this run for too long")
    return method(_SITES[token], *arguments)


class DaskSite:
    """The images, workspaces and worker processes of one run. A holdout's files stay in memory."""

    def __init__(self, token: str, *, is_holdout: bool) -> None:
        check_host()
        self._token, self._stack = token, ExitStack()
        self._engine = Engine()
        self._engine.check_shares_kernel()
        self._scratch = self._stack.enter_context(
            scratch_folder(new_run_id(), self._engine.containers.remove_all_of)
        )
        self._folder = self._stack.enter_context(memory_folder()) if is_holdout else self._scratch
        self._workers: dict[int, SubprocessWorker] = {}
        self._counts: dict[int, Counts] = {}
        self._attempted: set[int] = set()
        self._last_heard, self._stopping = time.monotonic(), False
        self._closing = threading.Lock()
        threading.Thread(target=self._watch_lease, daemon=True).start()

    def heartbeat(self, stop: bool) -> dict[int, Counts]:
        """Renews the lease, and returns the counts of the trials that are running."""
        self._last_heard = time.monotonic()
        self._stopping |= stop
        return dict(self._counts)

    def has_image(self, digest: str) -> bool:
        return self._engine.images.has(digest)

    def receive(self, name: str, chunk: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(chunk)

    def load_image(self, name: str, digest: str) -> None:
        with (self._folder / name).open("rb") as file:
            self._engine.images.load(file)
        (self._folder / name).unlink()
        if not self.has_image(digest):
            raise HostError(
                f"the image has another digest here than {digest}. Use one kind of image store throughout"
            )

    def begin(self, setup: WorkerSetup, workspaces: str) -> None:
        """Unpacks the uploaded workspaces, and points the setup at this machine's folders."""
        with tarfile.open(self._folder / workspaces) as archive:
            # Whoever can send this archive can run anything here.
            archive.extractall(self._folder, filter="fully_trusted")
        self._setup = setup.moved_to(self._folder, self._scratch)

    def attempt(self, slot: int, task: TrialTask) -> tuple[AttemptResult, Counts]:
        """Makes the attempt in the slot's worker process, and packs its evidence for `evidence` to send."""
        if task.trial in self._attempted:
            raise HostError("Dask gave out this trial a second time")
        self._attempted.add(task.trial)
        if slot not in self._workers:
            worker = SubprocessWorker(self._setup, ends_if_parent_stops=True)
            self._workers[slot] = self._stack.enter_context(closing(worker))
        if not self._workers[slot].becomes_ready(lambda: not self._stopping):
            return AttemptResult("its worker process did not start"), Counts()
        self._counts[task.trial] = Counts()
        try:
            result = self._workers[slot].attempt(
                task, lambda counts: self._counts.update({task.trial: counts}), lambda: self._stopping
            )
            with tarfile.open(self._folder / f"trial-{task.trial}", "w") as archive:
                if (evidence := self._setup.run_folder / layout.trial(task.trial)).exists():
                    archive.add(evidence, ".")
                    shutil.rmtree(evidence)
            return result, self._counts[task.trial]
        finally:
            del self._counts[task.trial]

    def evidence(self, trial: int, offset: int) -> bytes:
        """One chunk of a trial's archive. The archive is deleted once its last chunk has been asked for."""
        with (path := self._folder / f"trial-{trial}").open("rb") as file:
            file.seek(offset)
            chunk = file.read(CHUNK_BYTES)
        if len(chunk) < CHUNK_BYTES:
            path.unlink()
        return chunk

    def close(self) -> None:
        self._stopping = True
        with self._closing:
            while self._counts:
                time.sleep(0.05)
            _SITES.pop(self._token, None)
            self._stack.close()

    def _watch_lease(self) -> None:
        while not self._stopping or self._token in _SITES:
            time.sleep(0.2)
            if time.monotonic() - self._last_heard > LEASE_SECONDS:
                self.close()
