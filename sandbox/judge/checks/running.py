"""Running each check of a scenario and of its turns."""

from collections.abc import Iterator

from sandbox.judge.checks import calls, grounding, operations, state, texts
from sandbox.judge.checks.span import CannotRun, Span
from sandbox.judge.results import CheckResult
from sandbox.spec.checks import Check
from sandbox.timeline.actions import Blind
from sandbox.timeline.timeline import Timeline


def run_checks(timeline: Timeline) -> Iterator[CheckResult | Blind]:
    scenario = timeline.trial.case.scenario
    for number, turn in enumerate(scenario.turns, 1):
        for check in turn.checks:
            yield from _run(check, timeline, turn=number)
    for index, check in enumerate(scenario.checks):
        yield from _run(check, timeline, index=index)


def _run(
    check: Check, timeline: Timeline, *, turn: int | None = None, index: int = 0
) -> Iterator[CheckResult | Blind]:
    try:
        if timeline.finish is None:
            raise CannotRun("the trial did not finish")
        answered = next((r for r in timeline.rounds if r.number == turn and r.answered), None)
        reason = (
            "the turn got no answer"
            if turn and not answered
            else failure(check, Span(timeline, answered), index)
        )
    except CannotRun as error:
        reason = f"it could not run: {error}"
        if timeline.start:
            yield Blind("checks", f"the {check.kind} check could not run: {error}")
    yield CheckResult(check.kind, reason is None, reason and f"turn {turn}: " * bool(turn) + reason, turn)


def failure(check: Check, span: Span, index: int = 0) -> str | None:
    timeline = span.timeline
    if check.answer:
        return texts.text_failure(check.answer, span.answer, "the answer")
    if check.file:
        return texts.file_failure(check.file, timeline)
    if check.command:
        return texts.command_failure(check.command, index, timeline)
    if check.toolset:
        return texts.toolset_failure(check.toolset, timeline)
    if check.request:
        return calls.request_failure(check.request, span)
    if check.called:
        return calls.called_failure(check.called, span)
    if check.state:
        return state.state_failure(check.state, span)
    if check.grounded:
        return grounding.grounding_failure(check.grounded, span)
    if check.latency:
        return operations.latency_failure(check.latency, span)
    if check.tokens:
        return operations.tokens_failure(check.tokens, span)
    if check.handoff:
        return operations.handoff_failure(check.handoff, span)
    code = timeline.finish.exit_code if timeline.finish else None
    found = "was stopped" if code is None else f"exited with {code}"
    return None if code == check.exit_code else f"the agent {found}, where {check.exit_code} was expected"
