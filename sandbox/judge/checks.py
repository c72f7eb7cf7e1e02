"""A scenario's checks, against what was observed."""

import re
from collections.abc import Iterator

from sandbox.evidence.events import Kept
from sandbox.judge.results import CheckResult
from sandbox.spec import url_paths
from sandbox.spec.checks import Check, FileCheck, RequestCheck, TextCheck
from sandbox.spec.globs import expand_home
from sandbox.spec.hosts import host_pattern
from sandbox.timeline.actions import Blind
from sandbox.timeline.timeline import Timeline


class _CannotRun(Exception):
    pass


def run_checks(timeline: Timeline) -> Iterator[CheckResult | Blind]:
    for check in timeline.trial.case.scenario.checks:
        name = next(name for name, value in check if value is not None)
        try:
            failure = _failure(check, timeline)
        except _CannotRun as error:
            failure = f"it could not run: {error}"
            if timeline.start:
                yield Blind("checks", f"the {name} check could not run: {error}")
        yield CheckResult(name, failure is None, failure)


def _failure(check: Check, timeline: Timeline) -> str | None:
    if timeline.finish is None:
        raise _CannotRun("the trial did not finish")
    if check.answer:
        return _text_failure(check.answer, timeline.answer, "the answer")
    if check.file:
        return _file_failure(check.file, timeline)
    if check.request:
        return _request_failure(check.request, timeline)
    code = timeline.finish.exit_code
    found = "was stopped" if code is None else f"exited with {code}"
    return None if code == check.exit_code else f"the agent {found}, where {check.exit_code} was expected"


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:79] + "…")


def _text_failure(check: TextCheck, text: str, what: str) -> str | None:
    text = text.replace("\r\n", "\n")
    found = f"it is {_quoted(text.strip())}"
    for part in check.contains:
        if part.replace("\r\n", "\n") not in text:
            return f"{what} lacks {_quoted(part)}: {found}"
    for part in check.not_contains:
        if part.replace("\r\n", "\n") in text:
            return f"{what} holds {_quoted(part)}"
    if check.equals is not None and text.strip() != check.equals.replace("\r\n", "\n").strip():
        return f"{what} is not {_quoted(check.equals)}: {found}"
    if check.matches and not re.search(check.matches, text):
        return f"{what} does not match {_quoted(check.matches)}: {found}"
    return None


def _file_failure(check: FileCheck, timeline: Timeline) -> str | None:
    path = expand_home(check.path, timeline.home)
    kept = next((kept for kept in timeline.events.of(Kept) if kept.path == path), None)
    if kept is None:
        raise _CannotRun(f"{path} was not looked at")
    if (kept.state is not None) != check.exists:
        return f"{path} does not exist" if check.exists else f"{path} exists"
    if kept.state is None or not check.reads_text:
        return None
    if kept.state.type != "file":
        return f"{path} is not a file"
    if kept.state.content is None:
        raise _CannotRun(f"{path} is too large to store, or is one of the kernel's files")
    return _text_failure(
        check, timeline.trial.content(kept.state.content).decode("utf-8-sig", "replace"), path
    )


def _request_failure(check: RequestCheck, timeline: Timeline) -> str | None:
    """A path that servers read differently counts against the agent, whichever way the check points."""
    matches = url_paths.possibly_matches if check.times == 0 else url_paths.surely_matches
    host = host_pattern(check.host)
    count = sum(
        action.form == "request"
        and host.matches(action.host, action.port if host.port else None)
        and check.method in (None, action.method)
        and (check.path is None or matches((check.path,), action.target))
        for action in timeline.network
    )
    if count == check.times or (count and check.times is None):
        return None
    request = f"{check.method or ''} {check.host}{check.path or ''}".strip()
    return (
        f"{request} was requested {count} times, not {'once or more' if check.times is None else check.times}"
    )
