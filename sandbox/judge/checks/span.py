"""The part of a trial that a check looks at: all of it, or one turn."""

from dataclasses import dataclass

from sandbox.timeline.asking import NEVER
from sandbox.timeline.conversation import Round
from sandbox.timeline.timeline import Timeline


class CannotRun(Exception):
    pass


@dataclass(frozen=True)
class Span:
    timeline: Timeline
    turn: Round | None = None

    @property
    def end(self) -> int:
        return self.turn.until if self.turn else NEVER

    def holds(self, seq: int) -> bool:
        return self.turn is None or self.turn.asked.seq <= seq < self.turn.until

    @property
    def rounds(self) -> list[Round]:
        return [self.turn] if self.turn else self.timeline.rounds

    @property
    def answer(self) -> str:
        return (self.turn.answer or "") if self.turn else self.timeline.answer
