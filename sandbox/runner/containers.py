"""Docker's slow steps, off the trials' path: the next container starts, and the last one goes, meanwhile."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sandbox.boundary.container.container import Container
from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.spec.scenario import Scenario


def _shape(scenario: Scenario) -> object:
    """All that Docker is told of a scenario."""
    return scenario.agent.user, scenario.limits.memory, scenario.limits.processes


class Containers:
    def __init__(self, engine: Engine, image: ImageConfig, scratch: Path) -> None:
        self._engine, self._image = engine, image
        self._folders = (scratch / f"gate-{os.getpid()}-{number}" for number in itertools.count())
        self._threads = ThreadPoolExecutor(3)
        self._spare: tuple[object, Future[Container]] | None = None

    def prepare(self, scenario: Scenario) -> Future[Container]:
        if self._spare and self._spare[0] != _shape(scenario):
            self._discard_spare()
        if self._spare is None:
            starting = self._threads.submit(
                Container, self._engine, self._image, scenario, next(self._folders)
            )
            self._spare = _shape(scenario), starting
        return self._spare[1]

    @contextmanager
    def take(self, scenario: Scenario, likely_next: Scenario | None = None) -> Iterator[Container]:
        starting, self._spare = self.prepare(scenario), None
        if likely_next:
            self.prepare(likely_next)
        container = starting.result()
        try:
            yield container
        finally:
            container.gate.close()
            self._threads.submit(container.remove)

    def close(self) -> None:
        self._discard_spare()
        self._threads.shutdown()

    def _discard_spare(self) -> None:
        def discard(starting: Future[Container]) -> None:
            container = starting.result()
            container.gate.close()
            container.remove()

        if self._spare:
            self._threads.submit(discard, self._spare[1])
        self._spare = None
