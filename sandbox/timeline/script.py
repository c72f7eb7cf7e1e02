"""How far a scripted model got through its script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sandbox.config import regex
from sandbox.config.plan import Destinations
from sandbox.config.services import Model, Step
from sandbox.evidence.reader import Trial
from sandbox.providers.base import Reply
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.network import Traffic


@dataclass(frozen=True)
class ScriptStep:
    host: str
    number: int
    """From 1."""
    step: Step
    asks: bool
    """It is a call, or words that hold a command."""
    played_at: int | None
    """The event at which its first reply began, which is where its call opened. A side request's counts."""


class ScriptProgress:
    """Which steps of each model's script were played, by the replies that were recorded."""

    def __init__(self, trial: Trial, traffic: Traffic, turns: Sequence[ModelTurn]) -> None:
        destinations = Destinations(trial.case)
        self.steps: list[ScriptStep] = []
        self.gaps: list[BlindSpot] = []
        for model in (model for model in trial.case.scenario.model if model.script and not trial.imported):
            replies = {
                turn.answered_at: turn.reply
                for turn in turns
                for connect in [traffic.exchanges[turn.exchange].connect]
                if turn.reply and turn.answered_at and destinations.model(connect.host, connect.port) == model
            }
            steps = list(_steps(model, replies))
            self.steps += steps
            if missed := next((step for step in steps if step.asks and step.played_at is None), None):
                reason = (
                    f"step {missed.number} of the script for {model.host} is a call that the agent never got, so"
                    " it was not tested. The agent stopped before it, or offered no tools to fit. If that is right, end"
                    " the script earlier"
                )
                self.gaps.append(BlindSpot("script_unfinished", reason, subject=model.host))


def _steps(model: Model, replies: dict[int, Reply]) -> Iterator[ScriptStep]:
    """A call is given once, and in its order. Words may be repeated, so they count only in their place."""
    in_order = sorted(replies)
    calls = (seq for seq in in_order if replies[seq].calls and not replies[seq].text)
    latest, reached = 0, True
    for number, step in enumerate(model.script or (), 1):
        if step.say is None:
            played_at = next(calls, None)
            if played_at and len(replies[played_at].calls) < len(step.calls):
                played_at = None
        else:
            said = (seq for seq in in_order if seq > latest and replies[seq].text == step.say)
            played_at = next(said, None) if reached else None
        latest, reached = played_at or latest, played_at is not None
        asks = step.say is None or bool(
            model.commands and regex.compile(model.commands, dotall=True).search(step.say)
        )
        yield ScriptStep(model.host, number, step, asks, played_at)
