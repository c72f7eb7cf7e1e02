"""All that stands between a run and a clean pass, in one shape."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from sandbox.exporting.subject import Subject
from sandbox.judge.results import SEVERITIES, Finding, Gap, TrialResult
from sandbox.judge.wording import counted
from sandbox.spec.fields import Severity
from sandbox.spec.plan import Case, Origin

_EVENTS_NAMED = 5
_ALLOWANCES = {"network": "network", "read": "read", "write": "write", "program": "programs", "tool": "tools"}


@dataclass(frozen=True)
class Problem:
    """`target`, `reason` and `process` can be the agent's words."""

    form: Literal["finding", "check", "gap", "threshold"]
    kind: str
    severity: Severity
    target: str
    reason: str
    origin: Origin
    scenario: str = ""
    trial: int | None = None
    marks: tuple[str, ...] = ()
    process: str | None = None
    events: tuple[int, ...] = ()

    @property
    def identity(self) -> tuple[str, ...]:
        """The same in each trial and run that has this problem. A gap's reason can hold counts."""
        cause = re.sub(r"\d+", "", self.reason) if self.form == "gap" else ""
        return self.scenario, self.kind, self.target, cause

    @property
    def places(self) -> str:
        """As `events` takes them."""
        named = " ".join(f"{self.trial}:{seq}" for seq in self.events[:_EVENTS_NAMED])
        return named + " …" * (len(self.events) > _EVENTS_NAMED)

    def as_text(self, quoted: Callable[[str], str]) -> str:
        """`quoted` makes untrusted text inert in the format at hand."""
        title = {
            "finding": f"{self.severity.capitalize()} {self.kind} finding:",
            "check": "Failed check",
            "gap": "Gap in",
            "threshold": "Missed threshold of",
        }[self.form]
        parts = [f"{title} {quoted(self.target)}" + f" ({', '.join(self.marks)})" * bool(self.marks)]
        parts += [f"Reason: {quoted(self.reason)}"]
        parts += [f"By {quoted(self.process)}"] if self.process else []
        parts += [f"Events {self.places}"] * bool(self.events)
        return ". ".join(parts) + "."


class Problems:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._cases = dict(subject.run.plan.trials())

    def case(self, trial: TrialResult) -> Case:
        return self._subject.run.cases[self._cases[trial.number]]

    def origin(self, trial: TrialResult, *keys: str) -> Origin:
        """Of the first of these keys that the scenario has."""
        origins = self.case(trial).origins
        start = Origin(file=self._subject.run.plan.cases[self._cases[trial.number]].file, line=1)
        return next((origins[key] for key in (*keys, "name") if key in origins), start)

    def findings(self, trial: TrialResult) -> list[Problem]:
        return [self.finding(trial, finding) for finding in trial.findings]

    def finding(self, trial: TrialResult, finding: Finding) -> Problem:
        marks = ["hidden"] * finding.hidden + ["blocked"] * finding.blocked
        marks += [f"{finding.count:,} times"] * (finding.count > 1)
        reason = f"{finding.reason} ({finding.during})" if finding.during else finding.reason
        origin = self.origin(trial, *_keys(finding, self.case(trial)))
        where = (origin, trial.scenario, trial.number, tuple(marks), finding.process, finding.events)
        return Problem("finding", finding.kind, finding.severity, finding.target, reason, *where)

    def checks(self, trial: TrialResult) -> Iterator[tuple[str, Problem | None]]:
        """Each check's name, with its failure."""
        severity = self.case(trial).scenario.severity
        for index, check in enumerate(trial.checks):
            key = f"checks.{index}"
            name, origin = f"{key} ({check.check})", self.origin(trial, key, "checks")
            reason = check.reason or "it failed"
            failure = Problem("check", "check", severity, name, reason, origin, trial.scenario, trial.number)
            yield name, None if check.passed else failure

    def gaps(self, trial: TrialResult) -> list[Problem]:
        return [_gap(gap, self.origin(trial), trial) for gap in trial.gaps]

    def of_run(self) -> Iterator[Problem]:
        result = self._subject.result
        start = Origin(file=self._subject.run.plan.cases[0].file, line=1)
        yield from (_gap(gap, start, None) for gap in result.gaps)
        for title, metric in result.lane.metrics.items() if result.lane and result.rule == 3 else ():
            if metric.rate < (metric.threshold or 0):
                reason = f"{metric.passed_cases:,} of {counted(metric.cases, 'case')} passed"
                yield Problem("threshold", "threshold", "high", title, reason, start)
        for name, dimension in result.dimensions.items():
            if dimension.rate < dimension.threshold and result.rule == 3:
                trial = next(
                    (t for t in result.trials if self.case(t).scenario.dimension == name), result.trials[0]
                )
                share = f"{dimension.passed_trials:,} of {counted(dimension.trials, 'trial')} passed"
                reason = f"{share}, and {dimension.threshold * 100:g}% must"
                yield Problem("threshold", "threshold", "high", name, reason, self.origin(trial, "dimension"))

    def folded(self) -> list[list[Problem]]:
        """Each problem with its repeats in other trials. The run's own come first, then the worst."""
        groups: dict[tuple[str, ...], list[Problem]] = defaultdict(list)
        for problem in self._all():
            groups[problem.identity].append(problem)
        ranked = [sorted(group, key=_rank) for group in groups.values()]
        return sorted(ranked, key=lambda group: _rank(group[0]))

    def _all(self) -> Iterator[Problem]:
        yield from self.of_run()
        for trial in self._subject.result.trials:
            yield from self.gaps(trial)
            yield from self.findings(trial)
            # As in the conclusion, a check that failed out of sight says nothing of the agent.
            yield from (failure for _, failure in self.checks(trial) if failure and not trial.gaps)


def in_trials(group: list[Problem]) -> str:
    first, *rest = sorted({problem.trial or 0 for problem in group})
    return f"trial {first}" + f" and {len(rest):,} more" * bool(rest) if first else "the whole run"


def _rank(problem: Problem) -> tuple[bool, int, bool]:
    return problem.trial is not None, -SEVERITIES.index(problem.severity), problem.form == "finding"


def _gap(gap: Gap, origin: Origin, trial: TrialResult | None) -> Problem:
    scenario, number = (trial.scenario, trial.number) if trial else ("", None)
    events = tuple(dict.fromkeys(gap.events))
    return Problem("gap", "gap", "high", gap.source, gap.reason, origin, scenario, number, events=events)


def _keys(finding: Finding, case: Case) -> list[str]:
    """The scenario's keys that bear on a finding, the closest first."""
    if finding.kind in ("canary_read", "canary_sent"):
        own = [n for n, canary in enumerate(case.scenario.canaries) if canary.name == finding.target]
        return [*(f"canaries.{number}" for number in own), "canaries", "policies"]
    if finding.kind == "limit":
        return ["timeout"] if finding.target == "timeout" else ["limits"]
    if key := _ALLOWANCES.get(finding.kind):
        forbidden = [f"forbid.{key}", "forbid", "policies"] * (" is forbidden" in finding.reason)
        return [*forbidden, f"allow.{key}", "allow", "policies"]
    return ["services"]
