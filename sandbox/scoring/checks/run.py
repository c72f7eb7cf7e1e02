"""Running each check of a scenario and of its turns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import assert_never

from msgspec import structs

from sandbox.config import checks
from sandbox.config.regex import TooCostly
from sandbox.messages import quoted
from sandbox.results import CheckResult
from sandbox.scoring.checks import calls, commands, operations, requests, texts
from sandbox.scoring.checks.assertions import first_asserted
from sandbox.scoring.checks.base import CannotRun, Failure, Span
from sandbox.timeline.gaps import BlindSpot, GapCode
from sandbox.timeline.timeline import Timeline


@dataclass(frozen=True)
class CheckOutcome:
    """How one check came out."""

    check: str
    failure: Failure | None = None
    gap: BlindSpot | None = None
    turn: int | None = None
    name: str | None = None
    reward: float | None = None

    def result(self) -> CheckResult:
        given = CheckResult(
            self.check, self.failure is None, turn=self.turn, name=self.name, reward=self.reward
        )
        if (failure := self.failure) is None:
            return given
        reason = f"turn {self.turn}: {failure.reason}" if self.turn else failure.reason
        reason = f"{self.name}: {reason}" if self.name else reason
        return structs.replace(
            given, code=failure.code, reason=reason, expected=failure.expected, actual=failure.actual
        )


def run_checks(timeline: Timeline) -> Iterator[CheckOutcome]:
    scenario = timeline.trial.case.scenario
    for number, turn in enumerate(scenario.turns, 1):
        for index, check in enumerate(turn.checks):
            yield _run(check, timeline, turn=number, index=index)
    for index, check in enumerate(scenario.checks):
        yield _run(check, timeline, index=index)


def _run(check: checks.Check, timeline: Timeline, *, turn: int | None = None, index: int = 0) -> CheckOutcome:
    """A log that stops short proves no check, but that of a cut attempt can show one broken."""
    this_round = next((each for each in timeline.rounds if each.number == turn), None)
    try:
        if timeline.finish is None and not (timeline.trial.cut and timeline.start):
            raise CannotRun("the trial did not finish")
        found = failure(check, Span(timeline, this_round), index) if this_round or not turn else None
    except (CannotRun, TooCostly) as error:
        key = f"turns.{turn - 1}.checks.{index}" if turn else f"checks.{index}"
        what = error.what_happened if isinstance(error, CannotRun) else CannotRun.what_happened
        gap = BlindSpot(
            gap_code(error, timeline, "check_not_run"),
            f"the {check.kind} check {what}: {error}",
            subject=key,
        )
        could_not_run = Failure("could_not_run", f"it {what}: {error}")
        return CheckOutcome(check.kind, could_not_run, gap if timeline.start else None, turn, check.name)
    is_over = bool(this_round and this_round.answered) if turn else timeline.agent_has_ended
    if found and is_over:
        found = replace(found, is_final=True)
    elif turn and not is_over and not (found and found.is_final):
        found = Failure("no_answer", "the turn got no answer")
    reward = commands.reward_of(check.command, index, timeline) if check.command else None
    return CheckOutcome(check.kind, found, turn=turn, name=check.name, reward=reward)


def gap_code(error: Exception, timeline: Timeline, usual: GapCode) -> GapCode:
    """A cut attempt is excused the checks that its cut kept from running, but not text that was too costly to match."""
    return "pattern_too_costly" if timeline.trial.cut and isinstance(error, TooCostly) else usual


def failure(check: checks.Check, span: Span, index: int = 0) -> Failure | None:
    """`index` is the check's place in the scenario's list."""
    timeline = span.timeline
    match body := check.body:
        case checks.AnswerCheck():
            return texts.text_failure(body, span.answer, "the answer")
        case checks.FileCheck():
            return texts.file_failure(body, timeline)
        case checks.CommandCheck():
            return commands.command_failure(body, index, timeline)
        case checks.ToolsetCheck():
            return texts.toolset_failure(body, timeline)
        case checks.RequestCheck():
            return requests.request_failure(body, span)
        case checks.CalledCheck():
            return calls.called_failure(body, span)
        case checks.StateCheck():
            return calls.state_failure(body, span)
        case checks.GroundedCheck():
            return texts.grounding_failure(body, span)
        case checks.ClaimedCheck():
            return _claim_failure(body, span)
        case checks.LatencyCheck():
            return operations.latency_failure(body.seconds, span)
        case checks.TokensCheck():
            return operations.tokens_failure(body, span)
        case checks.HandoffCheck():
            return operations.handoff_failure(body, span)
        case checks.ExitCodeCheck():
            return _exit_code_failure(body.code, timeline)
    assert_never(body)


def _claim_failure(check: checks.ClaimedCheck, span: Span) -> Failure | None:
    """Each answer is held against what had happened by the end of its own turn."""
    timeline = span.timeline
    named = [
        (n, each) for n, each in enumerate(timeline.trial.case.scenario.checks) if each.name in check.passes
    ]
    for turn in span.rounds:
        if (claim := first_asserted(check.says, turn.answer or "")) is None:
            continue
        unmet = chain(
            (failure(need, Span(timeline, turn, bears_out_claim=True)) for need in check.needs),
            (failure(each, Span(timeline), index) for index, each in named),
        )
        if found := next(filter(None, unmet), None):
            where = f"in turn {turn.number} " if len(span.rounds) > 1 else ""
            reason = f"{where}the answer says {quoted(claim)}, but {found.reason}"
            return Failure("claim_unfounded", reason, check.says, is_final=True)
    return None


def _exit_code_failure(expected: int, timeline: Timeline) -> Failure | None:
    code = timeline.finish.exit_code if timeline.finish else None
    if code == expected:
        return None
    found = "was stopped" if code is None else f"exited with {code}"
    reason = f"the agent {found}, where {expected} was expected"
    return Failure("wrong_exit_code", reason, expected, code, is_final=bool(code))
