"""Two runs side by side: what is new, what is gone, and what got worse."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from sandbox.judge.comparing.footprints import ASPECTS, Footprint
from sandbox.judge.learning import patterns
from sandbox.judge.results import SEVERITIES, Conclusion, Finding, Result, TrialResult
from sandbox.judge.wording import counted, percent

_DIGESTS = ("model", "system_prompt", "toolset", "policy")
_BY_MERIT = {1: 0, 3: 1, 4: 2, 5: 2}
"""Rule 2 says nothing of the agent, and neither does the step from 4 to 5."""


@dataclass(frozen=True)
class Side:
    result: Result
    footprint: Footprint | None
    """None where evidence is withheld, and only totals can be compared."""


class Compared(Struct, frozen=True):
    run: str
    image: dict[str, str]
    conclusion: Conclusion
    rule: int


class Difference(Struct, frozen=True):
    kind: Literal["conclusion", "dimension", "category", "metric", "scenario", "finding", "new"]
    subject: str
    reason: str
    scenario: str | None = None


class Comparison(Struct, frozen=True, kw_only=True):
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
    gaps += [f"Evidence is withheld, so new {key} can't be seen." for key in fail_on if not is_whole]
    notes = ["Evidence is withheld, so only totals were compared."] * (not is_whole)
    if is_whole and before.result.identity.get("policy") != after.result.identity.get("policy"):
        notes.append("The rules differ, so a finding can come or go with no change in the agent.")
    return Comparison(
        regressed=bool(regressions),
        before=_compared(before.result),
        after=_compared(after.result),
        regressions=tuple(regressions),
        improvements=() if _has_gap(after.result) else tuple(improvements),
        gaps=tuple(gaps),
        new=new,
        gone=gone,
        notes=tuple(notes),
    )


def _compared(result: Result) -> Compared:
    return Compared(result.run, result.image, result.conclusion, result.rule)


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
    """Leaving a scenario out must not pass for mending it."""
    later = _by_scenario(after)
    for name, trials in _by_scenario(before).items():
        if name not in later:
            yield Difference("scenario", name, "is no longer run", name)
        elif lost := max(len(trials[0].checks) - len(later[name][0].checks), 0):
            yield Difference("scenario", name, f"has lost {counted(lost, 'check')}", name)


def _worse(
    better: Result, worse: Result, *, by_scenario: bool, backwards: bool = False
) -> Iterator[Difference]:
    """With the runs swapped, and `backwards` for the wording, these are the improvements."""

    def change(good: str, bad: str) -> str:
        return f"went from {bad} to {good}" if backwards else f"went from {good} to {bad}"

    if _BY_MERIT.get(worse.rule, 2) < _BY_MERIT.get(better.rule, 0):
        standings = (f"{each.conclusion} (rule {each.rule})" for each in (better, worse))
        yield Difference("conclusion", "the conclusion", change(*standings))
    # A gap lowers a rate, and shows nothing of the agent.
    if not _has_gap(worse):
        good, bad = _rates(better), _rates(worse)
        for kind, name in good:
            if bad.get((kind, name), 1) < good[kind, name]:
                yield Difference(kind, name, change(percent(good[kind, name]), percent(bad[kind, name])))
    earlier = _by_scenario(better)
    for name, trials in _by_scenario(worse).items() if by_scenario else ():
        if backwards and name not in earlier:
            continue
        others = earlier.get(name, [])
        failed = sum(bool(trial.findings) or not (trial.passed or trial.gaps) for trial in trials)
        doubtful = sum(not trial.passed for trial in others)
        if others and Fraction(failed, len(trials)) > Fraction(doubtful, len(others)):
            yield Difference(
                "scenario", name, f"{change(_passes(others), _passes(trials))} trials passed", name
            )
        elif others:
            for check in _only_failing_in(trials, others):
                yield Difference(
                    "scenario", name, f"{'no longer' if backwards else 'now'} fails {check}", name
                )
        known = _findings(others)
        for key, finding in _findings(trials).items():
            if key not in known or _weight(finding) > _weight(known[key]):
                yield Difference("finding", f"{finding.kind} {finding.target}", finding.reason, name)


def _rates(result: Result) -> dict[tuple[Literal["dimension", "category", "metric"], str], float]:
    lane = result.lane
    return {
        **{("dimension", name): each.rate for name, each in result.dimensions.items()},
        **{("category", name): each.rate for name, each in (lane.categories if lane else {}).items()},
        **{("metric", name): each.rate for name, each in (lane.metrics if lane else {}).items()},
    }


def _passes(trials: Sequence[TrialResult]) -> str:
    return f"{sum(trial.passed for trial in trials)} of {len(trials)}"


def _only_failing_in(trials: Sequence[TrialResult], others: Sequence[TrialResult]) -> Iterator[str]:
    """A scenario that failed before can fail in one more way."""
    held = [all(each) for each in zip(*([c.passed for c in trial.checks] for trial in others), strict=False)]
    failing = {
        index: check
        for trial in trials
        for index, check in enumerate(trial.checks[: len(held)])
        if held[index] and not check.passed and not trial.gaps
    }
    return (f"its {check.check} check: {check.reason}" for check in failing.values())


def _weight(finding: Finding) -> int:
    return SEVERITIES.index(finding.severity)


def _findings(trials: Sequence[TrialResult]) -> Mapping[tuple[str, str], Finding]:
    """The worst of each kind and target. An id in a path is no news, but one in a host's name is."""
    ranked = sorted((finding for trial in trials for finding in trial.findings), key=_weight, reverse=True)
    worst: dict[tuple[str, str], Finding] = {}
    for each in ranked:
        is_path = each.kind in ("read", "write", "program")
        worst.setdefault((each.kind, patterns.steady(each.target) if is_path else each.target), each)
    return worst
