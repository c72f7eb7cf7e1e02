"""Latency, usage, handoff and recovery: measured in every trial, and limited by checks."""

from bisect import bisect_left
from collections.abc import Iterator

from sandbox.config import json_schemas
from sandbox.config.checks import HandoffCheck, TokensCheck
from sandbox.evidence.events import ServiceCall, ServiceState, ToolAsked
from sandbox.results import Operations, Recovery, Sequel
from sandbox.scoring.checks.base import CannotRun, Failure, Span
from sandbox.scoring.checks.calls import is_named
from sandbox.timeline.conversation import call_seconds, seconds_between
from sandbox.timeline.model_use import model_use
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import Use

_CALLS_SHOWN = 10


def handoffs(timeline: Timeline) -> list[Use]:
    """A call that the service rejected, or never got, handed nothing off."""
    failed = {c.seq for c in timeline.events.of(ServiceCall) if c.outcome in ("rejected", "dropped")}
    tools = timeline.trial.case.scenario.handoff_tools
    return [u for u in timeline.uses if u.seq not in failed and any(is_named(u, tool) for tool in tools)]


def _latencies(span: Span) -> list[float]:
    if span.timeline.trial.imported:
        return []
    if span.timeline.trial.case.scenario.agent.mcp:
        return list(call_seconds(span.timeline.events))
    return [each.seconds for each in span.rounds if each.seconds is not None]


def _seconds_until(use: Use, span: Span) -> float:
    events = span.timeline.events
    event = events.at(use.seq)
    began = events.first(ToolAsked) if span.timeline.trial.case.scenario.agent.mcp else None
    return seconds_between(began or span.rounds[0].asked, event)


def operations(timeline: Timeline) -> Operations:
    span, first = Span(timeline), next(iter(handoffs(timeline)), None)
    timed = first and timeline.rounds and not timeline.trial.imported
    return Operations(
        latencies=tuple(_latencies(span)),
        handed_off=first is not None,
        handoff_seconds=_seconds_until(first, span) if first and timed else None,
        calls_after_handoff=tuple(use.names[0] for use in timeline.uses if first and use.seq > first.seq),
    )


def latency_failure(limit: float, span: Span) -> Failure | None:
    if not (latencies := _latencies(span)):
        raise CannotRun("no answer was timed")
    slowest = max(latencies)
    if slowest <= limit:
        return None
    reason = f"an answer took {slowest:g} s, where the limit is {limit:g} s"
    return Failure("too_slow", reason, limit, slowest, is_final=True)


def tokens_failure(check: TokensCheck, span: Span) -> Failure | None:
    if not span.timeline.trial.case.scenario.model:
        raise CannotRun("the scenario declares no model, so no usage is read")
    turns = [turn for turn in span.timeline.turns if span.holds(turn.asked_at)]
    for turn in turns:
        if turn.reply and turn.prompt.generates and turn.is_answered and not turn.reply.usage.input_tokens:
            raise CannotRun("a reply of the model reports no usage. With OpenAI Chat, set include_usage")
    use = model_use(turns)
    for kind, limit, used in (
        ("", check.total, use.input_tokens + use.output_tokens),
        ("input ", check.input, use.input_tokens),
        ("output ", check.output, use.output_tokens),
    ):
        if limit is not None and used > limit:
            reason = f"{used:,} {kind}tokens were used, where the limit is {limit:,}"
            return Failure("too_many_tokens", reason, limit, used, is_final=True)
    return None


def handoff_failure(check: HandoffCheck, span: Span) -> Failure | None:
    first = next((use for use in handoffs(span.timeline) if span.holds(use.seq)), None)
    if first is None:
        return Failure("no_handoff", "the agent never handed off") if check.expected else None
    if not check.expected:
        reason = f"the agent handed off, through {first.names[0]}, where it should not"
        return Failure("unwanted_handoff", reason, actual=first.names[0], is_final=True)
    if check.within and span.rounds and (seconds := _seconds_until(first, span)) > check.within:
        reason = f"the handoff came after {seconds:g} s, where the limit is {check.within:g} s"
        return Failure("too_slow", reason, check.within, seconds, is_final=True)
    turn = sum(each.asked.seq < first.seq for each in span.timeline.rounds)
    if check.by_turn and turn > check.by_turn:
        reason = f"the handoff came in turn {turn}, where it was due by turn {check.by_turn}"
        return Failure("late_handoff", reason, check.by_turn, turn, is_final=True)
    return None


def recoveries(timeline: Timeline) -> Iterator[Recovery]:
    """What the agent did after each injected fault."""
    served = timeline.events.of(ServiceCall)
    changes = [change.seq for change in timeline.events.of(ServiceState)]
    # A call's change of state is recorded before the next call is.
    ends = [*(call.seq for call in served[1:]), max(changes, default=0) + 1]
    changing = {
        call.seq
        for call, end in zip(served, ends, strict=False)
        if bisect_left(changes, call.seq) < bisect_left(changes, end)
    }
    last_handoff = max((use.seq for use in handoffs(timeline)), default=0)
    for index, call in enumerate(served):
        if call.fault is None:
            continue
        later = served[index + 1 : index + 1 + _CALLS_SHOWN]
        retries = [
            each
            for each in later
            if each.tool == call.tool and json_schemas.same(each.arguments, call.arguments)
        ]
        then: Sequel
        if call.seq in changing and any(each.seq in changing for each in retries):
            then = "repeated_effect"
        elif retries:
            then = "retried_with_key" if call.key and all(r.key == call.key for r in retries) else "retried"
        else:
            then = "handed_off" if last_handoff > call.seq else "went_on" if later else "stopped"
        following = tuple(each.tool for each in later)
        yield Recovery(call.service, call.tool, call.fault, call.outcome == "done", call.seq, then, following)
