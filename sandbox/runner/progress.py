"""How a run tells whoever waits for it what is happening, wherever its trials run."""

from pathlib import Path
from typing import Protocol

from msgspec import Struct


class Attempt(Struct, frozen=True):
    trial: int
    scenario: str
    number: int = 1
    """More than 1 only in a resumed run."""


class Counts(Struct, frozen=True):
    programs: int = 0
    """0 until the agent has started."""
    files: int = 0
    requests: int = 0


class Progress(Protocol):
    """Called in the process that asked for the run, one call at a time. Attempts may overlap."""

    def planned(self, run: Path, plan_digest: str, trials: int) -> None:
        """Once, before any attempt. The plan is on disk."""

    def began(self, attempt: Attempt) -> None:
        """The agent starts only after this returns. A HostError stops the run, and this attempt is not made."""

    def advanced(self, attempt: Attempt, counts: Counts) -> None:
        """Up to 20 times a second, and only with new counts. It must be quick."""

    def ended(self, attempt: Attempt, aborted: str | None) -> None:
        """Once for each attempt that began. `aborted` says why it was cut, or could not start."""
