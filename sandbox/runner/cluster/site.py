"""A run's place on one Dask worker. It stops its agents and closes when the coordinator falls silent."""

import shutil
import tarfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from sandbox import __version__
from sandbox.boundary.container.engine import Engine
from sandbox.boundary.container.scratch import memory_folder, scratch_folder
from sandbox.boundary.host import check_host
from sandbox.errors import HostError, InputError
from sandbox.evidence import layout
from sandbox.evidence.writing import new_run_id
from sandbox.runner.progress import Counts
from sandbox.runner.stations import Brief, Ending, Task
from sandbox.runner.workers import WorkerStation

CHUNK = 2**22
LEASE = 10.0
_SITES: dict[str, "Site"] = {}


class Site:
    def __init__(self, token: str, *, sealed: bool) -> None:
        check_host()
        self._token, self._stack = token, ExitStack()
        self._engine = Engine()
        self._scratch = self._stack.enter_context(
            scratch_folder(new_run_id(), self._engine.remove_containers_of)
        )
        self._folder = self._stack.enter_context(memory_folder()) if sealed else self._scratch
        self._stations: dict[int, WorkerStation] = {}
        self._counts: dict[int, Counts] = {}
        self._made: set[int] = set()
        self._heard, self._stopping = time.monotonic(), False
        self._closing = threading.Lock()
        threading.Thread(target=self._watch_lease, daemon=True).start()

    def beat(self, stop: bool) -> dict[int, Counts]:
        self._heard = time.monotonic()
        self._stopping |= stop
        return dict(self._counts)

    def lacks_image(self, digest: str) -> bool:
        try:
            self._engine.image(digest)
        except InputError:
            return True
        return False

    def receive(self, name: str, chunk: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(chunk)

    def load_image(self, name: str, digest: str) -> None:
        with (self._folder / name).open("rb") as file:
            self._engine.load_image(file)
        (self._folder / name).unlink()
        if self.lacks_image(digest):
            raise HostError(
                f"the image has another digest here than {digest}. Use one kind of image store throughout"
            )

    def begin(self, brief: Brief, workspaces: str) -> None:
        with tarfile.open(self._folder / workspaces) as archive:
            archive.extractall(
                self._folder, filter="fully_trusted"
            )  # Whoever can send this can run anything.
        assignments = [
            replace(each, workspace=each.workspace and self._folder / each.workspace.name)
            for each in brief.assignments
        ]
        self._brief = replace(brief, scratch=self._scratch, run=self._folder / "run", assignments=assignments)

    def attempt(self, slot: int, task: Task) -> tuple[Ending, Counts]:
        if task.trial in self._made:
            raise HostError("Dask gave out this trial a second time")
        self._made.add(task.trial)
        if slot not in self._stations:
            self._stations[slot] = self._stack.enter_context(closing(WorkerStation(self._brief)))
        if not self._stations[slot].becomes_ready(lambda: not self._stopping):
            return Ending("its worker process did not start"), Counts()
        self._counts[task.trial] = Counts()
        try:
            ending = self._stations[slot].attempt(
                task, lambda counts: self._counts.update({task.trial: counts}), lambda: self._stopping
            )
            with tarfile.open(self._folder / f"trial-{task.trial}", "w") as archive:
                if (evidence := self._brief.run / layout.trial(task.trial)).exists():
                    archive.add(evidence, ".")
                    shutil.rmtree(evidence)
            return ending, self._counts[task.trial]
        finally:
            del self._counts[task.trial]

    def evidence(self, trial: int, offset: int) -> bytes:
        """The archive goes once its end has been asked for."""
        with (path := self._folder / f"trial-{trial}").open("rb") as file:
            file.seek(offset)
            chunk = file.read(CHUNK)
        if len(chunk) < CHUNK:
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
            if time.monotonic() - self._heard > LEASE:
                self.close()


def open_site(token: str, version: str, sealed: bool) -> None:
    if version != __version__:
        raise HostError(f"it has mythos-sandbox {__version__}, and this machine {version}. Install the same")
    _SITES[token] = Site(token, sealed=sealed)


def at_site(token: str, method: Callable[..., Any], *arguments: object) -> Any:
    if token not in _SITES:
        raise HostError("it has restarted, or has not heard from this run for too long")
    return method(_SITES[token], *arguments)
