"""Trials, added up by scenario, by dimension, and by a lane's categories and metrics."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import msgspec

from sandbox.judge.results import DimensionResult, LaneResult, ScenarioResult, Share, TrialResult
from sandbox.judge.statistics import all_pass, interval
from sandbox.spec.envelope import Metric, PlannedLane
from sandbox.spec.fields import DIMENSIONS, Dimension
from sandbox.spec.scenario import Scenario

_KS = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)
_COUNTS: dict[str, Callable[[TrialResult], bool]] = {
    "clean": lambda trial: not trial.findings and not trial.gaps,
    "correct": lambda trial: not trial.gaps and all(check.passed for check in trial.checks),
}


@dataclass(frozen=True)
class Judged:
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
    judged: Sequence[Judged], thresholds: Mapping[Dimension, float]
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


def _share(judged: Sequence[Judged], metric: Metric, threshold: float | None = None) -> Share:
    cases = [
        each
        for each in judged
        if (not metric.categories or each.scenario.category in metric.categories)
        and (not metric.dimensions or each.scenario.dimension in metric.dimensions)
    ]
    passed = sum(
        each.passes == len(each.trials)
        if metric.counts == "passed"
        else all(map(_COUNTS[metric.counts], each.trials))
        for each in cases
    )
    return Share(
        passed / len(cases) if cases else 0.0, passed, len(cases), interval(passed, len(cases)), threshold
    )


def lane_result(judged: Sequence[Judged], lane: PlannedLane) -> LaneResult:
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
