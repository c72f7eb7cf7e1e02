"""Where a run's trials take place."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.boundary.container.scratch import scratch_folder
from sandbox.boundary.host import check_host
from sandbox.boundary.network.process import ProxyProcess
from sandbox.errors import extra
from sandbox.runner.containers import Containers
from sandbox.runner.stations import Brief, Station
from sandbox.runner.workers import WorkerStation
from sandbox.spec.scenario import Scenario


class Venue(Protocol):
    """For one run. `stack` gets all that must be closed after it."""

    def check(self) -> None:
        """Raises HostError if no trial could take place."""

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        """Returns a private folder."""

    def stations(self, brief: Brief, trials: int, stack: ExitStack, *, sealed: bool) -> Sequence[Station]: ...


class ThisMachine:
    def __init__(self, proxy: ProxyProcess, jobs: int | None) -> None:
        self._proxy = proxy
        self._jobs = jobs or len(os.sched_getaffinity(0))

    def check(self) -> None:
        check_host()

    def open(
        self, run_id: str, engine: Engine, image: ImageConfig, first: Scenario, stack: ExitStack
    ) -> Path:
        scratch = stack.enter_context(scratch_folder(run_id, engine.remove_containers_of))
        self._containers = stack.enter_context(closing(Containers(engine, image, scratch)))
        self._containers.prepare(first)
        return scratch

    def stations(self, brief: Brief, trials: int, stack: ExitStack, *, sealed: bool) -> Sequence[Station]:
        from sandbox.runner.trials import LocalStation

        workers = [WorkerStation(brief) for _ in range(min(self._jobs, trials) - 1)]
        for worker in workers:
            stack.callback(worker.close)
        return [LocalStation(brief, self._containers, self._proxy), *workers]


def venue_for(proxy: ProxyProcess, jobs: int | None, cluster: str | None) -> Venue:
    if cluster is None:
        return ThisMachine(proxy, jobs)
    with extra("cluster", "--cluster"):
        from sandbox.runner.cluster.venue import Cluster
    return Cluster(cluster, jobs)
