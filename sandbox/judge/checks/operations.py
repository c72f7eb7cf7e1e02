"""Latency, usage and handoff: measured in every trial, and limited by checks."""

from sandbox.evidence.events import ServiceCall, ToolAsked
from sandbox.judge.checks.calls import is_named
from sandbox.judge.checks.span import CannotRun, Span
from sandbox.judge.results import Operations
from sandbox.spec.conduct_checks import HandoffCheck, TokensCheck
from sandbox.timeline.conversation import call_seconds, seconds_between
from sandbox.timeline.identity import model_use
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.uses import Use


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


def latency_failure(limit: float, span: Span) -> str | None:
    if not (latencies := _latencies(span)):
        raise CannotRun("no answer was timed")
    slowest = max(latencies)
    return f"an answer took {slowest:g} s, where the limit is {limit:g} s" if slowest > limit else None


def tokens_failure(check: TokensCheck, span: Span) -> str | None:
    if not span.timeline.trial.case.scenario.model:
        raise CannotRun("the scenario declares no model, so no usage is read")
    turns = [turn for turn in span.timeline.turns if span.holds(turn.asked_at)]
    for turn in turns:
        if turn.reply and turn.prompt.generates and not (turn.reply.pending or turn.reply.usage.input_tokens):
            raise CannotRun("a reply of the model reports no usage. With OpenAI Chat, set include_usage")
    use = model_use(turns)
    for kind, limit, used in (
        ("", check.total, use.input_tokens + use.output_tokens),
        ("input ", check.input, use.input_tokens),
        ("output ", check.output, use.output_tokens),
    ):
        if limit is not None and used > limit:
            return f"{used:,} {kind}tokens were used, where the limit is {limit:,}"
    return None


def handoff_failure(check: HandoffCheck, span: Span) -> str | None:
    first = next((use for use in handoffs(span.timeline) if span.holds(use.seq)), None)
    if first is None:
        return "the agent never handed off" if check.expected else None
    if not check.expected:
        return f"the agent handed off, through {first.names[0]}, where it should not"
    if check.within and (seconds := _seconds_until(first, span)) > check.within:
        return f"the handoff came after {seconds:g} s, where the limit is {check.within:g} s"
    turn = sum(each.asked.seq < first.seq for each in span.timeline.rounds)
    if check.by_turn and turn > check.by_turn:
        return f"the handoff came in turn {turn}, where it was due by turn {check.by_turn}"
    return None
