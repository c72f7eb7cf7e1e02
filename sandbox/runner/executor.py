"""Executors, which provide a run's workers. The one for this machine is here; the others are in remote/ and dask/."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from sandbox.config.scenario import Scenario
from sandbox.container.docker import Engine
from sandbox.container.image_config import ImageConfig
from sandbox.container.scratch import scratch_folder
from sandbox.errors import extra
from sandbox.host.requirements import can_watch
from sandbox.proxy.process import ProxyProcess
from sandbox.runner.container_pool import ContainerPool
from sandbox.runner.options import RunOptions
from sandbox.runner.subprocess_worker import SubprocessWorker
from sandbox.runner.worker import Worker, WorkerSetup


class Executor(Protocol):
    """Serves one run, which calls these methods once each and in order. `stack` gets all that must be closed."""

    def check(self) -> None:
        """Raises HostError or InputError if no trial could take place."""

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        """Begins what is slow, such as the container for the `first` scenario. Returns a private scratch folder."""

    def workers(self, setup: WorkerSetup, trials: int, stack: ExitStack) -> Sequence[Worker]:
        """The workers for so many trials."""


def executor_for(proxy: ProxyProcess | None, options: RunOptions, tell: Callable[[str], None]) -> Executor:
    """There is a `proxy` if this process may be able to watch containers."""
    if options.cluster is None:
        return EngineExecutor(proxy, options.jobs, tell)
    with extra("cluster", "--cluster"):
        from sandbox.runner.dask.executor import DaskExecutor
    return DaskExecutor(options.cluster, options.jobs)


def watches_directly(engine: Engine) -> bool:
    """Whether trials are made by this process, and not in the boundary's image. Both ways have the same sensors."""
    return can_watch() and engine.shares_kernel


class EngineExecutor:
    """Makes trials on the user's engine, in the way that this process can."""

    def __init__(self, proxy: ProxyProcess | None, jobs: int | None, tell: Callable[[str], None]) -> None:
        self._proxy, self._jobs, self._tell = proxy, jobs, tell

    def check(self) -> None:
        """Any machine will do that reaches an engine."""

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        if self._proxy and watches_directly(engine):
            here = LocalExecutor(self._proxy, self._jobs)
            self._workers = here.workers
            return here.open(run_id, engine, image, first, stack)
        from sandbox.runner.remote.executor import RemoteExecutor

        there = RemoteExecutor(self._jobs, self._tell)
        self._workers = there.workers
        return there.open(run_id, engine, stack)

    def workers(self, setup: WorkerSetup, trials: int, stack: ExitStack) -> Sequence[Worker]:
        return self._workers(setup, trials, stack)


class LocalExecutor:
    """Makes trials on this machine: one worker is this process, and each further one is a process of its own."""

    def __init__(self, proxy: ProxyProcess, jobs: int | None) -> None:
        self._proxy = proxy
        self._jobs = jobs or len(os.sched_getaffinity(0))

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        scratch = stack.enter_context(scratch_folder(run_id, engine.containers.remove_all_of))
        self._containers = stack.enter_context(closing(ContainerPool(engine, scratch)))
        self._containers.prepare(image, first)
        return scratch

    def workers(self, setup: WorkerSetup, trials: int, stack: ExitStack) -> Sequence[Worker]:
        from sandbox.runner.in_process import InProcessWorker  # The sensors load while the container starts.

        others = [
            stack.enter_context(closing(SubprocessWorker(setup))) for _ in range(min(self._jobs, trials) - 1)
        ]
        return [InProcessWorker(setup, self._containers, self._proxy), *others]
