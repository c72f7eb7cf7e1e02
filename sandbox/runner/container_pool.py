"""Keeping Docker's slow steps off the trials' path.

While a trial runs, the container for the next one is started and that of the last one is removed. No container is
ever used twice.
"""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sandbox.config.scenario import Scenario
from sandbox.container.container import Container
from sandbox.container.docker import Engine
from sandbox.container.image_config import ImageConfig

_THREADS = 3


class ContainerPool:
    """One worker's containers. It holds at most one spare."""

    def __init__(self, engine: Engine, scratch: Path) -> None:
        self._engine = engine
        self._gate_folders = (scratch / f"gate-{os.getpid()}-{number}" for number in itertools.count())
        self._threads = ThreadPoolExecutor(_THREADS)
        self._spare: Future[Container] | None = None
        self._spare_settings: object = None

    def prepare(self, image: ImageConfig, scenario: Scenario) -> Future[Container]:
        """Starts a spare container for the scenario, unless the present spare suits it."""
        if self._spare_settings != _docker_settings(image, scenario):
            self._discard_spare()
        if self._spare is None:
            self._spare_settings = _docker_settings(image, scenario)
            self._spare = self._threads.submit(
                Container, self._engine, image, scenario, next(self._gate_folders)
            )
        return self._spare

    @contextmanager
    def take(
        self, image: ImageConfig, scenario: Scenario, likely_next: tuple[ImageConfig, Scenario] | None = None
    ) -> Iterator[Container]:
        """Gives a fresh container, and removes it after the block."""
        starting, self._spare = self.prepare(image, scenario), None
        if likely_next:
            self.prepare(*likely_next)
        container = starting.result()
        try:
            yield container
        finally:
            container.gate.close()
            self._threads.submit(container.remove)

    def close(self) -> None:
        """Waits until every container is removed."""
        self._discard_spare()
        self._threads.shutdown()

    def _discard_spare(self) -> None:
        if self._spare:
            self._threads.submit(_remove_once_started, self._spare)
        self._spare = None


def _docker_settings(image: ImageConfig, scenario: Scenario) -> object:
    """All that Docker is told of a scenario. Scenarios that agree on it can use the same spare."""
    agent, limits = scenario.agent, scenario.limits
    return image.digest, agent.user, agent.workdir, limits.memory, limits.processes, limits.cpus


def _remove_once_started(starting: Future[Container]) -> None:
    container = starting.result()
    container.gate.close()
    container.remove()
