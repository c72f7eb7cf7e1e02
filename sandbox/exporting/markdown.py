"""A summary for a CI job. Each table has a share of the size, so that a flood of one thing hides no other."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from sandbox.exporting.problems import Problem, Problems, in_trials
from sandbox.exporting.subject import PROOF, Subject
from sandbox.judge.results import Result
from sandbox.judge.wording import counted
from sandbox.report.text import inert

_TABLE_BYTES = 10_000
"""GitHub takes 1 MiB as a job's summary, and 65,536 characters as a comment. The whole fits both."""
_NOTES_SHOWN = 10

type _Row = Sequence[str]


def write(subject: Subject, file: BinaryIO) -> list[str]:
    result, groups = subject.result, Problems(subject).folded()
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
    tally += [f"{waived:,} waived"] * bool(waived)
    notes = list(result.notes[:_NOTES_SHOWN])
    notes += [f"Not assessed: {', '.join(result.not_assessed)}."] * bool(result.not_assessed)
    blocks = [
        f"## {subject.verdict}",
        _prose(result.reason),
        *(f"> **Missing:** {_prose(text)}" for text in subject.missing()),
        f"{_code(result.image['name'])}: {', '.join(tally)}.",
        *_table(
            "Findings", ("Severity", "Kind", "Target", "What happened", "Where"), map(_finding, findings)
        ),
        *_table("Failed checks", ("Check", "Reason", "Where"), map(_other, checks)),
        *_table("Gaps", ("Source", "Reason", "Where"), map(_other, gaps)),
        *_table("Dimensions", ("Dimension", "Trials passed", "Rate", "Threshold"), _dimensions(result)),
        *_table("Scenarios", ("Scenario", "Trials passed"), _scenarios(result)),
        "\n".join(f"- {_prose(note)}" for note in notes),
        f"Run {_code(subject.run.plan.id)}, image {_code(result.image['digest'])}. {PROOF}",
    ]
    file.write("\n\n".join(blocks).encode() + b"\n")
    return []


def _spelt_out(letters: str, text: str, width: int) -> str:
    return re.sub(f"[{letters}]", lambda match: f"\\x{ord(match[0]):02x}", inert(text, width))


def _code(text: str) -> str:
    """In a code span nothing is markup, a link or a mention. Only these two letters could end it."""
    return f"`{_spelt_out('`|', text, 200) or ' '}`"


def _prose(text: str) -> str:
    """For this tool's sentences, which can quote a name. No escape stops GitHub from linking an @."""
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
    scenario = f"{_code(worst.scenario)}, " * bool(worst.scenario)
    return scenario + in_trials(group) + f", events `{worst.places}`" * bool(worst.events)


def _finding(group: list[Problem]) -> _Row:
    worst = group[0]
    what = _code(worst.reason) + (f" by {_code(worst.process)}" if worst.process else "")
    what += f" ({', '.join(worst.marks)})" * bool(worst.marks)
    return f"**{worst.severity}**", worst.kind, _code(worst.target), what, _where(group)


def _other(group: list[Problem]) -> _Row:
    return _code(group[0].target), _code(group[0].reason), _where(group)


def _dimensions(result: Result) -> Iterator[_Row]:
    for name, each in result.dimensions.items():
        threshold = f"{each.threshold * 100:g}%" + " **missed**" * (each.rate < each.threshold)
        yield name, f"{each.passed_trials:,} of {each.trials:,}", f"{each.rate * 100:.4g}%", threshold


def _scenarios(result: Result) -> Iterator[_Row]:
    """Where there are several, the worst first."""
    trials = Counter(trial.scenario for trial in result.trials)
    passed = Counter(trial.scenario for trial in result.trials if trial.passed)
    for name in sorted(trials, key=lambda name: passed[name] / trials[name]) if len(trials) > 1 else ():
        yield _code(name), f"{passed[name]:,} of {trials[name]:,}"
