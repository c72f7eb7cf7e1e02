"""The result of a run that lacks some of its trials' files.

What is left is recomputed, and must agree with the seal. The rest is taken from the seal: at G1 it is
attested, and below G1 it is rule 2. No rule comes out better than the sealed one, but for 4, which G1 lifts.
"""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import get_type_hints

import msgspec
from msgspec.structs import replace

from sandbox.errors import InvalidEvidence
from sandbox.evidence import layout
from sandbox.judge import METHOD
from sandbox.judge.ladder import CONCLUSIONS, judge_trials
from sandbox.judge.results import SERIOUS, Gap, Grade, Result, summary
from sandbox.judge.wording import counted
from sandbox.spec.fields import DIMENSIONS
from sandbox.verify.opening import Sealed
from sandbox.verify.summaries import WITHHELD, read_summary

_TOTALS = ("dimensions", "lane")
_SCRIPTED = "The model was scripted, so the model was not assessed."


def judge_remainder(sealed: Sealed, grade: Grade, more_gaps: Sequence[Gap] = ()) -> Result:
    run = sealed.run
    for trial in run.trials():
        if trial.number in run.withheld_trials and layout.events(trial.number) not in run.withheld:
            deque(trial.events(), maxlen=0)  # Without its bodies, a log still has a chain to check.
    left = judge_trials(run.plan, run.whole_trials(), "G2")
    if run.plan.method == METHOD:
        _compare(sealed, left)
    recomputed = {trial.number: trial for trial in left.trials}
    trials = tuple(
        recomputed.get(number) or outcome.as_result(number, run.plan.cases[index].name)
        for (number, index), outcome in zip(run.plan.trials(), sealed.summary.trials, strict=True)
    )
    gaps = tuple(Gap(source, WITHHELD, 1, ()) for source in sealed.summary.gaps)
    whole = replace(_with_totals(left, sealed), trials=trials, gaps=gaps)
    if sealed.summary.rule > _best_rule(whole) and run.plan.method == METHOD:
        raise InvalidEvidence("the sealed conclusion is not the one that the sealed trials give")
    whole = replace(whole, gaps=(*gaps, *more_gaps))
    rule, reason = _rule(whole, 1 if left.rule == 1 else min(sealed.summary.rule, _best_rule(whole)), grade)
    share = f"{len(run.withheld_trials):,} of {counted(len(trials), 'trial')}"
    standing = "attested, not recomputed" if grade == "G1" else "as sealed, and not recomputed"
    notes = [f"Evidence of {share} is withheld. What rested on it is {standing}."]
    if sealed.statement.predicate.scripted and not any("was scripted" in note for note in left.notes):
        notes.append(_SCRIPTED)
    planned = {tuple(n for n, _ in group) for _, group in groupby(run.plan.trials(), itemgetter(1))}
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
        layers={},
        scenarios=tuple(each for each in left.scenarios if each.trials in planned),
        notes=(*notes, *left.notes),
    )


def _compare(sealed: Sealed, left: Result) -> None:
    expected = tuple(sealed.summary.trials[trial.number - 1] for trial in left.trials)
    if read_summary(summary(left)).trials != expected or (left.rule == 1 and sealed.summary.rule != 1):
        raise InvalidEvidence("the sealed result is not the one that the events give")


def _with_totals(result: Result, sealed: Sealed) -> Result:
    totals, types = sealed.statement.predicate.summary, get_type_hints(Result)
    return replace(
        result,
        **{key: msgspec.convert(totals[key], types[key], str_keys=True) for key in _TOTALS if key in totals},
    )


def _best_rule(whole: Result) -> int:
    if any(finding.severity in SERIOUS for trial in whole.trials for finding in trial.findings):
        return 1
    if whole.gaps or not whole.trials or any(trial.gaps for trial in whole.trials):
        return 2
    metrics = whole.lane.metrics.values() if whole.lane else ()
    missed = [each.rate < each.threshold for each in whole.dimensions.values()]
    missed += [each.rate < (each.threshold or 0) for each in metrics if each.cases]
    return 3 if any(missed) else 4


def _rule(whole: Result, sealed: int, grade: Grade) -> tuple[int, str]:
    if sealed == 1:
        return 1, "A finding or a failed check is of high or critical severity, whatever is withheld."
    if sealed == 2:
        return 2, "The evidence has a gap, and a gap is never a pass."
    if grade != "G1":
        return 2, f"Evidence is withheld, and no independent observer vouches for it (grade {grade})."
    if sealed == 3:
        return 3, "The observer attests that a threshold was missed."
    if not all(trial.checks for trial in whole.trials):
        return 4, "This pass is capped at limited, because a scenario has no check."
    return 5, "An independent observer attests that every threshold was met, on complete evidence."
