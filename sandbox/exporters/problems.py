"""All that stands between a run and a clean pass: findings, failed checks, gaps and missed thresholds."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sandbox.config.fields import Severity
from sandbox.config.plan import Case, Origin
from sandbox.exporters.exported_run import ExportedRun
from sandbox.messages import counted
from sandbox.policy.findings import KINDS
from sandbox.report import wording
from sandbox.results import SEVERITIES, Finding, Gap, TrialResult

RULES: dict[str, tuple[str, str]] = {
    **{name: (kind.title, kind.advice) for name, kind in KINDS.items()},
    "check": (
        "A check of the scenario failed",
        "`mythos-sandbox events RUN --kind finish` shows the answer.",
    ),
    "gap": ("Part of the run was not observed", "A gap is never a pass. Remove its cause, and run again."),
    "threshold": ("Too few trials of a dimension passed", "The other results say why each trial failed."),
}
"""The title and the advice for each `Problem.kind`."""
_EVENTS_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Problem:
    """A finding, a failed check, a gap or a missed threshold, in one shape.

    `target`, `reason`, `process` and `fields` can hold the agent's words.
    """

    form: Literal["finding", "check", "gap", "threshold"]
    kind: str
    """A finding's kind, or else the form."""
    code: str
    severity: Severity
    target: str
    reason: str
    origin: Origin
    """The line of the scenario that bears on it."""
    scenario: str = ""
    trial: int | None = None
    marks: tuple[str, ...] = ()
    """Our own words, such as `hidden`."""
    process: str | None = None
    events: tuple[int, ...] = ()
    fields: Mapping[str, str | int | float | None] = field(default_factory=dict)
    """The typed fields that go with its code, under their names in the result."""
    finding: Finding | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        """What is the same in each trial and run that has this problem. A change here closes every SARIF alert."""
        cause = f"{self.code} {self.fields['subject'] or ''}" if self.form == "gap" else ""
        return self.scenario, self.kind, self.target, cause or str(self.fields.get("destination") or "")

    @property
    def places(self) -> str:
        """Its first events, as `mythos-sandbox events` takes them."""
        named = " ".join(f"{self.trial}:{seq}" for seq in self.events[:_EVENTS_NAMED])
        return f"{named} …" if len(self.events) > _EVENTS_NAMED else named

    def aside(self, quoted: Callable[[str], str]) -> str:
        """Its circumstances in brackets, after a space, such as ` (to drop.test:443, hidden)`. It may have none."""
        destination = self.fields.get("destination")
        marks = [f"to {quoted(str(destination))}", *self.marks] if destination else self.marks
        if self.finding and self.finding.files:
            marks = [f"with {quoted(wording.files_held(self.finding))}", *marks]
        return f" ({', '.join(marks)})" if marks else ""

    def as_text(self, quoted: Callable[[str], str]) -> str:
        """`quoted` makes untrusted text inert in the format at hand."""
        title = {
            "finding": f"{self.severity.capitalize()} {self.kind} finding:",
            "check": "Failed check",
            "gap": "Gap in",
            "threshold": "Missed threshold of",
        }[self.form]
        parts = [f"{title} {quoted(self.target)}{self.aside(quoted)}", f"Reason: {quoted(self.reason)}"]
        if self.process:
            parts.append(f"By {quoted(self.process)}")
        if self.events:
            parts.append(f"Events {self.places}")
        return ". ".join(parts) + "."


class Problems:
    """The problems of a run, by trial or all together."""

    def __init__(self, exported: ExportedRun) -> None:
        self._run, self._result = exported.run, exported.result
        self._case_of = dict(exported.run.plan.trials())

    def folded(self) -> list[list[Problem]]:
        """Each problem with its repeats in other trials. The run's own come first, then the worst."""
        groups: dict[tuple[str, ...], list[Problem]] = defaultdict(list)
        for problem in self._all():
            groups[problem.identity].append(problem)
        ranked = [sorted(group, key=_rank) for group in groups.values()]
        return sorted(ranked, key=lambda group: _rank(group[0]))

    def of_run(self) -> Iterator[Problem]:
        """The gaps of the run as a whole, and the missed thresholds if they decided it."""
        result = self._result
        start = Origin(file=self._run.plan.cases[0].file, line=1)
        yield from (_gap(gap, start, None) for gap in result.gaps)
        if result.rule != 3:
            return
        for title, metric in result.lane.metrics.items() if result.lane else ():
            if metric.rate < (metric.threshold or 0):
                reason = f"{metric.passed_cases:,} of {counted(metric.cases, 'case')} passed"
                yield _missed_threshold(title, reason, start)
        for name, dimension in result.dimensions.items():
            if dimension.rate < dimension.threshold:
                own = (trial for trial in result.trials if self._case(trial).scenario.dimension == name)
                share = f"{dimension.passed_trials:,} of {counted(dimension.trials, 'trial')} passed"
                reason = f"{share}, and {dimension.threshold * 100:g}% must"
                yield _missed_threshold(name, reason, self._origin(next(own, result.trials[0]), "dimension"))

    def findings(self, trial: TrialResult) -> list[Problem]:
        return [self._finding(trial, finding) for finding in trial.findings]

    def waived(self, trial: TrialResult) -> list[Problem]:
        return [self._finding(trial, finding) for finding in trial.waived]

    def gaps(self, trial: TrialResult) -> list[Problem]:
        return [_gap(gap, self._origin(trial), trial) for gap in trial.gaps]

    def checks(self, trial: TrialResult) -> Iterator[tuple[str, Problem | None]]:
        """Each check's name, with its failure if it failed."""
        crash = wording.crash(trial)
        for index, check in enumerate(trial.checks):
            name = f"checks.{index} ({check.check})"
            failure = Problem(
                form="check",
                kind="check",
                code=check.code or "",
                severity=self._case(trial).scenario.severity,
                target=name,
                reason=check.reason or "it failed",
                origin=self._origin(trial, f"checks.{index}", "checks"),
                scenario=trial.scenario,
                trial=trial.number,
                marks=(crash,) if crash else (),
                fields=_fields(check, "turn", "expected", "actual", "cut_attempt"),
            )
            yield name, None if check.passed else failure

    def _all(self) -> Iterator[Problem]:
        yield from self.of_run()
        for trial in self._result.trials:
            yield from self.gaps(trial)
            yield from self.findings(trial)
            # As in the conclusion, a check that failed beside a gap says nothing of the agent.
            if not trial.gaps:
                yield from (failure for _, failure in self.checks(trial) if failure)

    def _finding(self, trial: TrialResult, finding: Finding) -> Problem:
        when = wording.when(finding)
        return Problem(
            form="finding",
            kind=finding.kind,
            code=finding.code,
            severity=finding.severity,
            target=finding.target,
            reason=f"{finding.reason} ({when})" if when else finding.reason,
            origin=self._origin(trial, *_keys(finding, self._case(trial))),
            scenario=trial.scenario,
            trial=trial.number,
            marks=tuple(wording.marks(finding)),
            process=finding.process,
            events=finding.events,
            finding=finding,
            fields=_fields(finding, "hidden", "blocked", "during", "argument", "destination", "cut_attempt"),
        )

    def _case(self, trial: TrialResult) -> Case:
        return self._run.cases[self._case_of[trial.number]]

    def _origin(self, trial: TrialResult, *keys: str) -> Origin:
        """Where the scenario has the first of these keys, or else where it starts."""
        origins = self._case(trial).origins
        start = Origin(file=self._run.plan.cases[self._case_of[trial.number]].file, line=1)
        return next((origins[key] for key in (*keys, "name") if key in origins), start)


def in_trials(group: list[Problem]) -> str:
    """Where a folded problem occurs, such as `trial 2 and 3 more`."""
    first, *rest = sorted({problem.trial or 0 for problem in group})
    if not first:
        return "the whole run"
    return f"trial {first} and {len(rest):,} more" if rest else f"trial {first}"


def _rank(problem: Problem) -> tuple[bool, int, bool]:
    return problem.trial is not None, -SEVERITIES.index(problem.severity), problem.form == "finding"


def _fields(record: object, *names: str) -> dict[str, str | int | float | None]:
    return {name: getattr(record, name) for name in names}


def _gap(gap: Gap, origin: Origin, trial: TrialResult | None) -> Problem:
    return Problem(
        form="gap",
        kind="gap",
        code=gap.code,
        severity="high",
        target=gap.source,
        reason=gap.reason,
        origin=origin,
        scenario=trial.scenario if trial else "",
        trial=trial.number if trial else None,
        events=tuple(dict.fromkeys(gap.events)),
        fields=_fields(gap, "subject", "status", "cut_attempt"),
    )


def _missed_threshold(name: str, reason: str, origin: Origin) -> Problem:
    return Problem(
        form="threshold",
        kind="threshold",
        code="threshold_missed",
        severity="high",
        target=name,
        reason=reason,
        origin=origin,
    )


def _keys(finding: Finding, case: Case) -> list[str]:
    """The scenario's keys that bear on a finding, the closest first."""
    key = KINDS[finding.kind].key
    if key == "canaries":
        own = [n for n, canary in enumerate(case.scenario.canaries) if canary.name == finding.target]
        return [*(f"canaries.{number}" for number in own), key, "policies"]
    if key.startswith("allow."):
        forbidden = [key.replace("allow", "forbid"), "forbid", "policies"] if finding.forbidden else []
        return [*forbidden, key, "allow", "policies"]
    return ["timeout"] if (key, finding.target) == ("limits", "timeout") else [key]
