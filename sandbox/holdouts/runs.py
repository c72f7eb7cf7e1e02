"""A holdout's run as it is stored: a copy with all content withheld, and the whole run beside it, encrypted."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import layout
from sandbox.holdouts import age
from sandbox.judge.results import Gap, Result, summary
from sandbox.verify import withholding
from sandbox.verify.opening import Sealed, open_sealed
from sandbox.verify.summaries import WITHHELD, read_summary


def store(whole: Path, recipients: Sequence[str], out: Path) -> None:
    sealed = open_sealed(whole)
    withholding.copy_without(sealed, withholding.content(sealed), out)
    with (out / layout.ENCRYPTED).open("xb") as file:
        age.encrypt(whole, recipients, file)


def restore(stored: Path, key: age.Key, out: Path) -> None:
    sealed = open_sealed(stored)
    if layout.ENCRYPTED not in sealed.run.folder.names:
        raise InputError(f"{stored} has no {layout.ENCRYPTED}. Give a run of `eval --split holdout`")
    age.decrypt(stored / layout.ENCRYPTED, key, out)
    try:
        if open_sealed(out).digest != sealed.digest:
            raise InvalidEvidence(f"{layout.ENCRYPTED} holds another run")
    except BaseException:
        shutil.rmtree(out)
        raise


def totals(result: Result) -> Result:
    """No more than the seal says in the clear, with the conclusion that the whole evidence gave."""
    outcomes = read_summary(summary(result)).trials
    return replace(
        result,
        reason=result.reason.partition(", and the scenario '")[0].removesuffix(".") + ".",
        layers={},
        identity={},
        scenarios=(),
        gaps=tuple(Gap(gap.source, WITHHELD, 1, ()) for gap in result.gaps),
        trials=tuple(outcome.as_result(number, "") for number, outcome in enumerate(outcomes, 1)),
    )


def as_sealed(recomputed: Result, sealed: Sealed) -> Result:
    """For the operator of an observer's holdout run: the totals that a local run would have shown."""
    rule = sealed.summary.rule
    reason = "These are the totals that the observer sealed. With --trust, they count as attested."
    return replace(
        recomputed,
        passed=rule >= 4,
        conclusion=sealed.summary.conclusion,
        rule=rule,
        reason=reason,
        claims=(),
    )
