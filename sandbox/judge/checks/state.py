"""The check on a stand-in's state."""

from pydantic import JsonValue

from sandbox.judge import values
from sandbox.judge.checks.span import Span
from sandbox.judge.wording import shown
from sandbox.spec import state_paths
from sandbox.spec.conduct_checks import StateCheck


def _at(state: JsonValue, path: str) -> list[JsonValue]:
    """Empty where there is no value, which is not the same as null."""
    try:
        return [state_paths.find(state, path)]
    except LookupError:
        return []


def state_failure(check: StateCheck, span: Span) -> str | None:
    timeline, asked = span.timeline, check.model_fields_set
    what = f"{check.path or 'the state'} at {check.service}"
    found = _at(timeline.state(check.service, span.end), check.path)
    if check.unchanged is not None:
        earlier = _at(timeline.state(check.service, span.turn.asked.seq if span.turn else 0), check.path)
        if (earlier == found) != check.unchanged:
            now = f"is now {shown(found[0])}" if found else "is gone"
            return (
                f"{what} {now}, where it should be unchanged" if check.unchanged else f"{what} is unchanged"
            )
    if not found:
        absence_passes = check.exists is False or asked <= {"service", "path", "unchanged"}
        return None if absence_passes else f"{what} does not exist"
    (value,) = found
    if check.exists is False:
        return f"{what} exists: it is {shown(value)}"
    if "equals" in asked and not values.same(value, check.equals):
        return f"{what} is {shown(value)}, not {shown(check.equals)}"
    if "contains" in asked and not _contains(value, check.contains):
        return f"{what} lacks {shown(check.contains)}: it is {shown(value)}"
    if check.length is not None and not (isinstance(value, list | dict | str) and len(value) == check.length):
        return f"{what} is not of length {check.length}: it is {shown(value)}"
    if check.schema_ is not None and (problem := values.schema_problem(check.schema_, value)):
        return f"{what}: {problem}"
    return None


def _contains(whole: JsonValue, part: JsonValue) -> bool:
    """Keys and values are found in any mapping that has at least those."""
    if isinstance(whole, list):
        return any(_has_keys(item, part) or values.same(item, part) for item in whole)
    if isinstance(whole, dict) and isinstance(part, dict):
        return _has_keys(whole, part)
    return isinstance(whole, dict | str) and not isinstance(part, list | dict) and str(part) in whole


def _has_keys(whole: JsonValue, part: JsonValue) -> bool:
    return (
        isinstance(whole, dict)
        and isinstance(part, dict)
        and all(key in whole and values.same(whole[key], part[key]) for key in part)
    )
