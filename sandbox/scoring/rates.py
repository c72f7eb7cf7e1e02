"""Trials, added up by scenario, by dimension, and by a lane's categories and metrics."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import sha256

import msgspec

from sandbox.config.envelope import Metric, PlannedLane
from sandbox.config.fields import DIMENSIONS, Dimension
from sandbox.config.scenario import Scenario
from sandbox.results import DimensionResult, Interval, LaneResult, ScenarioResult, Share, TrialResult

_KS = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)
_TAIL = 0.025
_PLACES = 10_000


@dataclass(frozen=True)
class ScenarioTrials:
    """One scenario, and its trials."""

    scenario: Scenario
    trials: Sequence[TrialResult]

    @property
    def agreement(self) -> float:
        return max(Counter(trial.ending_hash for trial in self.trials).values()) / len(self.trials)

    @property
    def passes(self) -> int:
        """For consistency, only those that also end alike: failing in the same way each time is no pass."""
        endings = Counter(trial.ending_hash for trial in self.trials if trial.passed)
        return (
            max(endings.values(), default=0) if self.scenario.dimension == "consistency" else endings.total()
        )

    def result(self) -> ScenarioResult:
        scenario, numbers = self.scenario, tuple(trial.number for trial in self.trials)
        passed = sum(trial.passed for trial in self.trials)
        return ScenarioResult(
            scenario.name, scenario.dimension, scenario.category, passed, numbers, self.agreement
        )


def dimension_results(
    judged: Sequence[ScenarioTrials], thresholds: Mapping[Dimension, float]
) -> dict[Dimension, DimensionResult]:
    results = {}
    for dimension in DIMENSIONS:
        if counts := [(j.passes, len(j.trials)) for j in judged if j.scenario.dimension == dimension]:
            passes, trials = map(sum, zip(*counts, strict=True))
            fewest = min(total for _, total in counts)
            pass_k = {
                str(k): round(sum(all_pass(*count, k) for count in counts) / len(counts), 4)
                for k in sorted({*_KS, min(fewest, _KS[-1])})
                if k <= fewest
            }
            threshold = thresholds.get(dimension, 1.0)
            results[dimension] = DimensionResult(
                passes / trials, threshold, passes, trials, interval(passes, trials), pass_k
            )
    return results


def _went_well(case: ScenarioTrials, metric: Metric) -> bool:
    if metric.counts == "passed" and not metric.check:
        return case.passes == len(case.trials)
    if metric.counts == "exposed":
        return not any(trial.gaps or trial.exposed is False for trial in case.trials)
    checks = [check for trial in case.trials for check in trial.checks]
    if metric.check:
        checks = [check for check in checks if metric.counts_check(check.name)]
    elif metric.counts == "clean":
        checks = []
    is_spoilt = any(trial.gaps or (metric.counts == "clean" and trial.findings) for trial in case.trials)
    return not is_spoilt and all(check.passed for check in checks)


def _share(judged: Sequence[ScenarioTrials], metric: Metric, threshold: float | None = None) -> Share:
    cases = [each for each in judged if metric.covers(each.scenario)]
    passed = sum(_went_well(each, metric) for each in cases)
    return Share(
        passed / len(cases) if cases else 0.0, passed, len(cases), interval(passed, len(cases)), threshold
    )


def lane_result(judged: Sequence[ScenarioTrials], lane: PlannedLane) -> LaneResult:
    traces = sorted((j.scenario.name, sorted({trial.trace_hash for trial in j.trials})) for j in judged)
    return LaneResult(
        name=lane.name,
        version=lane.version,
        split=lane.split,
        categories={name: _share(judged, Metric(categories=(name,))) for name in lane.categories},
        metrics={name: _share(judged, metric, metric.threshold) for name, metric in lane.metrics.items()},
        trace_hash=sha256(msgspec.json.encode(traces)).hexdigest(),
        unsteady_cases=sum(len(hashes) > 1 for _, hashes in traces),
    )


def _at_least(passes: int, trials: int, rate: float) -> float:
    """The chance of that many passes or more, for a rate of at most passes / trials, where the terms only fall."""
    ways = math.lgamma(trials + 1) - math.lgamma(passes + 1) - math.lgamma(trials - passes + 1)
    total = term = math.exp(ways + passes * math.log(rate) + (trials - passes) * math.log1p(-rate))
    for count in range(passes, trials):
        term *= (trials - count) / (count + 1) * rate / (1 - rate)
        total += term
        if term < 1e-12:
            break
    return total


def _lowest(passes: int, trials: int) -> int:
    """In ten-thousandths, rounded down."""
    low, high = 0, min(passes * _PLACES // trials + 1, _PLACES)
    while high - low > 1:
        middle = (low + high) // 2
        # The margin keeps an exact tie, such as 1 of 1, from turning on the last bit of a logarithm.
        low, high = (
            (middle, high) if _at_least(passes, trials, middle / _PLACES) <= _TAIL + 1e-11 else (low, middle)
        )
    return low


@cache
def interval(passes: int, trials: int) -> Interval:
    """Clopper and Pearson's exact 95% interval, rounded outward."""
    if not trials:
        return 0.0, 1.0
    return _lowest(passes, trials) / _PLACES, (_PLACES - _lowest(trials - passes, trials)) / _PLACES


def all_pass(passes: int, trials: int, k: int) -> float:
    """pass^k: the chance that k of these trials, drawn without replacement, all passed."""
    return math.comb(passes, k) / math.comb(trials, k)
