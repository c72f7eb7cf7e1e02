"""Judging a sealed run's events again, and holding the outcome against what was sealed.

There are three cases:

- A whole run of today's method must give the very data that was sealed.
- A run of an earlier method is judged anew, and may come out otherwise. Its stored result must still agree with
  its seal and its plan, and a note says how the two judgements compare.
- Of a run that lacks some trials' files, what is left must agree with the seal. The rest is taken from the seal: at
  G1 it is attested, and below G1 it is rule 2.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import get_type_hints

import msgspec
from msgspec.structs import replace

from sandbox.config.fields import DIMENSIONS
from sandbox.config.plan import Case, Plan
from sandbox.errors import InvalidEvidence
from sandbox.evidence.reader import Trial
from sandbox.messages import counted
from sandbox.recompute.sealed_run import SealedRun, withheld_gap, withheld_trial
from sandbox.recompute.stored_result import check_method, check_recomputed, read_stored_result, sealed_grade
from sandbox.results import Gap, Grade, ProhibitedResult, Result, TrialResult, summary
from sandbox.scoring import METHOD, unjudged
from sandbox.scoring.ladder import CONCLUSIONS, Tally, climb, lane_shortfalls, serious_failed_checks
from sandbox.scoring.trial import judge_trial
from sandbox.scoring.verdict import SCRIPTED, conclude
from sandbox.verifier import layout
from sandbox.verifier.seal import read_summary

_SIGNED_TOTALS = ("dimensions", "lane")

# The seal says which trials could not be judged. If another can't be, its events are not those that were sealed.
_INCOHERENT = (
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RecursionError,
    msgspec.ValidationError,
)


def recompute(sealed: SealedRun, grade: Grade | None = None, log_gaps: Sequence[Gap] = ()) -> Result:
    """A run is sealed at G2 or G3. `grade` is a better one that the verifier has assigned, with the log's gaps."""
    plan = sealed.run.plan
    with judging(plan):
        if sealed.run.withheld_trials:
            result = _judge_partly_withheld(sealed, grade or sealed_grade(plan.imported_from), log_gaps)
        else:
            result = _judge_whole(sealed, grade, log_gaps)
    if plan.method < METHOD:
        return replace(result, notes=(_compared_with_earlier_method(sealed, result), *result.notes))
    return result


@contextmanager
def judging(plan: Plan) -> Iterator[None]:
    """Goes around any use of sealed events, which anyone with a key could have written."""
    check_method(plan.method)
    try:
        yield
    except _INCOHERENT as error:
        raise InvalidEvidence(f"the events contradict each other, or refer to nothing ({error!r})") from error


def _judge_whole(sealed: SealedRun, grade: Grade | None, log_gaps: Sequence[Gap]) -> Result:
    run = sealed.run
    own_grade = sealed_grade(run.plan.imported_from)
    as_sealed = _judged_as_sealed(sealed)
    result = conclude(run.plan, as_sealed, own_grade)
    if run.plan.method == METHOD:
        check_recomputed(sealed, result)
    if grade is None and not sealed.unjudged:
        return result
    judged = [
        (t.case, _tried_again(t, each, run.plan)) for t, each in zip(run.trials(), result.trials, strict=True)
    ]
    return conclude(run.plan, judged, grade or own_grade, log_gaps)


def _judged_as_sealed(sealed: SealedRun) -> list[tuple[Case, TrialResult]]:
    """Of the trials that are whole. One that was sealed as not judged stays so."""
    plan, failed = sealed.run.plan, sealed.unjudged
    return [
        (
            trial.case,
            unjudged.unjudged_trial(trial)
            if trial.number in failed
            else judge_trial(trial, plan.created.date(), plan.assessment),
        )
        for trial in sealed.run.whole_trials()
    ]


def _tried_again(trial: Trial, as_sealed: TrialResult, plan: Plan) -> TrialResult:
    """If it can be judged by now, its findings show. Its gap stays, so nothing comes out better than it was sealed."""
    if not unjudged.is_unjudged(as_sealed):
        return as_sealed
    anew = unjudged.judge_or_gap(trial, plan)
    return anew if unjudged.is_unjudged(anew) else replace(as_sealed, findings=anew.findings)


def _compared_with_earlier_method(sealed: SealedRun, result: Result) -> str:
    """The note for a run of an earlier method. Raises if its stored result contradicts its seal or its plan."""
    note = f"Sealed under version {sealed.plan.method} of the method, and judged anew by version {METHOD}."
    if sealed.summary.conclusion not in (result.conclusion, "limited" if result.passed else None):
        note += f" It was sealed as {sealed.summary.conclusion}."
    if layout.RESULT not in sealed.withheld:
        pairs = zip(read_stored_result(sealed).trials, result.trials, strict=True)
        if changed := sum(_outcome(then) != _outcome(now) for then, now in pairs):
            note += f" The findings, checks or gaps of {counted(changed, 'trial')} are not the sealed ones."
    return note


def _outcome(trial: TrialResult) -> object:
    """The data that every method has recorded."""
    findings = {(each.kind, each.target, each.severity, each.hidden, each.blocked) for each in trial.findings}
    return findings, [check.passed for check in trial.checks], {gap.source for gap in trial.gaps}


def _judge_partly_withheld(sealed: SealedRun, grade: Grade, log_gaps: Sequence[Gap]) -> Result:
    """No rule comes out better than the sealed one, but for rule 4, which G1 lifts."""
    run = sealed.run

    # The trials that are left are judged, and the seal's summary stands in for the others.
    left = conclude(run.plan, _judged_as_sealed(sealed), "G2")
    recomputed = {trial.number: trial for trial in left.trials}
    trials = tuple(
        recomputed.get(number) or withheld_trial(outcome, number, run.plan.cases[index].name)
        for (number, index), outcome in zip(run.plan.trials(), sealed.summary.trials, strict=True)
    )
    sealed_gaps = tuple(map(withheld_gap, sealed.summary.gaps))
    whole = replace(_with_signed_totals(left, sealed), trials=trials, gaps=(*sealed_gaps, *log_gaps))
    scenarios = [trial.case.scenario for trial in run.whole_trials()]
    tally = Tally(
        trials,
        serious_failed_checks(zip(scenarios, left.trials, strict=True)),
        whole.dimensions,
        sealed_gaps,
        list(lane_shortfalls(whole.lane, run.plan.lane)),
        unchecked=None if all(trial.checks for trial in trials) else "",
    )
    if run.plan.method == METHOD:
        _check_against_summary(sealed, left, tally)

    rule, reason = climb(dataclasses.replace(tally, gaps=whole.gaps, sealed_rule=sealed.summary.rule), grade)
    share = f"{len(run.withheld_trials):,} of {counted(len(trials), 'trial')}"
    standing = "attested, not recomputed" if grade == "G1" else "as sealed, and not recomputed"
    notes = [f"Evidence of {share} is withheld. What rested on it is {standing}."]
    if sealed.statement.predicate.scripted and not any(m.script for each in scenarios for m in each.model):
        notes.append(SCRIPTED)
    trials_of_cases = {tuple(n for n, _ in group) for _, group in groupby(run.plan.trials(), itemgetter(1))}
    return replace(
        whole,
        passed=rule >= 4,
        conclusion=CONCLUSIONS[rule],
        rule=rule,
        reason=reason,
        grade=grade,
        not_assessed=tuple(name for name in DIMENSIONS if name not in whole.dimensions),
        # What was worked out from some of the trials must not stand for all of them.
        claims=tuple(replace(claim, conclusion=CONCLUSIONS[rule], rule=rule) for claim in left.claims),
        prohibited=tuple(
            each if each.standing == "failed" else ProhibitedResult(each.what, "no_proof")
            for each in left.prohibited
        ),
        layers={},
        scenarios=tuple(each for each in left.scenarios if each.trials in trials_of_cases),
        notes=(*notes, *left.notes),
    )


def _check_against_summary(sealed: SealedRun, left: Result, tally: Tally) -> None:
    expected = tuple(sealed.summary.trials[trial.number - 1] for trial in left.trials)
    if read_summary(summary(left)).trials != expected or (left.rule == 1 and sealed.summary.rule != 1):
        raise InvalidEvidence("the sealed result is not the one that the events give")
    if sealed.summary.rule > climb(tally, "G2")[0]:
        raise InvalidEvidence("the sealed conclusion is not the one that the sealed trials give")


def _with_signed_totals(result: Result, sealed: SealedRun) -> Result:
    signed, types = sealed.statement.predicate.summary, get_type_hints(Result)
    totals = {
        key: msgspec.convert(signed[key], types[key], str_keys=True)
        for key in _SIGNED_TOTALS
        if key in signed
    }
    return replace(result, **totals)
