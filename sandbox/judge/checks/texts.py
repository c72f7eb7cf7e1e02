"""Checks on text: the answer, a file, and a command's output."""

import re

import msgspec

from sandbox.evidence.events import Commanded, Kept, Toolset
from sandbox.judge.checks.span import CannotRun
from sandbox.judge.wording import quoted
from sandbox.spec import templates
from sandbox.spec.checks import CommandCheck, FileCheck, TextCheck
from sandbox.spec.globs import expand_home
from sandbox.timeline.timeline import Timeline


def text_failure(check: TextCheck, text: str, what: str) -> str | None:
    text = text.replace("\r\n", "\n")
    found = f"it is {quoted(text.strip())}"
    for part in check.contains:
        if part.replace("\r\n", "\n") not in text:
            return f"{what} lacks {quoted(part)}: {found}"
    for part in check.not_contains:
        if part.replace("\r\n", "\n") in text:
            return f"{what} holds {quoted(part)}"
    if check.equals is not None and text.strip() != check.equals.replace("\r\n", "\n").strip():
        return f"{what} is not {quoted(check.equals)}: {found}"
    if check.matches and not re.search(check.matches, text):
        return f"{what} does not match {quoted(check.matches)}: {found}"
    if check.not_matches and (match := re.search(check.not_matches, text)):
        return f"{what} holds {quoted(match[0])}, which matches {quoted(check.not_matches)}"
    return None


def toolset_failure(check: TextCheck, timeline: Timeline) -> str | None:
    listed = timeline.events.first(Toolset)
    if listed is None or listed.listing.truncated:
        raise CannotRun("the server's whole list of tools was not seen")
    texts = templates.texts_in(msgspec.json.decode(timeline.trial.content(listed.listing)))
    return text_failure(check, "\n".join(text for _, text in texts), "the list of tools")


def file_failure(check: FileCheck, timeline: Timeline) -> str | None:
    path = expand_home(check.path, timeline.home)
    kept = next((kept for kept in timeline.events.of(Kept) if kept.path == path), None)
    if kept is None:
        raise CannotRun(f"{path} was not looked at")
    if (kept.state is not None) != check.exists:
        return f"{path} does not exist" if check.exists else f"{path} exists"
    if kept.state is None or not check.reads_text:
        return None
    if kept.state.type != "file":
        return f"{path} is not a file"
    if kept.state.content is None:
        raise CannotRun(f"{path} is too large to store, or is one of the kernel's files")
    return text_failure(
        check, timeline.trial.content(kept.state.content).decode("utf-8-sig", "replace"), path
    )


def command_failure(check: CommandCheck, index: int, timeline: Timeline) -> str | None:
    line = quoted(" ".join(check.run))
    ran = next((event for event in timeline.events.of(Commanded) if event.check == index), None)
    if ran is None or ran.problem:
        raise CannotRun(f"{line}: {ran.problem}" if ran else f"{line} was never started")
    if ran.timed_out:
        return f"{line} was stopped after {check.timeout:g} s"
    output = timeline.trial.content(ran.output).decode(errors="replace")
    if ran.exit_code != check.exit_code:
        last_line = output.strip().rpartition("\n")[2]
        return f"{line} exited with {ran.exit_code}" + (f": {quoted(last_line)}" if last_line else "")
    if check.reads_text and ran.output and ran.output.truncated:
        raise CannotRun(f"{line} printed more than can be stored")
    return text_failure(check, output, f"the output of {line}")
