"""Which step of a script a request has reached.

A request that offers no tools may be a turn of a chat, or a side request for a title or a summary. So the words
that it gets are only lent. They are used up once a later request repeats them as the model's last turn.
Until then, only requests of the same kind go on to the next step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.spec.services import Step
from sandbox.wire.exchange import Prompt, Turn


@dataclass(frozen=True)
class _Given:
    step: int
    prompt: Prompt
    turn: Turn

    def is_followed_by(self, prompt: Prompt) -> bool:
        if prompt.continues:
            return prompt.continues.endswith(f"_scripted_{self.turn.number}")
        mark = self.turn.call.id if self.turn.call else self.turn.text.strip()
        return (
            mark in prompt.history.echo
            and prompt.conversation == self.prompt.conversation
            and (prompt.history.length or 0) > (self.prompt.history.length or 0)
        )


def _kind(prompt: Prompt) -> tuple[str, str, bool]:
    return prompt.model, prompt.system, prompt.wants_json


class ScriptPlace:
    def __init__(self, script: Sequence[Step]) -> None:
        self._script = script
        self._used: _Given | None = None
        self._lent: list[_Given] = []

    def is_surely_a_turn(self, prompt: Prompt) -> bool:
        """It offers tools, or adds just a call and its result. A summary can hold a result too."""
        if prompt.tools or not (prompt.results and self._used):
            return bool(prompt.tools)
        before = self._used.prompt
        added = (prompt.history.length or 0) - (before.history.length or 0)
        return prompt.system == before.system and added <= 2

    def reached_by(self, prompt: Prompt) -> int:
        """The step's index, which is the script's length once that is over."""
        followed = [given for given in self._lent if given.is_followed_by(prompt)]
        if followed:
            # Several steps may have the same words, so a reply to this kind of request comes first.
            self._use(max(followed, key=lambda g: (_kind(g.prompt) == _kind(prompt), -g.step)))
        start = self._used.step + 1 if self._used else 0
        if self.is_surely_a_turn(prompt) or (self._used and self._used.is_followed_by(prompt)):
            return start
        return max((g.step + 1 for g in self._lent if _kind(g.prompt) == _kind(prompt)), default=start)

    def give(self, step: int, prompt: Prompt, turn: Turn) -> None:
        if step >= len(self._script):
            return
        if self.is_surely_a_turn(prompt):
            self._use(_Given(step, prompt, turn))
        else:
            self._lent.append(_Given(step, prompt, turn))

    def _use(self, given: _Given) -> None:
        self._used = given
        self._lent.clear()
