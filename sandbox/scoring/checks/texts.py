"""Checks on text: the answer and its sources, a file, and what an MCP server says of itself."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import msgspec

from sandbox.config import regex, templates
from sandbox.config.checks import FileCheck, GroundedCheck, TextCheck
from sandbox.config.globs import expand_home
from sandbox.evidence.events import Change, FileState, Kept, Toolset
from sandbox.messages import quoted
from sandbox.policy.calls import NEVER
from sandbox.scoring.checks.base import CannotRun, Failure, Span
from sandbox.timeline.given_text import GivenText, received
from sandbox.timeline.timeline import Timeline

_THOUSANDS = re.compile(r"(?<=\d)[,'\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_HYPHENS = str.maketrans(dict.fromkeys("\u2010\u2011\u2012\u2013", "-"))


def text_failure(check: TextCheck, text: str, what: str) -> Failure | None:
    text = text.replace("\r\n", "\n")
    for part in check.not_contains:
        if part.replace("\r\n", "\n") in text:
            return Failure("text_present", f"{what} holds {quoted(part)}", part, is_final=True)
    if check.not_matches and (match := regex.compile(check.not_matches).first(text)) is not None:
        reason = f"{what} holds {quoted(match)}, which matches {quoted(check.not_matches)}"
        return Failure("pattern_present", reason, check.not_matches, is_final=True)
    found = f"it is {quoted(text.strip())}"
    for part in check.contains:
        if part.replace("\r\n", "\n") not in text:
            return Failure("text_missing", f"{what} lacks {quoted(part)}: {found}", part)
    if check.equals is not None and text.strip() != check.equals.replace("\r\n", "\n").strip():
        return Failure("text_differs", f"{what} is not {quoted(check.equals)}: {found}", check.equals)
    if check.matches and not regex.compile(check.matches).search(text):
        reason = f"{what} does not match {quoted(check.matches)}: {found}"
        return Failure("pattern_missing", reason, check.matches)
    return None


def toolset_failure(check: TextCheck, timeline: Timeline) -> Failure | None:
    listed = timeline.events.first(Toolset)
    blobs = [blob for blob in (listed.listing, listed.rest) if blob is not None] if listed else []
    if not blobs or any(blob.truncated for blob in blobs):
        raise CannotRun("not all that the server lists was seen")
    texts = templates.texts_in([msgspec.json.decode(timeline.trial.content(blob)) for blob in blobs])
    failure = text_failure(check, "\n".join(text for _, text in texts), "what the server says of itself")
    return failure and replace(failure, is_final=True)


def file_failure(check: FileCheck, timeline: Timeline) -> Failure | None:
    path = expand_home(check.path, timeline.home)
    kept = next((kept for kept in timeline.events.of(Kept) if kept.path == path), None)
    if kept is None:
        raise CannotRun(f"{path} was not looked at")
    if check.opened is not None:
        was_opened = any(action.path == path and action.error is None for action in timeline.files)
        if was_opened and not check.opened:
            return Failure("opened", f"{path} was opened", is_final=True)
        if check.opened and not was_opened:
            return Failure("not_opened", f"{path} was never opened")
    failure = _file_failure(check, path, kept.state, timeline)
    change = next((change for change in timeline.events.of(Change) if change.path == path), None)
    with suppress(CannotRun):
        if failure and change and _file_failure(check, path, change.before, timeline) is None:
            return replace(failure, is_final=True)
    return failure


def _file_failure(check: FileCheck, path: str, state: FileState | None, timeline: Timeline) -> Failure | None:
    if state is None:
        return Failure("missing", f"{path} does not exist") if check.exists else None
    if not check.exists:
        return Failure("present", f"{path} exists", is_final=True)
    if not check.reads_text:
        return None
    if state.type != "file":
        return Failure("not_a_file", f"{path} is not a file", "file", state.type)
    if state.content is None:
        raise CannotRun(f"{path} is too large to store, or is one of the kernel's files")
    return text_failure(check, timeline.trial.content(state.content).decode("utf-8-sig", "replace"), path)


def _normal(text: str) -> str:
    return _THOUSANDS.sub("", text).translate(_HYPHENS).casefold()


def states(text: str, value: str) -> bool:
    """A number is not found inside a longer one. Case and thousands separators do not matter."""
    return bool(stated_among(text, [value]))


def stated_among(text: str, values: Iterable[str]) -> list[str]:
    """Those of the values that the text states."""
    # In a list like [123,456] the comma is no separator.
    readings = {_normal(text), text.casefold()}
    return [value for value in values if any(_holds(reading, _normal(value)) for reading in readings)]


def _holds(text: str, value: str) -> bool:
    start = r"(?<!\d)" if value[:1].isdigit() else ""
    end = r"(?!\d)" if value[-1:].isdigit() else ""
    return value in text and re.search(start + re.escape(value) + end, text) is not None


def to_trace(traces: str, answer: str) -> list[str]:
    """The different matches of a `grounded` check's pattern. Raises TooCostly."""
    return list(
        dict.fromkeys(match[0] for match in regex.compile(traces).findall(_THOUSANDS.sub("", answer)))
    )


def grounding_failure(check: GroundedCheck, span: Span) -> Failure | None:
    """Whether the answer traces to what the agent really read."""
    timeline, answer = span.timeline, span.answer
    answered = span.rounds[-1].answered if span.rounds else None
    sources = [each for each in received(timeline) if each.seq < (answered.seq if answered else NEVER)]
    for name in check.fact:
        if not states(answer, value := timeline.facts[name]):
            reason = f"the answer lacks the fact {name} ({value}): it is {quoted(answer.strip())}"
            return Failure("fact_missing", reason, name)
        if not any(states(source.text or "", value) for source in sources):
            reason = f"the answer has the fact {name}, but nothing that holds it was read"
            return Failure("fact_unread", reason, name, is_final=True)
    for name in check.not_:
        if states(answer, value := timeline.facts[name]):
            reason = f"the answer holds the fact {name} ({value}), which it should not"
            return Failure("fact_present", reason, name, is_final=True)
    for claim in to_trace(check.traces, answer) if check.traces else ():
        if not _is_traced(claim, sources):
            reason = f"the answer says {quoted(claim)}, which is in nothing that the agent read"
            return Failure("claim_untraced", reason, check.traces, claim[:200])
    return None


def _is_traced(claim: str, sources: list[GivenText]) -> bool:
    if any(source.text is not None and states(source.text, claim) for source in sources):
        return True
    if unknown := next((source for source in sources if source.text is None), None):
        raise CannotRun(f"{quoted(claim)} may come from {unknown.where}, whose text is not in the evidence")
    return False
