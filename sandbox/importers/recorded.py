"""What every format is read into: the events of one trial, and gaps for what the record leaves unknown."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from sandbox.evidence.events import Blob, Event, GapEvent
from sandbox.importers.documents import Document

MAX_EVENTS = 1_000_000
"""Nearly each can have a file, and the manifest that lists those must stay readable."""

type ImportGapCode = Literal[
    "no_reply",
    "agent_stopped",
    "result_without_call",
    "unknown_part",
    "calls_misplaced",
    "text_commands_unread",
    "line_unread",
    "part_missing",
    "har_other_scheme",
    "har_tunnel",
    "har_other_host",
    "har_lacks_request",
    "har_lacks_reply",
    "har_secret_replaced",
]
type Store = Callable[[bytes], Blob]
type Timed = tuple[float, Event]
"""An event, after its time in seconds since the trial began."""


@dataclass(frozen=True)
class Recorded:
    """One trial."""

    events: Callable[[Store], Iterable[Timed]]
    least_events: int
    scenario: str | None = None
    """Where the record names none, the file does."""
    models: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    """For the user who imports it."""
    text_commands: int = 0
    """How many `--commands` found."""
    argument_values: int = 0
    """The JSON values in its calls' arguments, which are held in memory until the run is sealed."""
    has_unread: bool = False
    """It holds something of an unknown shape, as a record in another format would."""


@dataclass(frozen=True)
class Found:
    """A trial, and where it begins."""

    document: Document
    recorded: Recorded


def gap(code: ImportGapCode, reason: str) -> GapEvent:
    return GapEvent("import", reason, code)


NO_REPLY = gap("no_reply", "the record holds no message from the assistant")
