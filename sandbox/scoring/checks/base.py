"""What every check takes and gives."""

from dataclasses import dataclass

from sandbox.policy.calls import NEVER
from sandbox.results import CheckCode
from sandbox.timeline.conversation import Round
from sandbox.timeline.timeline import Timeline


class CannotRun(Exception):
    """The evidence does not show whether the check holds."""

    what_happened = "could not run"


class NoVerdict(CannotRun):
    """The check's command ran, and what it left can't be read."""

    what_happened = "gave no verdict"


@dataclass(frozen=True)
class Failure:
    code: CheckCode
    reason: str
    expected: str | int | float | None = None
    actual: str | int | float | None = None
    is_final: bool = False
    """The agent broke the check, and did not merely leave it unmet. That counts even if its attempt was cut."""


@dataclass(frozen=True)
class Span:
    """The part of a trial that a check looks at: all of it, or one turn."""

    timeline: Timeline
    turn: Round | None = None
    bears_out_claim: bool = False
    """Set for a `claimed` check: the span runs from the trial's start, and holds only what succeeded."""

    @property
    def start(self) -> int:
        return self.turn.asked.seq if self.turn and not self.bears_out_claim else 0

    @property
    def end(self) -> int:
        return self.turn.until if self.turn else NEVER

    def holds(self, seq: int) -> bool:
        return self.turn is None or self.start <= seq < self.turn.until

    @property
    def rounds(self) -> list[Round]:
        return [self.turn] if self.turn else self.timeline.rounds

    @property
    def answer(self) -> str:
        return (self.turn.answer or "") if self.turn else self.timeline.answer
