"""The executor for an engine that this process can't watch itself. Its workers are in the boundary's container."""

import pickle
import tarfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from sandbox.container.docker import Engine
from sandbox.host.temporary import temporary_folder
from sandbox.runner.remote import authorities, mirror
from sandbox.runner.remote.client import Client, SiteLost
from sandbox.runner.remote.image import boundary_image
from sandbox.runner.remote.protocol import Advanced, Notice
from sandbox.runner.worker import AttemptResult, Counts, ReportCounts, TrialTask, Worker, WorkerSetup
from sandbox.verifier import layout


class RemoteExecutor:
    def __init__(self, jobs: int | None, tell: Callable[[str], None]) -> None:
        self._jobs, self._tell = jobs, tell

    def open(self, run_id: str, engine: Engine, stack: ExitStack) -> Path:
        self._client = Client(engine, boundary_image(engine, self._tell), run_id, stack)
        return stack.enter_context(temporary_folder())

    def workers(self, setup: WorkerSetup, trials: int, stack: ExitStack) -> Sequence[Worker]:
        self._client.ask("begin", upload=partial(_write_inputs, setup))
        slots = range(max(min(self._jobs or self._client.cores, trials), 1))
        return [RemoteWorker(self._client, slot, setup.run_folder) for slot in slots]


def _write_inputs(setup: WorkerSetup, file: IO[bytes]) -> None:
    """What `Site.begin` reads. The real keys are in the setup, and so reach no disk and no container's settings."""
    pickle.dump(setup, file)
    pickle.dump(authorities.trusted_here(), file)
    with tarfile.open(fileobj=file, mode="w|") as archive:
        for folder in setup.staged_folders():
            archive.add(folder, folder.name, filter=_owned_by_root)


def _owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


@dataclass(frozen=True)
class RemoteWorker:
    """One worker process at the site."""

    client: Client
    slot: int
    run_folder: Path

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        try:
            reply = self.client.call(
                "becomes_ready", self.slot, notice=lambda _: None, must_stop=lambda: not is_needed()
            )
        except SiteLost:
            return False
        return bool(reply.value)

    def attempt(
        self, task: TrialTask, report: ReportCounts, interrupted: Callable[[], bool]
    ) -> AttemptResult:
        reported: list[Counts] = []

        def notice(message: Notice) -> None:
            if not isinstance(message, Advanced):
                mirror.apply(message, self.run_folder / layout.trial(task.trial))
            elif reported != [message.counts]:
                reported[:] = [message.counts]
                report(message.counts)

        try:
            (self.run_folder / layout.blobs(task.trial)).mkdir(parents=True)
            (self.run_folder / layout.events(task.trial)).touch()  # A resumed run must know of the attempt.
            reply = self.client.call("attempt", self.slot, task, notice=notice, must_stop=interrupted)
        except SiteLost as error:
            return AttemptResult(str(error))
        except OSError as error:
            return AttemptResult.unwritten(error)
        if reply.failure is None:
            return AttemptResult(reply.value)
        return AttemptResult(reply.value or reply.failure.message, reply.failure.error())
