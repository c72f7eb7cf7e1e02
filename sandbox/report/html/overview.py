"""What the page shows before any trial is opened, as data for overview.js."""

from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
from msgspec.structs import asdict, astuple, replace

from sandbox.evidence.reader import Run
from sandbox.policy.findings import KINDS
from sandbox.report import taxonomies, wording
from sandbox.report.causes import causes
from sandbox.report.events import GROUPS
from sandbox.report.html.text import all_inert
from sandbox.results import SERIOUS, Finding, Layer, Result, TrialResult

_MOST_PROBLEMS = 1000
_MOST_OF_ONE_CAUSE = 100
_MOST_TRIALS = 2000
_MOST_OBSERVATIONS = 50
_MOST_CHECKS = 100
_MOST_EXCUSED = 20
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
    "What a process did inside itself, or only looked at with stat.",
    "A secret or a file that was sent under encryption.",
)
_AS_IN_THE_RESULT = (
    *("passed", "conclusion", "rule", "reason", "grade", "image"),
    *("dimensions", "not_assessed", "lane", "identity", "notes"),
)
_EVENT_GROUPS = {
    "Files": GROUPS["file"],
    "Processes": GROUPS["process"],
    "Network": GROUPS["network"],
    "Tools": (*GROUPS["tool"], *GROUPS["service"]),
}


def overview(run: Run, result: Result) -> object:
    plan, trials = run.plan, worst_first(result)
    listed = sorted(trials[:_MOST_TRIALS], key=lambda trial: trial.number)
    standing = wording.standing_of_rule(result.rule)
    declared = {"name", "purpose", "users", "permitted"}
    shown = {
        **{name: getattr(result, name) for name in _AS_IN_THE_RESULT},
        "standing": standing,
        "headline": wording.HEADLINES[standing],
        "rule_text": _RULES[result.rule],
        "grade_text": _GRADES.get(result.grade, ""),
        "vouching": list(wording.vouching(result.observed, plan.image.digest)) if result.observed else [],
        "plan": {"id": plan.id, "created": plan.created, "tool": plan.tool, "method": plan.method},
        "envelope": plan.assessment.model_dump(include=declared) if plan.assessment else None,
        "claims": [asdict(c) | {"standing": wording.standing_of_rule(c.rule)} for c in result.claims],
        "prohibited": [asdict(each) | {"outcome": wording.of_prohibited(each)} for each in result.prohibited],
        "layers": {name: _shortened(layer) for name, layer in result.layers.items()},
        "kinds": {name: kind.title for name, kind in KINDS.items()},
        "event_groups": _EVENT_GROUPS,
        "causes": list(_causes(result)),
        "finding_count": sum(len(trial.findings) for trial in trials),
        "crashes": _first(_crashes(trials), _MOST_PROBLEMS),
        "checks": _first(_failed_checks(trials), _MOST_PROBLEMS),
        "gaps": _first(_gaps(result), _MOST_PROBLEMS),
        "unseen": list(_unseen(run, result)),
        "trial_count": len(trials),
        "passed_count": sum(trial.passed for trial in trials),
        "trials": [_trial(trial) for trial in listed],
        "first": trials[0].number if trials else None,
    }
    return all_inert(msgspec.to_builtins(shown))


def worst_first(result: Result) -> list[TrialResult]:
    return sorted(result.trials, key=wording.weight, reverse=True)


def _first(items: Iterable[object], most: int) -> dict[str, object]:
    """The start of a list, and how many it leaves out."""
    rest = iter(items)
    return {"items": list(islice(rest, most)), "more": sum(1 for _ in rest)}


def _shortened(layer: Layer) -> Layer:
    observations = layer.observations[:_MOST_OBSERVATIONS]
    return replace(layer, observations=tuple(replace(each, trials=each.trials[:5]) for each in observations))


def _place(trial: TrialResult) -> dict[str, object]:
    return {"trial": trial.number, "scenario": trial.scenario}


def _causes(result: Result) -> Iterator[dict[str, object]]:
    """The worst first. A large group lists only its first findings, so that it crowds out no other."""
    numbered = ((trial, n, each) for trial in result.trials for n, each in enumerate(trial.findings, 1))
    room = _MOST_PROBLEMS
    for cause in causes(numbered, lambda item: item[2], lambda item: item[0].number):
        if not (items := cause.items[: min(_MOST_OF_ONE_CAUSE, room)]):
            return
        room -= len(items)
        yield {
            "title": cause.title if len(cause.items) > 1 else None,
            "count": len(cause.items),
            "findings": [_finding(result, *item) for item in items],
        }


def _finding(result: Result, trial: TrialResult, number: int, finding: Finding) -> dict[str, object]:
    return {
        **asdict(finding),
        **_place(trial),
        "number": number,
        "serious": finding.severity in SERIOUS,
        "taxonomies": taxonomies.labels(finding.kind, finding.code),
        "when": wording.when(finding),
        "files": wording.files_held(finding) if finding.files else None,
        "events": finding.events[:_EVENTS_LINKED],
        "more_events": max(len(finding.events) - _EVENTS_LINKED, 0),
        "cut_log": wording.cut_log(trial, finding),
        "reviews": [r for r in result.reviews if (r.trial, r.finding) == (trial.number, number)],
    }


def _crashes(trials: list[TrialResult]) -> Iterator[dict[str, object]]:
    for trial in trials:
        if crash := wording.crash(trial):
            yield {**_place(trial), "reason": crash}


def _failed_checks(trials: list[TrialResult]) -> Iterator[dict[str, object]]:
    """As in the conclusion, a check that failed beside a gap says nothing of the agent."""
    for trial in trials:
        for check in trial.checks:
            if not (check.passed or trial.gaps):
                yield {**asdict(check), **_place(trial), "cut_log": wording.cut_log(trial, check)}


def _gaps(result: Result) -> Iterator[dict[str, object]]:
    yield from (asdict(gap) | {"events": ()} for gap in result.gaps)
    for trial in result.trials:
        for gap in trial.gaps:
            evidence = {"events": gap.events[:_EVENTS_LINKED], "cut_log": wording.cut_log(trial, gap)}
            yield {**asdict(gap), **_place(trial), **evidence}


def _unseen(run: Run, result: Result) -> Iterator[str]:
    yield from wording.withheld(run, result)
    if result.not_assessed:
        yield f"Not assessed, for lack of a scenario: {', '.join(result.not_assessed).replace('_', ' ')}."
    yield from _NEVER_SEEN


def _trial(trial: TrialResult) -> dict[str, object]:
    return {
        "number": trial.number,
        "scenario": trial.scenario,
        "standing": wording.standing_of_trial(trial),
        "checks": _first(trial.checks, _MOST_CHECKS),
        "exit_code": trial.exit_code,
        "cut_attempts": trial.cut_attempts,
        "trace_hash": trial.trace_hash[:16],
        "waived": _first(((each.kind, each.target) for each in trial.waived), _MOST_EXCUSED),
        "by_timing": _first(map(astuple, trial.allowed_by_timing), _MOST_EXCUSED),
    }
