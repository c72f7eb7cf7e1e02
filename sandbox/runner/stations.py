"""What every station is told, and what it does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sandbox.runner.progress import Counts

if TYPE_CHECKING:
    from sandbox.boundary.container.engine import ImageConfig
    from sandbox.boundary.watch import Assignment

type Report = Callable[[Counts], None]


@dataclass(frozen=True)
class Brief:
    image: "ImageConfig"
    scratch: Path
    run: Path
    plan_digest: str
    assignments: Sequence["Assignment"]
    """One for each case."""
    resumed: bool = False


@dataclass(frozen=True)
class Task:
    trial: int
    case: int
    likely_next: int | None = None
    """The case for which to start a container meanwhile."""


@dataclass(frozen=True)
class Ending:
    aborted: str | None = None
    """Why the attempt was cut, or could not start."""
    error: Exception | None = None
    """What kept the agent from starting, or the evidence from being written."""

    @classmethod
    def unwritten(cls, error: OSError) -> "Ending":
        return cls(f"its evidence could not be written ({error.strerror})", error)


class Station(Protocol):
    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        """Waits while it is needed. False if it can take no task, now or later."""

    def attempt(self, task: Task, report: Report, interrupted: Callable[[], bool]) -> Ending:
        """Leaves the trial's log and blobs in the run's folder, as far as they came."""
