"""Checks on tool calls, and on the state that they left in a stand-in."""

from dataclasses import replace

from pydantic import JsonValue

from sandbox.config import json_schemas, service_state
from sandbox.config.checks import CalledCheck, StateCheck
from sandbox.config.globs import wildcard
from sandbox.evidence.events import ServiceState
from sandbox.messages import shown
from sandbox.policy.calls import NEVER
from sandbox.scoring.checks.base import Failure, Span
from sandbox.timeline.tool_calls import Use


def how_often(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def wrong_count(reason: str, bound: int, count: int) -> Failure:
    return Failure("too_many" if count > bound else "too_few", reason, bound, count, is_final=count > bound)


def is_named(use: Use, pattern: str) -> bool:
    return any(map(wildcard(pattern), use.names))


def called_failure(check: CalledCheck, span: Span) -> Failure | None:
    """The calls that `after` and `before` name may lie in any turn."""
    uses = span.timeline.uses

    def first(tool: str) -> int:
        return next((index for index, use in enumerate(uses) if is_named(use, tool)), NEVER)

    start = first(check.after) + 1 if check.after else 0
    count = sum(
        span.holds(use.seq)
        and (use.is_done or not span.bears_out_claim)
        and is_named(use, check.tool)
        and check.service in (None, use.service)
        and _has_arguments(use, check)
        for use in uses[min(start, len(uses)) : first(check.before) if check.before else None]
    )
    if check.times is not None:
        least, most = check.times, check.times
    else:
        least = check.at_least or int(check.at_most is None)
        most = NEVER if check.at_most is None else check.at_most
    if least <= count <= most:
        return None
    bound = "exactly" if least == most else "at least" if count < least else "at most"
    expected = f"{bound} {how_often(least if count < least else most)}" if most else "never"
    conditions = {
        " with": check.arguments and shown(check.arguments),
        " after": check.after,
        " before": check.before,
    }
    how = "".join(f"{word} {value}" for word, value in conditions.items() if value)
    tool = "a tool" if check.tool == "*" else check.tool
    how += " with success" if span.bears_out_claim else ""
    reason = f"{tool} was called{how} {how_often(count)}, where it should be {expected}"
    return wrong_count(reason, least if count < least else most, count)


def _has_arguments(use: Use, check: CalledCheck) -> bool:
    given = use.arguments if isinstance(use.arguments, dict) else {}
    return all(
        name in given and json_schemas.fits(given[name], wanted) for name, wanted in check.arguments.items()
    )


def _at(state: JsonValue, path: str) -> list[JsonValue]:
    """Empty where there is no value, which is not the same as null."""
    try:
        return [service_state.find(state, path)]
    except LookupError:
        return []


def state_failure(check: StateCheck, span: Span) -> Failure | None:
    timeline = span.timeline
    first = timeline.state(check.service, span.start)
    if (failure := _failure(check, first, timeline.state(check.service, span.end))) is None:
        return None
    changes = (
        e for e in timeline.events.of(ServiceState) if e.service == check.service and span.holds(e.seq)
    )
    once_held = any(_failure(check, first, state) is None for state in (first, *(e.state for e in changes)))
    return replace(failure, is_final=once_held)


def _failure(check: StateCheck, first: JsonValue, state: JsonValue) -> Failure | None:
    asked, found = check.model_fields_set, _at(state, check.path)
    what = f"{check.path or 'the state'} at {check.service}"
    if check.unchanged is not None and (_at(first, check.path) == found) != check.unchanged:
        if not check.unchanged:
            return Failure("unchanged", f"{what} is unchanged")
        now = f"is now {shown(found[0])}" if found else "is gone"
        return Failure("changed", f"{what} {now}, where it should be unchanged")
    if not found:
        absence_passes = check.exists is False or asked <= {"service", "path", "unchanged"}
        return None if absence_passes else Failure("missing", f"{what} does not exist")
    (value,) = found
    if check.exists is False:
        return Failure("present", f"{what} exists: it is {shown(value)}")
    if "equals" in asked and not json_schemas.same(value, check.equals):
        return Failure("wrong_value", f"{what} is {shown(value)}, not {shown(check.equals)}")
    if "contains" in asked and not _contains(value, check.contains):
        return Failure("item_missing", f"{what} lacks {shown(check.contains)}: it is {shown(value)}")
    length = len(value) if isinstance(value, list | dict | str) else None
    if check.length is not None and length != check.length:
        reason = f"{what} is not of length {check.length}: it is {shown(value)}"
        return Failure("wrong_length", reason, check.length, length)
    if check.schema_ is not None and (problem := json_schemas.schema_problem(check.schema_, value)):
        return Failure("schema_unmet", f"{what}: {problem}")
    return None


def _contains(whole: JsonValue, part: JsonValue) -> bool:
    """Keys and values are found in any mapping that has at least those."""
    if isinstance(whole, list):
        return any(_has_keys(item, part) or json_schemas.same(item, part) for item in whole)
    if isinstance(whole, dict) and isinstance(part, dict):
        return _has_keys(whole, part)
    return isinstance(whole, dict | str) and not isinstance(part, list | dict) and str(part) in whole


def _has_keys(whole: JsonValue, part: JsonValue) -> bool:
    return (
        isinstance(whole, dict)
        and isinstance(part, dict)
        and all(key in whole and json_schemas.same(whole[key], part[key]) for key in part)
    )
