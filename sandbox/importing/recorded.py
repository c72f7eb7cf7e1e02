"""What every format is read into."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sandbox.evidence.events import Blob, Event, Gap

type Store = Callable[[bytes], Blob]
type Timed = tuple[float, Event]
"""An event, after its time in seconds since the trial began."""


@dataclass(frozen=True)
class Recorded:
    """One trial."""

    events: Callable[[Store], Iterable[Timed]]
    scenario: str | None = None
    """Where the record names none, the file does."""
    models: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """For the user who imports it."""


def gap(reason: str) -> Gap:
    return Gap("import", reason)
