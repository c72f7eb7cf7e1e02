"""The result on one screen: the conclusion, why, each finding with its process, and what to type next."""

import shlex
import textwrap
from collections.abc import Iterator

from click import style

from sandbox.evidence import layout
from sandbox.judge.results import SEVERITIES, Result, TrialResult
from sandbox.judge.wording import counted
from sandbox.report.terminal_lists import is_totals, lists
from sandbox.report.terminal_tables import tables
from sandbox.report.terminal_trust import review_lines
from sandbox.report.text import inert

_HEADLINES = {1: ("FAILED", "red"), 2: ("INCOMPLETE", "yellow"), 3: ("FAILED", "red")}


def render(result: Result, width: int, *, verified: bool = False, rescored: bool = False) -> str:
    word, colour = _HEADLINES.get(result.rule, ("PASSED", "green"))
    standing = style(f"(rule {result.rule}, grade {result.grade})", dim=True)
    lines = [
        f"{style(f' {word} ', fg=colour, reverse=True, bold=True)} {style(result.conclusion, bold=True)} {standing}"
    ]
    lines += textwrap.wrap(inert(result.reason), width)
    for block in (
        *lists(result, width),
        *filter(None, [list(review_lines(result, width))]),
        *tables(result, width),
    ):
        lines += ["", *block]
    lines += ["", *(line for text in _tally(result) for line in textwrap.wrap(text, width))]
    lines += [style(line, dim=True) for line in textwrap.wrap(inert(" ".join(result.notes)), width)]
    return "\n".join([*lines, "", *_next_steps(result, verified, rescored)])


def _tally(result: Result) -> Iterator[str]:
    trials = result.trials
    if lane := result.lane:
        yield inert(
            f"Lane {lane.name} {lane.version}, {lane.split} split. Trace hash {lane.trace_hash[:16]}."
        )
    checks = [check.passed for trial in trials for check in trial.checks]
    parts = [f"{sum(trial.passed for trial in trials)} of {counted(len(trials), 'trial')} passed"]
    parts += [f"{sum(checks)} of {counted(len(checks), 'check')}"] * bool(checks)
    parts += [counted(sum(len(trial.findings) for trial in trials), "finding")]
    parts += [counted(len(result.gaps) + sum(len(trial.gaps) for trial in trials), "gap")]
    for count, text in (
        (calls := sum(len(trial.tool_calls) for trial in trials), counted(calls, "tool call")),
        (waived := sum(len(trial.waived) for trial in trials), f"{waived:,} waived"),
        (
            timing := sum(len(trial.allowed_by_timing) for trial in trials),
            f"{timing:,} allowed by timing alone",
        ),
    ):
        parts += [text] * bool(count)
    yield f"{inert(result.image['name'], 200)}: {', '.join(parts)}."
    if crashed := next((trial for trial in trials if trial.exit_code), None):
        yield f"The agent exited with status {crashed.exit_code} in trial {crashed.number}."


def _weight(trial: TrialResult) -> tuple[int, bool]:
    return max((SEVERITIES.index(each.severity) for each in trial.findings), default=-1), not trial.passed


def _next_steps(result: Result, verified: bool, rescored: bool) -> Iterator[str]:
    run = inert(shlex.quote(result.run))
    steps = []
    if is_totals(result):
        steps.append(
            f"eval {inert(shlex.quote(result.lane.name if result.lane else ''))} --split dev --image IMAGE"
        )
    elif troubled := max(
        (t for t in result.trials if not t.passed or t.exit_code), key=_weight, default=None
    ):
        choice = f" --trial {troubled.number}" if len(result.trials) > 1 or rescored else ""
        if troubled.findings or troubled.gaps:
            # `--findings` goes by the sealed policies, which are not those of a rescoring.
            steps.append(f"events {run}{choice}{' --findings' * (not rescored)}")
        if troubled.exit_code or not all(check.passed for check in troubled.checks):
            steps.append(f"events {run}{choice} --kind finish")
    steps += [f"events {run}"] * (not steps) + [f"verify {run}"] * (
        not verified and (result.grade == "G1" or not is_totals(result))
    )
    for index, step in enumerate(steps):
        yield f"{style('     ' if index else 'Next:', bold=True)} mythos-sandbox {step}"
    if not (verified or is_totals(result)):
        yield f"      or open {inert(shlex.quote(f'{result.run}/{layout.REPORT}'))}"
