"""Docker's slow steps, off the trials' path: the next container starts, and the last one goes, meanwhile."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from sandbox.boundary.container.container import Container
from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.spec.scenario import Scenario


class Containers:
    def __init__(
        self, engine: Engine, image: ImageConfig, scenarios: Sequence[Scenario], scratch: Path
    ) -> None:
        """Has one container for each of `scenarios`, in order, and starts the first at once."""
        self._threads = ThreadPoolExecutor(3)
        self._starts = (
            self._threads.submit(Container, engine, image, scenario, scratch / f"gate-{index}")
            for index, scenario in enumerate(scenarios)
        )
        self._next: Future[Container] | None = next(self._starts, None)

    @contextmanager
    def take(self) -> Iterator[Container]:
        assert self._next
        starting, self._next = self._next, next(self._starts, None)
        container = starting.result()
        try:
            yield container
        finally:
            container.gate.close()
            self._threads.submit(container.remove)

    def close(self) -> None:
        if self._next and not self._next.exception():
            self._next.result().gate.close()
            self._next.result().remove()
        self._threads.shutdown()
