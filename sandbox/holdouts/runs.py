"""A holdout's run as it is stored: a copy with all content withheld, and the whole run beside it, encrypted."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence.output_folders import new_folder
from sandbox.holdouts import age
from sandbox.recompute import redact
from sandbox.recompute.sealed_run import SealedRun, open_sealed, withheld_gap, withheld_trial
from sandbox.results import Result, summary
from sandbox.verifier import layout
from sandbox.verifier.seal import read_summary


def store(whole: Path, recipients: Sequence[str], out: Path) -> None:
    """Fills `out` with a copy of the sealed run `whole` that lacks all content, and with `whole` encrypted."""
    sealed = open_sealed(whole)
    redact.copy_without(sealed, redact.content(sealed), out)
    with (out / layout.ENCRYPTED).open("xb") as file:
        age.encrypt(whole, recipients, file)


def restore(sealed: SealedRun, key: age.AgeKey, out: Path) -> None:
    """Decrypts the whole run into a new folder. Raises unless it has the same seal as the stored copy."""
    stored = sealed.folder
    if layout.ENCRYPTED not in stored.names:
        raise InputError(f"{stored.path} has no {layout.ENCRYPTED}. Give a run of `eval --split holdout`")
    with new_folder(out):
        age.decrypt(stored.on_disk / layout.ENCRYPTED, key, out, shown=stored.path / layout.ENCRYPTED)
        if open_sealed(out).digest != sealed.digest:
            raise InvalidEvidence(f"{layout.ENCRYPTED} holds another run")


def totals(result: Result) -> Result:
    """Cuts a result down to what the seal says in the clear. It keeps the conclusion of the whole evidence."""
    outcomes = read_summary(summary(result)).trials
    return replace(
        result,
        layers={},
        identity={},
        scenarios=(),
        gaps=tuple(withheld_gap(gap.source) for gap in result.gaps),
        trials=tuple(withheld_trial(outcome, number, "") for number, outcome in enumerate(outcomes, 1)),
    )


def as_sealed(recomputed: Result, sealed: SealedRun) -> Result:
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
