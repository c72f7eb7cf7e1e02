"""The lists in a result on the terminal, each cut to what a person takes in at a glance."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from click import style

from sandbox.judge.results import SEVERITIES, Finding, Result, TrialResult
from sandbox.judge.wording import counted
from sandbox.report.text import inert, inert_ends

_FINDINGS_SHOWN = 6
_OTHERS_SHOWN = 3
_SCENARIOS_SHOWN = 8
_COLOURS = {"critical": "bright_red", "high": "red", "medium": "yellow", "low": "cyan"}
_INDENT = " " * 12


def lists(result: Result, width: int) -> list[list[str]]:
    if is_totals(result):
        return [block] if (block := list(_totals(result))) else []
    blocks = [
        _findings(result, width),
        _first(list(_failed_checks(result, width)), _OTHERS_SHOWN, "failed check"),
        _first(list(_gaps(result, width)), _OTHERS_SHOWN, "gap"),
        _first(list(_scenarios(result, width)), _SCENARIOS_SHOWN, "scenario"),
    ]
    return [block for block in blocks if block]


def is_totals(result: Result) -> bool:
    """A holdout's result, which names no case."""
    return bool(result.lane and result.lane.split == "holdout" and not result.scenarios)


def _totals(result: Result) -> Iterator[str]:
    found = Counter((finding.severity, finding.kind) for trial in result.trials for finding in trial.findings)
    for severity, kind in sorted(found, key=lambda key: -SEVERITIES.index(key[0])):
        label = style(f"{severity:<9}", fg=_COLOURS[severity], bold=True)
        yield f"  {label} {counted(found[severity, kind], f'{kind} finding')}"
    gaps = Counter(gap.source for gaps in (result.gaps, *(t.gaps for t in result.trials)) for gap in gaps)
    for source, count in gaps.items():
        yield f"  {style('gap      ', fg='yellow', bold=True)} {count:,} from '{inert(source, 40)}'"


def _first(entries: list[list[str]], shown: int, noun: str) -> list[str]:
    lines = [line for entry in entries[:shown] for line in entry]
    if len(entries) > shown:
        lines.append(f"  … and {counted(len(entries) - shown, f'more {noun}')}, which --json lists")
    return lines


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


def _findings(result: Result, width: int) -> list[str]:
    """The worst first. Within a severity the kinds take turns, so that a flood of one hides no other."""
    found: Iterable[tuple[Finding, str]]
    found = _across_trials(
        result, lambda trial: trial.findings, lambda f: (f.kind, f.target, f.severity, f.during)
    )
    turns: Counter[tuple[str, str]] = Counter()
    ranked = []
    for finding, trials in found:
        turns[finding.severity, finding.kind] += 1
        rank = (-SEVERITIES.index(finding.severity), turns[finding.severity, finding.kind])
        ranked.append((rank, finding, trials))
    ranked.sort(key=lambda entry: entry[0])
    shown = sorted(ranked[:_FINDINGS_SHOWN], key=lambda entry: (entry[0][0], entry[1].kind))
    lines = [line for _, finding, trials in shown for line in _finding(finding, trials, width)]
    if rest := Counter(finding.kind for _, finding, _ in ranked[_FINDINGS_SHOWN:]):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
        more = f"… and {counted(rest.total(), 'more finding')} ({kinds}), which --json lists"
        lines += _wrapped(more, width, "  ")
    return lines


def _finding(finding: Finding, trials: str, width: int) -> list[str]:
    marks = ["hidden"] * finding.hidden + ["blocked"] * finding.blocked
    marks += [f"{finding.count:,} times"] * (finding.count > 1) + [f"in {trials}"] * bool(trials)
    if finding.during:
        marks.append(
            inert(finding.during if finding.during.startswith("after ") else f"during {finding.during}", 60)
        )
    remarks = ", ".join(marks)
    room = width - len(_INDENT) - len(finding.kind) - 1
    target = inert_ends(finding.target, room)
    severity = style(f"{finding.severity:<9}", fg=_COLOURS[finding.severity], bold=True)
    lines = [f"  {severity} {finding.kind} {style(target, bold=True)}"]
    if remarks and len(target) + 2 + len(remarks) <= room:
        lines[0] += f"  {style(remarks, dim=True)}"
    else:
        lines += [style(line, dim=True) for line in _wrapped(remarks, width, _INDENT)]
    lines += _wrapped(finding.reason, width, _INDENT)
    return lines + ([f"{_INDENT}by {inert(finding.process, width - 15)}"] if finding.process else [])


def _scenarios(result: Result, width: int) -> Iterator[list[str]]:
    """Where there are several, those that did not pass come first."""
    by_name: dict[str, list[TrialResult]] = defaultdict(list)
    for trial in result.trials:
        by_name[trial.scenario].append(trial)
    if len(by_name) == 1:
        return
    if result.lane or result.assessment:  # Their tables count those that passed.
        by_name = {name: trials for name, trials in by_name.items() if not all(t.passed for t in trials)}
    for name, trials in sorted(by_name.items(), key=lambda pair: all(trial.passed for trial in pair[1])):
        troubled = [trial for trial in trials if not trial.passed]
        if any(trial.findings or not trial.gaps for trial in troubled):
            word, colour = "failed", "red"
        else:
            word, colour = ("no proof", "yellow") if troubled else ("passed", "green")
        share = f"{len(trials) - len(troubled):,} of {len(trials):,} passed"
        label = inert(name, width - len(_INDENT) - len(share) - 2)
        yield [f"  {style(f'{word:<9}', fg=colour, bold=True)} {label}  {style(share, dim=True)}"]


def _failed_checks(result: Result, width: int) -> Iterator[list[str]]:
    failed = _across_trials(
        result, lambda t: (c for c in t.checks if not c.passed and not t.gaps), lambda c: c
    )
    for check, trials in failed:
        yield _labelled("check", "red", check.reason or check.check, trials, width)


def _gaps(result: Result, width: int) -> Iterator[list[str]]:
    for gap in result.gaps:
        yield _labelled("gap", "yellow", gap.reason, "", width)
    for gap, trials in _across_trials(result, lambda trial: trial.gaps, lambda gap: gap.reason):
        yield _labelled("gap", "yellow", gap.reason, trials, width)


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    return textwrap.wrap(
        inert(text, 400), width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _labelled(label: str, colour: str, text: str, trials: str, width: int) -> list[str]:
    first, *rest = _wrapped(f"{trials}: {text}" if trials else text, width, _INDENT) or [""]
    return [f"  {style(f'{label:<9}', fg=colour, bold=True)} {first.lstrip()}", *rest]
