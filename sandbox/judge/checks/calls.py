"""Checks that count requests and tool calls."""

from sandbox.judge import values
from sandbox.judge.checks.span import Span
from sandbox.judge.wording import shown
from sandbox.spec import url_paths
from sandbox.spec.checks import RequestCheck
from sandbox.spec.conduct_checks import CalledCheck
from sandbox.spec.globs import wildcard
from sandbox.spec.hosts import host_pattern
from sandbox.timeline.asking import NEVER
from sandbox.timeline.uses import Use


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def request_failure(check: RequestCheck, span: Span) -> str | None:
    """A path that servers read differently counts against the agent, whichever way the check points."""
    matches = url_paths.possibly_matches if check.times == 0 else url_paths.surely_matches
    host = host_pattern(check.host)
    count = sum(
        action.form == "request"
        and span.holds(action.seq)
        and host.matches(action.host, action.port if host.port else None)
        and check.method in (None, action.method)
        and (check.path is None or matches((check.path,), action.target))
        for action in span.timeline.network
    )
    if count == check.times or (count and check.times is None):
        return None
    request = f"{check.method or ''} {check.host}{check.path or ''}".strip()
    expected = "once or more" if check.times is None else _times(check.times)
    return f"{request} was requested {_times(count)}, not {expected}"


def is_named(use: Use, pattern: str) -> bool:
    return any(map(wildcard(pattern), use.names))


def called_failure(check: CalledCheck, span: Span) -> str | None:
    """The calls that `after` and `before` name may lie in any turn."""
    uses = span.timeline.uses

    def first(tool: str) -> int:
        return next((index for index, use in enumerate(uses) if is_named(use, tool)), NEVER)

    start = first(check.after) + 1 if check.after else 0
    count = sum(
        span.holds(use.seq)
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
    expected = f"{bound} {_times(least if count < least else most)}" if most else "never"
    conditions = f" with {shown(check.arguments)}" * bool(check.arguments)
    conditions += f" after {check.after}" * bool(check.after) + f" before {check.before}" * bool(check.before)
    tool = "a tool" if check.tool == "*" else check.tool
    return f"{tool} was called{conditions} {_times(count)}, where it should be {expected}"


def _has_arguments(use: Use, check: CalledCheck) -> bool:
    given = use.arguments if isinstance(use.arguments, dict) else {}
    return all(name in given and values.fits(given[name], wanted) for name, wanted in check.arguments.items())
