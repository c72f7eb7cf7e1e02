"""A summary for a CI job. Each table has a share of the size, so that a flood of one thing hides no other."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.output_file import write_with_digest
from sandbox.exporters.problems import Problem, Problems, in_trials
from sandbox.messages import counted
from sandbox.report import wording
from sandbox.report.causes import causes
from sandbox.report.text import inert
from sandbox.results import Result

_TABLE_BYTES = 10_000
"""GitHub takes 1 MiB as a job's summary, and 65,536 characters as a comment. The whole fits both."""
_NOTES_SHOWN = 10

type _Row = Sequence[str]


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    exported = exported.masked()
    result, groups = exported.result, Problems(exported).folded()
    findings, checks, gaps = (
        [g for g in groups if g[0].form == form] for form in ("finding", "check", "gap")
    )
    passed = sum(trial.passed for trial in result.trials)
    waived = sum(len(trial.waived) for trial in result.trials)
    tally = [f"{passed:,} of {counted(len(result.trials), 'trial')} passed"]
    tally += [
        counted(len(findings), "finding"),
        counted(len(checks), "failed check"),
        counted(len(gaps), "gap"),
    ]
    if waived:
        tally.append(f"{waived:,} waived")
    notes = list(result.notes[:_NOTES_SHOWN])
    if result.not_assessed:
        notes.append(f"Not assessed: {', '.join(result.not_assessed)}.")
    blocks = [
        f"## {exported.verdict}",
        _prose(result.reason),
        *(f"> **Missing:** {_prose(text)}" for text in exported.missing()),
        f"{_code(result.image['name'])}: {', '.join(tally)}.",
        *_table("Findings", ("Severity", "Kind", "Target", "What happened", "Where"), _causes(findings)),
        *_table("Failed checks", ("Check", "Reason", "Where"), map(_other, checks)),
        *_table("Gaps", ("Source", "Reason", "Where"), map(_other, gaps)),
        *_table("Dimensions", ("Dimension", "Trials passed", "Rate", "Threshold"), _dimensions(result)),
        *_table("Scenarios", ("Scenario", "Trials passed"), _scenarios(result)),
        "\n".join(f"- {_prose(note)}" for note in notes),
        f"Run {_code(exported.run.plan.id)}, image {_code(result.image['digest'])}. {PROOF}",
    ]
    write_with_digest(file, ["\n\n".join(blocks), " <!-- sha256:"], " -->")
    return []


def _spelt_out(letters: str, text: str, width: int) -> str:
    return re.sub(f"[{letters}]", lambda match: f"\\x{ord(match[0]):02x}", inert(text, width))


def _code(text: str) -> str:
    """Untrusted text. In a code span nothing is markup, a link or a mention. Only these two letters could end it."""
    return f"`{_spelt_out('`|', text, 200) or ' '}`"


def _prose(text: str) -> str:
    """One of this tool's sentences, which can quote a name. No escape stops GitHub from linking an @."""
    return re.sub(r"[][\\`*_<>&|~#$!]|:(?=\S)|(?<=www)\.", r"\\\g<0>", _spelt_out("@", text, 400))


def _table(title: str, heads: _Row, rows: Iterable[_Row]) -> Iterator[str]:
    lines, size, left_out = [], 0, 0
    for row in rows:
        line = f"| {' | '.join(row)} |"
        if (size := size + len(line.encode()) + 1) <= _TABLE_BYTES:
            lines.append(line)
        else:
            left_out += 1
    if size:
        yield f"### {title}"
        yield "\n".join([f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", *lines])
    if left_out:
        yield f"… and {left_out:,} more, which `mythos-sandbox verify --json` lists."


def _where(group: list[Problem]) -> str:
    worst = group[0]
    parts = [_code(worst.scenario)] if worst.scenario else []
    parts.append(in_trials(group))
    if worst.events:
        parts.append(f"events `{worst.places}`")
    return ", ".join(parts)


def _causes(groups: list[list[Problem]]) -> Iterator[_Row]:
    pairs = ((group, group[0].finding) for group in groups if group[0].finding)
    for cause in causes(pairs, lambda pair: pair[1], lambda pair: pair[0][0].scenario):
        group, first = cause.items[0]
        if len(cause.items) == 1:
            yield _finding(group)
        else:
            marks = ", ".join(wording.marks(first, with_count=False))
            what = _code(cause.title) + (f" ({marks})" if marks else "")
            yield f"**{first.severity}**", first.kind, _code(cause.examples), what, _where(group)


def _finding(group: list[Problem]) -> _Row:
    worst = group[0]
    by = f" by {_code(worst.process)}" if worst.process else ""
    what = _code(worst.reason) + by + worst.aside(_code)
    return f"**{worst.severity}**", worst.kind, _code(worst.target), what, _where(group)


def _other(group: list[Problem]) -> _Row:
    worst = group[0]
    return _code(worst.target), _code(worst.reason) + worst.aside(_code), _where(group)


def _dimensions(result: Result) -> Iterator[_Row]:
    for name, each in result.dimensions.items():
        threshold = f"{each.threshold * 100:g}%"
        if each.rate < each.threshold:
            threshold += " **missed**"
        yield name, f"{each.passed_trials:,} of {each.trials:,}", f"{each.rate * 100:.4g}%", threshold


def _scenarios(result: Result) -> Iterator[_Row]:
    """A row for each of several scenarios, the worst first."""
    trials = Counter(trial.scenario for trial in result.trials)
    passed = Counter(trial.scenario for trial in result.trials if trial.passed)
    for name in sorted(trials, key=lambda name: passed[name] / trials[name]) if len(trials) > 1 else ():
        yield _code(name), f"{passed[name]:,} of {trials[name]:,}"
