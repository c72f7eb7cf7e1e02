"""How a run tells whoever waits for it what is happening, wherever its trials run."""

from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from sandbox.evidence.writing import RunWriter


class Attempt(Struct, frozen=True):
    trial: int
    scenario: str


class Counts(Struct, frozen=True):
    programs: int = 0
    """0 until the agent has started."""
    files: int = 0
    requests: int = 0


class Progress(Protocol):
    """Called in the process that asked for the run, one call at a time. Attempts may overlap."""

    def planned(self, writer: "RunWriter | None", trials: int, done: int = 0) -> None:
        """Once, before any attempt. The plan is on disk, if the run is this process's. `done` were made earlier."""

    def began(self, attempt: Attempt) -> None:
        """The agent starts only after this returns."""

    def advanced(self, attempt: Attempt, counts: Counts) -> None:
        """Up to 20 times a second, and only with new counts. It must be quick."""

    def ended(self, attempt: Attempt, aborted: str | None) -> None:
        """Once for each attempt that began. `aborted` says why it was cut, or could not start."""
