"""What a worker is: what it is told, what it gives back, and how a run reports its progress.

InProcessWorker makes the trials, and SubprocessWorker holds one of those in another process. RemoteWorker holds a
SubprocessWorker in the boundary's container, and DaskWorker holds one on another machine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from sandbox.config.scenario import Scenario
    from sandbox.container.image_config import ImageConfig
    from sandbox.evidence.writer import RunWriter
    from sandbox.watcher.inputs import TrialInputs

type ReportCounts = Callable[[Counts], None]


class Worker(Protocol):
    """Makes one attempt at a time."""

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        """Waits until it can take a task, or is no longer needed. False if it can take none, now or later."""

    def attempt(
        self, task: "TrialTask", report: ReportCounts, interrupted: Callable[[], bool]
    ) -> "AttemptResult":
        """Makes the attempt, and leaves its log and blobs in the run's folder, as far as they came."""


@dataclass(frozen=True, kw_only=True)
class WorkerSetup:
    """What a worker is told once, for the whole run."""

    images: Sequence["ImageConfig"]
    """The agent's, one for each case."""
    scratch: Path
    run_folder: Path
    plan_digest: str
    inputs: Sequence["TrialInputs"]
    """One for each case."""
    is_resumed: bool
    is_holdout: bool

    def scenario(self, case: int) -> "Scenario":
        return self.inputs[case].case.scenario

    def all_images(self) -> list[str]:
        """The digests of the agent's images, and of those of services and `command` checks."""
        others = {name for each in self.inputs for name in each.case.scenario.other_images}
        return sorted(others.union(image.digest for image in self.images))

    def staged_folders(self) -> list[Path]:
        """The workspaces and the checks' files, which another machine needs too. No two have the same name."""
        return [folder for each in self.inputs for folder in (each.workspace, each.check_files) if folder]

    def moved_to(self, folder: Path, scratch: Path) -> "WorkerSetup":
        """For another machine, which has the staged folders in `folder`, and keeps the evidence there too."""
        inputs = [
            replace(
                each,
                workspace=each.workspace and folder / each.workspace.name,
                check_files=each.check_files and folder / each.check_files.name,
            )
            for each in self.inputs
        ]
        return replace(self, scratch=scratch, run_folder=folder / "run", inputs=inputs)


@dataclass(frozen=True)
class TrialTask:
    """What a worker is told for each trial."""

    trial: int
    case: int
    likely_next: int | None = None
    """The case for which to start a container meanwhile."""
    was_cut: bool = False
    """An earlier attempt at it was cut short."""


@dataclass(frozen=True)
class AttemptResult:
    """How an attempt ended. What the agent did is in its log."""

    aborted: str | None = None
    """Why the attempt was cut, or could not start."""
    error: Exception | None = None
    """What kept the agent from starting, or the evidence from being written."""

    @classmethod
    def unwritten(cls, error: OSError) -> "AttemptResult":
        return cls(f"its evidence could not be written ({error.strerror})", error)


class AttemptLabel(Struct, frozen=True):
    """An attempt, as progress names it."""

    trial: int
    scenario: str


class Counts(Struct, frozen=True):
    """How much an attempt has recorded so far."""

    programs: int = 0
    """0 until the agent has started."""
    files: int = 0
    requests: int = 0


class Progress(Protocol):
    """Is told what a run is doing, in the process that asked for it and one call at a time. Attempts may overlap."""

    def planned(self, writer: "RunWriter | None", trials: int, done: int = 0) -> None:
        """Called once, before any attempt. `done` of the trials were made before the run was resumed.

        The plan is on disk by now. There is no writer if the run is an observer's, and this process only follows it.
        """

    def began(self, attempt: AttemptLabel) -> None:
        """Called for each attempt. Its agent starts only after this returns."""

    def advanced(self, attempt: AttemptLabel, counts: Counts) -> None:
        """Called up to 20 times a second, and only with new counts. It must be quick."""

    def ended(self, attempt: AttemptLabel, aborted: str | None) -> None:
        """Called once for each attempt that began. `aborted` says why it was cut, or could not start."""


class NoProgress(Progress):
    """The progress of a run that nobody follows."""

    def planned(self, writer: "RunWriter | None", trials: int, done: int = 0) -> None:
        pass

    def began(self, attempt: AttemptLabel) -> None:
        pass

    def advanced(self, attempt: AttemptLabel, counts: Counts) -> None:
        pass

    def ended(self, attempt: AttemptLabel, aborted: str | None) -> None:
        pass
