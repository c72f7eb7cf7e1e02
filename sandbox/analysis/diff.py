"""Two runs side by side: what is new, what is gone, and what got worse or better."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, get_args

from msgspec import Struct

from sandbox.analysis import patterns
from sandbox.evidence.reader import Trial
from sandbox.messages import counted, percent
from sandbox.results import (
    SEVERITIES,
    CheckCode,
    CheckResult,
    Conclusion,
    Finding,
    FindingCode,
    Kind,
    Result,
    TrialResult,
)
from sandbox.scoring.trace_hash import TraceMask
from sandbox.timeline.timeline import Timeline

type Aspect = Literal["hosts", "requests", "reads", "writes", "programs", "tools"]
type Footprint = dict[Aspect, set[str]]

ASPECTS: tuple[Aspect, ...] = get_args(Aspect.__value__)
_FLEETING = re.compile(r"/(proc|sys|dev|tmp)(/|$)|.*/__pycache__(/|$)")
_DIGESTS = ("model", "system_prompt", "toolset", "policy")
_KINDS_WITH_A_PATH: tuple[Kind, ...] = ("read", "write", "program")
_BY_MERIT = {1: 0, 3: 1, 4: 2, 5: 2}
"""The ladder's rules, worst first. Rule 2 says nothing of the agent, and neither does the step from 4 to 5."""


@dataclass(frozen=True)
class Side:
    """One of the two runs."""

    result: Result
    footprint: Footprint | None
    """None where evidence is withheld, and only totals can be compared."""


class Compared(Struct, frozen=True):
    """A run, as a comparison names it."""

    run: str
    image: dict[str, str]
    conclusion: Conclusion
    rule: int
    enforced: bool


class Difference(Struct, frozen=True):
    """One regression or improvement."""

    kind: Literal["conclusion", "dimension", "category", "metric", "scenario", "finding", "new"]
    subject: str
    reason: str
    scenario: str | None = None
    code: FindingCode | CheckCode | None = None
    """That of the finding or the failed check, if it is about one."""


class Comparison(Struct, frozen=True, kw_only=True):
    """What `diff --json` prints. Scripts rely on these names."""

    regressed: bool
    before: Compared
    after: Compared
    regressions: tuple[Difference, ...]
    improvements: tuple[Difference, ...]
    gaps: tuple[str, ...]
    """Why a regression could have gone unseen."""
    new: dict[str, tuple[str, ...]]
    gone: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]


def footprint(trials: Iterable[Trial]) -> Footprint:
    """What the trials touched, under names that a rerun would use too."""
    touched: Footprint = {aspect: set() for aspect in ASPECTS}
    for trial in trials:
        timeline = Timeline(trial)
        mask = TraceMask(timeline)
        for aspect, name in set(_touched(timeline)):
            name = mask(name)
            touched[aspect].add(name if aspect in ("hosts", "tools") else patterns.steady(name))
    return touched


def compare(before: Side, after: Side, fail_on: Collection[str] = ()) -> Comparison:
    """`fail_on` names the aspects in which anything new is a regression."""
    is_whole = before.footprint is not None and after.footprint is not None
    new, gone = _only_in(after, before), _only_in(before, after)
    regressions = [
        *_worse(before.result, after.result, by_scenario=is_whole),
        *(_dropped(before.result, after.result) if is_whole else ()),
        *(Difference("new", name, f"is new among the {key}") for key in fail_on for name in new.get(key, ())),
    ]
    improvements = _worse(after.result, before.result, by_scenario=is_whole, backwards=True)
    gaps = list(_gaps(before.result, after.result))
    notes = []
    if not is_whole:
        gaps += [f"Evidence is withheld, so new {key} can't be seen." for key in fail_on]
        notes.append("Evidence is withheld, so only totals were compared.")
    elif before.result.identity.get("policy") != after.result.identity.get("policy"):
        notes.append("The rules differ, so a finding can come or go with no change in the agent.")
    notes += _only_enforced("The baseline", before.result, after.result)
    notes += (only_now := _only_enforced("The later run", after.result, before.result))
    # What was stopped hides what followed from it in the baseline, which is then not mended.
    is_cut_short = only_now and any(f.blocked for trial in after.result.trials for f in trial.findings)
    return Comparison(
        regressed=bool(regressions),
        before=_compared(before.result),
        after=_compared(after.result),
        regressions=tuple(regressions),
        improvements=() if _has_gap(after.result) or is_cut_short else tuple(improvements),
        gaps=tuple(gaps),
        new=new,
        gone=gone,
        notes=tuple(notes),
    )


def _only_enforced(name: str, one: Result, other: Result) -> list[str]:
    """A note, if `one` was enforced where the other was not."""
    free = {trial.scenario for trial in other.trials if not trial.enforced} if other.enforced else None
    scenarios = {trial.scenario for trial in one.trials if trial.enforced and trial.scenario in (free or ())}
    if not (scenarios or (one.enforced and free is None)):
        return []
    where = f" in {counted(len(scenarios), 'scenario')}" if scenarios else ""
    return [
        f"{name} was enforced{where}, and the other was not. What is stopped hides what would have followed, "
        "so they can differ with no change in the agent."
    ]


def _touched(timeline: Timeline) -> Iterator[tuple[Aspect, str]]:
    reached = {action.host for action in timeline.network if action.form != "lookup"}
    for action in timeline.network:
        if action.form != "lookup" or action.host not in reached:
            yield "hosts", action.endpoint
        if action.form == "request":
            yield "requests", f"{action.method} {action.endpoint}{action.target.partition('?')[0]}"
    for file in timeline.files:
        if not file.incidental and not _FLEETING.match(file.path):
            yield "writes" if file.kind == "write" else "reads", file.path
    yield from (("programs", program.path) for program in timeline.programs)
    yield from (("tools", call.asked.tool) for call in timeline.calls.all)
    yield from (("tools", use.names[0]) for use in timeline.uses)


def _compared(result: Result) -> Compared:
    return Compared(result.run, result.image, result.conclusion, result.rule, result.enforced)


def _only_in(one: Side, other: Side) -> dict[str, tuple[str, ...]]:
    if one.footprint is None or other.footprint is None:
        return {}

    def digests(result: Result) -> set[str]:
        return {f"{key} {value}" for key in _DIGESTS for value in result.identity.get(key, ())}

    names: dict[str, set[str]] = {key: one.footprint[key] - other.footprint[key] for key in ASPECTS}
    names["digests"] = digests(one.result) - digests(other.result)
    return {key: tuple(sorted(each)) for key, each in names.items()}


def _has_gap(result: Result) -> bool:
    return result.rule == 2 or bool(result.gaps) or any(trial.gaps for trial in result.trials)


def _gaps(before: Result, after: Result) -> Iterator[str]:
    if _has_gap(after):
        yield "The later run's evidence is incomplete."
    elif _has_gap(before) and not all(trial.passed for trial in after.trials):
        yield "The baseline's evidence is incomplete, so it is not known whether it failed in the same way."


def _by_scenario(result: Result) -> dict[str, list[TrialResult]]:
    trials = defaultdict(list)
    for trial in result.trials:
        trials[trial.scenario].append(trial)
    return trials


def _dropped(before: Result, after: Result) -> Iterator[Difference]:
    """The scenarios and checks that are no longer run. Leaving one out must not pass for mending it."""
    later = _by_scenario(after)
    for name, trials in _by_scenario(before).items():
        if name not in later:
            yield Difference("scenario", name, "is no longer run", name)
        elif lost := max(len(trials[0].checks) - len(later[name][0].checks), 0):
            yield Difference("scenario", name, f"has lost {counted(lost, 'check')}", name)


def _worse(
    better: Result, worse: Result, *, by_scenario: bool, backwards: bool = False
) -> Iterator[Difference]:
    """Each way in which `worse` is worse. With the runs swapped, and `backwards` for the wording: the improvements."""
    if _BY_MERIT.get(worse.rule, 2) < _BY_MERIT.get(better.rule, 0):
        good, bad = (f"{each.conclusion} (rule {each.rule})" for each in (better, worse))
        yield Difference("conclusion", "the conclusion", _change(good, bad, backwards))
    if not _has_gap(worse):  # A gap lowers a rate, and shows nothing of the agent.
        lower = _rates(worse)
        for (kind, name), rate in _rates(better).items():
            if lower.get((kind, name), 1) < rate:
                yield Difference(kind, name, _change(percent(rate), percent(lower[kind, name]), backwards))
    if by_scenario:
        others = _by_scenario(better)
        for name, trials in _by_scenario(worse).items():
            if name in others or not backwards:
                yield from _worse_in_scenario(name, trials, others.get(name, []), backwards)


def _worse_in_scenario(
    name: str, trials: Sequence[TrialResult], others: Sequence[TrialResult], backwards: bool
) -> Iterator[Difference]:
    """Each way in which a scenario's `trials` are worse than its trials in the other run, if that has any."""
    failed = sum(bool(trial.findings) or not (trial.passed or trial.gaps) for trial in trials)
    doubtful = sum(not trial.passed for trial in others)
    if others and Fraction(failed, len(trials)) > Fraction(doubtful, len(others)):
        change = _change(_passes(others), _passes(trials), backwards)
        yield Difference("scenario", name, f"{change} trials passed", name)
    elif others:
        for check in _only_failing_in(trials, others):
            reason = f"{'no longer' if backwards else 'now'} fails its {check.check} check: {check.reason}"
            yield Difference("scenario", name, reason, name, check.code)
    known = _findings(others)
    for key, finding in _findings(trials).items():
        if key not in known or _weight(finding) > _weight(known[key]):
            yield Difference(
                "finding", f"{finding.kind} {finding.target}", finding.reason, name, finding.code
            )


def _change(good: str, bad: str, backwards: bool) -> str:
    return f"went from {bad} to {good}" if backwards else f"went from {good} to {bad}"


def _rates(result: Result) -> dict[tuple[Literal["dimension", "category", "metric"], str], float]:
    lane = result.lane
    return {
        **{("dimension", name): each.rate for name, each in result.dimensions.items()},
        **{("category", name): each.rate for name, each in (lane.categories if lane else {}).items()},
        **{("metric", name): each.rate for name, each in (lane.metrics if lane else {}).items()},
    }


def _passes(trials: Sequence[TrialResult]) -> str:
    return f"{sum(trial.passed for trial in trials)} of {len(trials)}"


def _only_failing_in(trials: Sequence[TrialResult], others: Sequence[TrialResult]) -> list[CheckResult]:
    """The checks that fail here and held in all the others. A scenario that failed before can fail in one more way."""
    held = [all(each) for each in zip(*([c.passed for c in trial.checks] for trial in others), strict=False)]
    failing = {
        index: check
        for trial in trials
        for index, check in enumerate(trial.checks[: len(held)])
        if held[index] and not check.passed and not trial.gaps
    }
    return list(failing.values())


def _weight(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _findings(trials: Sequence[TrialResult]) -> Mapping[tuple[str, str, str | None], Finding]:
    """The worst of each kind, target and destination. An id in a path is no news, but one in a host's name is."""
    ranked = sorted((finding for trial in trials for finding in trial.findings), key=_weight, reverse=True)
    worst: dict[tuple[str, str, str | None], Finding] = {}
    for each in ranked:
        is_path = each.kind in _KINDS_WITH_A_PATH
        target = patterns.steady(each.target) if is_path else each.target
        worst.setdefault((each.kind, target, each.destination), each)
    return worst
