"""Judging a sealed run anew, and holding the outcome against what was sealed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import layout, manifest
from sandbox.judge import METHOD
from sandbox.judge.ladder import conclude, judge_run
from sandbox.judge.results import Gap, Grade, Result, summary
from sandbox.spec.plan import Plan
from sandbox.verify.opening import Sealed
from sandbox.verify.remainders import judge_remainder

# A run is judged before it is sealed, so events that can't be judged are not those that this tool sealed.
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


def grade_of(plan: Plan) -> Grade:
    """G2 is what this tool observed, and sealed with a key that the operator controls. G3 it was only told."""
    return "G2" if plan.imported_from is None else "G3"


@contextmanager
def judging(plan: Plan) -> Iterator[None]:
    """For judging sealed events, which anyone with a key could have written."""
    if plan.method > METHOD:
        raise InputError(
            f"this run was judged by version {plan.method} of the method. Upgrade mythos-sandbox"
        )
    try:
        yield
    except _INCOHERENT as error:
        raise InvalidEvidence(f"the events contradict each other, or refer to nothing ({error!r})") from error


def recompute(sealed: Sealed, grade: Grade | None = None, more_gaps: Sequence[Gap] = ()) -> Result:
    """A run is sealed at its own grade, G2 or G3. `grade` is the one that the verifier has assigned."""
    run, own = sealed.run, grade_of(sealed.run.plan)
    with judging(run.plan):
        if run.withheld_trials:
            result = judge_remainder(sealed, grade or own, more_gaps)
        else:
            result = judge_run(run, own)
            _compare(sealed, result)
            if grade not in (None, own):
                judged = list(zip((trial.case for trial in run.trials()), result.trials, strict=True))
                result = conclude(run.plan, judged, grade or own, more_gaps)
    if run.plan.method < METHOD:
        note = f"Sealed under version {run.plan.method} of the method, and judged anew by version {METHOD}."
        return replace(result, notes=(note, *result.notes))
    return result


def _compare(sealed: Sealed, result: Result) -> None:
    run = sealed.run
    if run.plan.method == METHOD and not (
        (layout.RESULT in run.withheld or run.folder.holds(layout.RESULT, manifest.canonical(result)))
        and manifest.canonical(summary(result)) == manifest.canonical(sealed.statement.predicate.summary)
    ):
        raise InvalidEvidence("the sealed result is not the one that the events give")
