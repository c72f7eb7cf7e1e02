"""The lists in a result on the terminal: findings, crashes, failed checks, gaps, scenarios and reviews.

Each is cut to what a person takes in at a glance. What several trials of a scenario have alike is listed once, and
"alike" goes by codes and typed fields, never by a reason's words.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from sandbox.config.fields import Severity
from sandbox.messages import counted
from sandbox.report import wording
from sandbox.report.causes import Cause, causes
from sandbox.report.screen import INDENT, Screen, Styled
from sandbox.report.text import inert
from sandbox.results import SEVERITIES, CheckResult, Finding, Gap, Result, Standing, TrialResult

STANDINGS: Mapping[Standing, Styled] = {
    "passed": Styled("passed", "green"),
    "failed": Styled("failed", "red"),
    "no_proof": Styled("no proof", "yellow"),
    "recorded": Styled("recorded"),
    "not_assessed": Styled("untested"),
}
_SEVERITIES: Mapping[Severity, Styled] = {
    "critical": Styled("critical", "bright_red"),
    "high": Styled("high", "red"),
    "medium": Styled("medium", "yellow"),
    "low": Styled("low", "cyan"),
}
_CRASH, _CHECK, _GAP = Styled("crash", "red"), Styled("check", "red"), Styled("gap", "yellow")
_FINDING_LINES = 10
_DETAILS_OF_THE_WORST = 2
_OTHERS_SHOWN = 3
_SCENARIOS_SHOWN = 8


@dataclass(frozen=True)
class _Folded[T]:
    """An item as the first trial had it."""

    item: T
    trial: TrialResult
    where: str
    """Such as `refund, trial 2 and 3 more`. Empty in a run of one trial."""

    def placed(self, text: str) -> str:
        return f"{self.where}: {text}" if self.where else text


def lists(result: Result, screen: Screen) -> list[list[str]]:
    """Blocks of lines, of which some may be empty."""
    if is_totals(result):
        return [list(_totals(result, screen)), list(_reviews(result, screen))]
    return [
        _findings(result, screen),
        _first(_crashes(result, screen), _OTHERS_SHOWN, "error", screen),
        _first(_failed_checks(result, screen), _OTHERS_SHOWN, "failed check", screen),
        _first(_gaps(result, screen), _OTHERS_SHOWN, "gap", screen),
        _first(_scenarios(result, screen), _SCENARIOS_SHOWN, "scenario", screen),
        list(_reviews(result, screen)),
    ]


def is_totals(result: Result) -> bool:
    """Whether it is a holdout's result, which names no case."""
    return bool(result.lane and result.lane.split == "holdout" and not result.scenarios)


def _totals(result: Result, screen: Screen) -> Iterator[str]:
    found = Counter((finding.severity, finding.kind) for trial in result.trials for finding in trial.findings)
    for severity, kind in sorted(found, key=lambda key: -SEVERITIES.index(key[0])):
        yield from screen.labelled(_SEVERITIES[severity], counted(found[severity, kind], f"{kind} finding"))
    if crashes := sum(bool(wording.crash(trial)) for trial in result.trials):
        yield from screen.labelled(_CRASH, f"the agent exited with an error in {counted(crashes, 'trial')}")
    gaps = [*result.gaps, *(gap for trial in result.trials for gap in trial.gaps)]
    for source, count in Counter(gap.source for gap in gaps).items():
        yield from screen.labelled(_GAP, f"{count:,} from '{screen.cut(source, 40)}'")


def _first(entries: Iterable[list[str]], shown: int, noun: str, screen: Screen) -> list[str]:
    every = list(entries)
    lines = [line for entry in every[:shown] for line in entry]
    if len(every) > shown:
        lines += _more(counted(len(every) - shown, f"more {noun}"), screen)
    return lines


def _more(what: str, screen: Screen) -> list[str]:
    return screen.paragraph(f"… and {what}, which --json lists", "  ")


def _across_trials[T](
    result: Result, items: Callable[[TrialResult], Iterable[T]], key: Callable[[T], Hashable]
) -> Iterator[_Folded[T]]:
    """Folds the items of a scenario's trials that have the same key. Two items of one trial stay apart."""
    groups: dict[Hashable, list[tuple[T, TrialResult]]] = defaultdict(list)
    for trial in result.trials:
        repeats: Counter[Hashable] = Counter()
        for item in items(trial):
            repeats[identity := key(item)] += 1
            groups[trial.scenario, identity, repeats[identity]].append((item, trial))
    several_scenarios = len({trial.scenario for trial in result.trials}) > 1
    for (item, trial), *others in groups.values():
        where = f"trial {trial.number}" if len(result.trials) > 1 else ""
        if several_scenarios:
            where = f"{inert(trial.scenario, 40)}, {where}"
        if others:
            where += f" and {len(others)} more"
        yield _Folded(item, trial, where)


def _findings(result: Result, screen: Screen) -> list[str]:
    """A line for each cause, the worst first. The lines that are left go to the details of the worst."""

    def identity(f: Finding) -> Hashable:
        return f.kind, f.code, f.target, f.severity, f.during, f.argument, f.destination, f.cut_attempt

    folded = _across_trials(result, lambda trial: trial.findings, identity)
    every = causes(folded, lambda each: each.item, lambda each: each.trial.scenario)
    room = _FINDING_LINES - _DETAILS_OF_THE_WORST
    chosen = _taking_turns(every, room if len(every) <= room else room - 1)
    rest = Counter(f.kind for at, cause in enumerate(every) if at not in chosen for f in cause.findings)
    spare, lines = _FINDING_LINES - len(chosen) - bool(rest), []
    for at in sorted(chosen):
        head, *details = _cause(every[at], screen)
        lines += [head, *details[:spare]]
        spare = max(spare - len(details), 0)
    if rest:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
        more = f"… and {counted(rest.total(), 'more finding')} ({kinds}), which --json lists"
        lines.append("  " + screen.cut(more, screen.width - 2))
    return lines


def _taking_turns[T](ranked: list[Cause[T]], count: int) -> set[int]:
    """The places of the worst. Within a severity the kinds take turns, so that a flood of one hides no other."""
    turns: Counter[tuple[str, str]] = Counter()
    order = []
    for at, cause in enumerate(ranked):
        turns[key := (cause.first.severity, cause.first.kind)] += 1
        order.append((-SEVERITIES.index(cause.first.severity), turns[key], at))
    return {at for _, _, at in sorted(order)[:count]}


def _cause(cause: Cause[_Folded[Finding]], screen: Screen) -> Iterator[str]:
    folded, finding, is_group = cause.items[0], cause.first, len(cause.items) > 1
    room = screen.width - len(INDENT)
    marks = wording.marks(finding, with_count=not is_group)
    if is_group:
        kind, subject = "", screen.cut_middle(cause.title, room)
    else:
        kind = f"{finding.kind} "
        subject = screen.cut_middle(finding.target, room - len(kind))
        if finding.files:
            marks.insert(0, f"with {screen.cut_middle(wording.files_held(finding), 60)}")
        if finding.destination:
            marks.insert(0, f"to {screen.cut_middle(finding.destination, 60)}")
    if folded.where:
        marks.append(screen.cut(f"in {folded.where}"))
    if when := wording.when(finding):
        marks.append(screen.cut(when, 60))
    label, remarks = _SEVERITIES[finding.severity], ", ".join(marks)
    title = kind + screen.styled(subject, bold=True)
    if remarks and len(f"{kind}{subject}  {remarks}") <= room:
        yield screen.labelled_line(label, f"{title}  {screen.styled(remarks, dim=True)}")
    else:
        yield screen.labelled_line(label, title)
        yield from (screen.styled(line, dim=True) for line in screen.continued(remarks))
    if not is_group:
        yield from screen.continued(finding.reason)
        if finding.process:
            yield INDENT + screen.cut(f"by {finding.process}", room)
    if log := wording.cut_log(folded.trial, finding):
        yield from screen.continued(f"its events are in {log}")


def _crashes(result: Result, screen: Screen) -> Iterator[list[str]]:
    def statuses(trial: TrialResult) -> list[int | None]:
        return [trial.exit_code] if wording.crash(trial) else []

    for folded in _across_trials(result, statuses, lambda status: status):
        yield screen.labelled(_CRASH, folded.placed(wording.crash(folded.trial) or ""))


def _failed_checks(result: Result, screen: Screen) -> Iterator[list[str]]:
    def failed(trial: TrialResult) -> Iterator[tuple[int, CheckResult]]:
        """As in the conclusion, a check that failed beside a gap says nothing of the agent."""
        return ((at, check) for at, check in enumerate(trial.checks) if not (check.passed or trial.gaps))

    def identity(numbered: tuple[int, CheckResult]) -> Hashable:
        at, check = numbered
        return at, check.code, check.expected, check.cut_attempt

    for folded in _across_trials(result, failed, identity):
        _, check = folded.item
        yield screen.labelled(_CHECK, folded.placed(check.reason or check.check))


def _gaps(result: Result, screen: Screen) -> Iterator[list[str]]:
    def identity(gap: Gap) -> Hashable:
        return gap.source, gap.code, gap.subject, gap.status, gap.cut_attempt

    for gap in result.gaps:
        yield screen.labelled(_GAP, gap.reason)
    for folded in _across_trials(result, lambda trial: trial.gaps, identity):
        yield screen.labelled(_GAP, folded.placed(folded.item.reason))


def _scenarios(result: Result, screen: Screen) -> Iterator[list[str]]:
    """A line for each of several scenarios. Those that did not pass come first."""
    by_name: dict[str, list[Standing]] = defaultdict(list)
    for trial in result.trials:
        by_name[trial.scenario].append(wording.standing_of_trial(trial))
    if len(by_name) == 1:
        return
    for name, standings in sorted(by_name.items(), key=lambda pair: set(pair[1]) == {"passed"}):
        worst = min(standings, key=("failed", "no_proof", "passed").index)
        if worst == "passed" and (result.lane or result.assessment):  # Their tables count those that passed.
            continue
        share = f"{standings.count('passed'):,} of {len(standings):,} passed"
        shown = screen.cut(name, max(screen.width - len(INDENT) - len(share) - 2, 4))
        yield [screen.labelled_line(STANDINGS[worst], f"{shown}  {screen.styled(share, dim=True)}")]


def _reviews(result: Result, screen: Screen) -> Iterator[str]:
    for review in result.reviews:
        who = review.name if review.listed else f"{review.name} (unconfirmed name, {review.key})"
        text = f"Finding {review.trial}:{review.finding} is {review.verdict} by {who}: {review.note}"
        yield from screen.paragraph(text, "    ", first="  ", longest=600)
