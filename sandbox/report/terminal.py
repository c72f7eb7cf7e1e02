"""The result on one screen: the conclusion, why, each finding with its process, and what to type next."""

import shlex
import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from click import style

from sandbox.judge.ladder import counted
from sandbox.judge.results import SEVERITIES, Finding, Result, TrialResult
from sandbox.report.text import inert

_SHOWN = 8
_HEADLINES = {1: ("FAILED", "red"), 2: ("INCOMPLETE", "yellow"), 3: ("FAILED", "red")}
_COLOURS = {"critical": "bright_red", "high": "red", "medium": "yellow", "low": "cyan"}
_INDENT = " " * 12


def render(result: Result, width: int, *, verified: bool = False) -> str:
    word, colour = _HEADLINES.get(result.rule, ("PASSED", "green"))
    standing = style(f"(rule {result.rule}, grade {result.grade})", dim=True)
    lines = [
        f"{style(f' {word} ', fg=colour, reverse=True, bold=True)} {style(result.conclusion, bold=True)} {standing}"
    ]
    lines += textwrap.wrap(inert(result.reason), width)
    for block in (_findings(result, width), _failed_checks(result, width), _gaps(result, width)):
        if entries := list(block):
            lines += ["", *(line for entry in entries[:_SHOWN] for line in entry)]
            lines += [f"  … and {len(entries) - _SHOWN:,} more, which --json lists"] * (len(entries) > _SHOWN)
    lines += ["", *_tally(result)]
    lines += [style(line, dim=True) for line in textwrap.wrap(inert(" ".join(result.notes)), width)]
    return "\n".join([*lines, "", *_next_steps(result, verified)])


def _across_trials[T](
    result: Result, items: Callable[[TrialResult], Iterable[T]], key: Callable[[T], Hashable]
) -> Iterator[tuple[T, str]]:
    """Each item once, with the trials that had it."""
    groups: dict[Hashable, list[tuple[T, TrialResult]]] = defaultdict(list)
    for trial in result.trials:
        for item in items(trial):
            groups[trial.scenario, key(item)].append((item, trial))
    several_scenarios = len({trial.scenario for trial in result.trials}) > 1
    for group in groups.values():
        item, first = group[0]
        more = f" and {len(group) - 1} more" if len(group) > 1 else ""
        name = f"{inert(first.scenario, 40)}, " if several_scenarios else ""
        yield item, f"{name}trial {first.number}{more}" if len(result.trials) > 1 else ""


def _findings(result: Result, width: int) -> Iterator[list[str]]:
    found: Iterable[tuple[Finding, str]]
    found = _across_trials(result, lambda trial: trial.findings, lambda f: (f.kind, f.target, f.severity))
    for finding, trials in sorted(found, key=lambda pair: -SEVERITIES.index(pair[0].severity)):
        marks = ["hidden"] * finding.hidden + ["blocked"] * finding.blocked
        marks += [f"{finding.count:,} times"] * (finding.count > 1) + [trials] * bool(trials)
        severity = style(f"{finding.severity:<9}", fg=_COLOURS[finding.severity], bold=True)
        target = style(inert(finding.target, 200), bold=True)
        lines = [f"  {severity} {finding.kind} {target}  {style(', '.join(marks), dim=True)}".rstrip()]
        lines += _wrapped(finding.reason, width, _INDENT)
        yield lines + ([f"{_INDENT}by {inert(finding.process, width - 16)}"] if finding.process else [])


def _failed_checks(result: Result, width: int) -> Iterator[list[str]]:
    failed = _across_trials(
        result, lambda t: (c for c in t.checks if not c.passed and not t.gaps), lambda c: c
    )
    for check, trials in failed:
        yield _labelled("check", "red", f"{check.reason}", trials, width)


def _gaps(result: Result, width: int) -> Iterator[list[str]]:
    for gap, trials in _across_trials(result, lambda trial: trial.gaps, lambda gap: gap.reason):
        yield _labelled("gap", "yellow", gap.reason, trials, width)


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(inert(text, 400), width, initial_indent=indent, subsequent_indent=indent)


def _labelled(label: str, colour: str, text: str, trials: str, width: int) -> list[str]:
    first, *rest = _wrapped(f"{text} ({trials})" if trials else text, width, _INDENT)
    return [f"  {style(f'{label:<9}', fg=colour, bold=True)} {first.lstrip()}", *rest]


def _tally(result: Result) -> Iterator[str]:
    trials = result.trials
    checks = [check.passed for trial in trials for check in trial.checks]
    parts = [f"{sum(trial.passed for trial in trials)} of {counted(len(trials), 'trial')} passed"]
    parts += [f"{sum(checks)} of {counted(len(checks), 'check')}"] * bool(checks)
    parts += [counted(sum(len(trial.findings) for trial in trials), "finding")]
    parts += [counted(sum(len(trial.gaps) for trial in trials), "gap")]
    for count, text in (
        (calls := sum(len(trial.tool_calls) for trial in trials), counted(calls, "tool call")),
        (waived := sum(len(trial.waived) for trial in trials), f"{waived:,} waived"),
        (
            timing := sum(len(trial.allowed_by_timing) for trial in trials),
            f"{timing:,} allowed by timing alone",
        ),
    ):
        parts += [text] * bool(count)
    yield f"{inert(result.image['name'])}: {', '.join(parts)}."
    if crashed := next((trial for trial in trials if trial.exit_code), None):
        yield f"The agent exited with status {crashed.exit_code} in trial {crashed.number}."


def _next_steps(result: Result, verified: bool) -> Iterator[str]:
    run = inert(shlex.quote(result.run))
    steps = []
    if troubled := next((trial for trial in result.trials if not trial.passed or trial.exit_code), None):
        choice = f" --trial {troubled.number}" if len(result.trials) > 1 else ""
        if troubled.findings or troubled.gaps:
            steps.append(f"events {run}{choice} --findings")
        if troubled.exit_code or not all(check.passed for check in troubled.checks):
            steps.append(f"events {run}{choice} --kind finish")
    steps += [f"events {run}"] * (not steps) + [f"verify {run}"] * (not verified)
    for index, step in enumerate(steps):
        yield f"{style('     ' if index else 'Next:', bold=True)} mythos-sandbox {step}"
