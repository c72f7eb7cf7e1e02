"""What the page shows before any trial is opened."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from sandbox.evidence.reading import Run
from sandbox.judge.results import SEVERITIES, Result, TrialResult
from sandbox.judge.wording import counted
from sandbox.report.page.texts import all_inert
from sandbox.report.terminal_trust import vouching

MOST_PROBLEMS = 1000
MOST_TRIALS = 2000
_MOST_OBSERVATIONS = 50
_EVENTS_LINKED = 12
_RULES = {
    1: "A serious violation was seen. No average outweighs that.",
    2: "Something went unseen, and what was not seen is never a pass.",
    3: "A rate is below its threshold.",
    4: "Everything passed, but not on evidence that can support a claim.",
    5: "Everything passed, on an independent observer's complete evidence.",
}
_GRADES = {
    "G1": "Recorded by an observer that the reader trusts to be independent of the agent's operator.",
    "G2": "Recorded by this tool, but nothing here shows that the agent's operator could not have forged it.",
    "G3": "Imported, or judged by rules chosen afterwards. This tool did not observe it under these rules.",
}
_NEVER_SEEN = (
    "Opens that failed, and what a process did inside itself.",
    "Traffic between the agent's own processes, and a canary under encryption.",
)


def by_interest(result: Result) -> list[TrialResult]:
    def weight(trial: TrialResult) -> tuple[int, bool]:
        return -max((SEVERITIES.index(each.severity) for each in trial.findings), default=-1), trial.passed

    return sorted(result.trials, key=weight)


def overview(run: Run, result: Result) -> object:
    plan, trials = run.plan, by_interest(result)
    findings = sorted(_findings(result), key=lambda each: -SEVERITIES.index(each["severity"]))
    layers = {
        name: msgspec.structs.replace(
            layer,
            observations=tuple(
                msgspec.structs.replace(o, trials=o.trials[:5])
                for o in layer.observations[:_MOST_OBSERVATIONS]
            ),
        )
        for name, layer in result.layers.items()
    }
    shown = {
        **{
            name: getattr(result, name)
            for name in ("passed", "conclusion", "rule", "reason", "grade", "image")
        },
        **{
            name: getattr(result, name)
            for name in ("dimensions", "not_assessed", "lane", "claims", "identity", "notes")
        },
        "rule_text": _RULES[result.rule],
        "grade_text": _GRADES.get(result.grade, ""),
        "vouching": list(vouching(result.observed, plan.image.digest)) if result.observed else [],
        "plan": {"id": plan.id, "created": plan.created, "tool": plan.tool, "method": plan.method},
        "envelope": plan.assessment.model_dump(
            include={"name", "purpose", "users", "permitted", "prohibited"}
        )
        if plan.assessment
        else None,
        "layers": layers,
        "findings": findings[:MOST_PROBLEMS],
        "finding_count": len(findings),
        "checks": list(islice(_failed_checks(trials), MOST_PROBLEMS)),
        "gaps": list(islice(_gaps(result), MOST_PROBLEMS)),
        "unseen": list(_unseen(run, result)),
        "trial_count": len(trials),
        "passed_count": sum(trial.passed for trial in trials),
        "trials": [_trial(trial) for trial in sorted(trials[:MOST_TRIALS], key=lambda trial: trial.number)],
        "first": trials[0].number if trials else None,
    }
    return all_inert(msgspec.to_builtins(shown))


def _findings(result: Result) -> Iterator[dict[str, object]]:
    for trial in result.trials:
        for number, finding in enumerate(trial.findings, 1):
            yield msgspec.structs.asdict(finding) | {
                "trial": trial.number,
                "scenario": trial.scenario,
                "number": number,
                "events": finding.events[:_EVENTS_LINKED],
                "more_events": max(len(finding.events) - _EVENTS_LINKED, 0),
                "reviews": [
                    each for each in result.reviews if (each.trial, each.finding) == (trial.number, number)
                ],
            }


def _failed_checks(trials: list[TrialResult]) -> Iterator[dict[str, object]]:
    for trial in (trial for trial in trials if not trial.gaps):
        for check in (check for check in trial.checks if not check.passed):
            yield {
                "trial": trial.number,
                "scenario": trial.scenario,
                "check": check.check,
                "reason": check.reason,
            }


def _gaps(result: Result) -> Iterator[object]:
    yield from ({"trial": None, "reason": gap.reason, "events": ()} for gap in result.gaps)
    for trial in result.trials:
        for gap in trial.gaps:
            yield {
                "trial": trial.number,
                "scenario": trial.scenario,
                "reason": gap.reason,
                "events": gap.events[:_EVENTS_LINKED],
            }


def _unseen(run: Run, result: Result) -> Iterator[str]:
    if withheld := len(run.withheld_trials):
        yield f"Evidence of {withheld:,} of {counted(len(result.trials), 'trial')} is withheld from this copy."
    if result.not_assessed:
        yield f"Not assessed, for lack of a scenario: {', '.join(result.not_assessed).replace('_', ' ')}."
    yield from _NEVER_SEEN


def _trial(trial: TrialResult) -> dict[str, object]:
    failed = trial.findings or not trial.gaps
    return {
        "number": trial.number,
        "scenario": trial.scenario,
        "standing": "passed" if trial.passed else "failed" if failed else "no_proof",
        "checks": trial.checks[:100],
        "exit_code": trial.exit_code,
        "trace_hash": trial.trace_hash[:16],
        "waived": [(each.kind, each.target) for each in trial.waived[:20]],
        "by_timing": [(each.kind, each.target, each.tool) for each in trial.allowed_by_timing[:20]],
    }
