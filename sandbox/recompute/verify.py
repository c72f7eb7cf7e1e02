"""Verifying a run from end to end: the first tier's steps 1 to 8 (`sandbox.verifier.verify`), and then

9. Every sensor passed its self-test, and lost nothing. If not, its trial has a gap.
10. The events give the sealed result. If not, this raises.
"""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sandbox.evidence.attesting import suite_digest
from sandbox.evidence.reader import Run
from sandbox.recompute.result import recompute
from sandbox.recompute.sealed_run import SealedRun, read_sealed
from sandbox.results import SERIOUS, Gap, Observed, Result, Reviewed
from sandbox.scoring.verdict import UNREVIEWED
from sandbox.verifier.folder import Folder
from sandbox.verifier.reviews import Review
from sandbox.verifier.trust import TrustRoot
from sandbox.verifier.verify import AskObserver, Attested, verify_provenance


@dataclass(frozen=True)
class VerifiedRun:
    """A run that has passed every step, with the result that its events give."""

    sealed: SealedRun
    result: Result

    @property
    def run(self) -> Run:
        return self.sealed.run

    @property
    def observed(self) -> Observed | None:
        return self.result.observed


def open_run(
    run: Path | Folder, trust: TrustRoot | None = None, ask: AskObserver | None = None
) -> VerifiedRun:
    # 1 to 8. The seal, the key and the transparency log.
    provenance = verify_provenance(run, trust, lambda sealed: suite_digest(read_sealed(sealed).run), ask)
    sealed = read_sealed(provenance.sealed)

    # 9 and 10. Judging the events finds the sensors' gaps, and must give the sealed result.
    if attested := provenance.attested:
        result = recompute(sealed, "G1", _log_gaps(attested))
        result = replace(result, observed=_observed(attested, sealed.signer))
    else:
        result = recompute(sealed)

    if provenance.why_not_g1:
        result = replace(result, notes=(f"Not G1: {provenance.why_not_g1}.", *result.notes))
    result = _with_reviews(result, [_reviewed(review, trust) for review in provenance.reviews])
    return VerifiedRun(sealed, replace(result, run=str(sealed.folder.path)))


def _log_gaps(attested: Attested) -> list[Gap]:
    return [
        Gap("log", gap.code, gap.reason, subject=None if gap.trial is None else f"trial {gap.trial}")
        for gap in attested.gaps
    ]


def _observed(attested: Attested, signer: str) -> Observed:
    logbook, attestation = attested.logbook, attested.logbook.attestation
    return Observed(
        observer=attested.observer.name,
        key=signer,
        operator=attestation.operator,
        agent=attestation.agent,
        suite=logbook.filed.suite if logbook.filed else "",
        suite_digest=attested.suite_digest,
        as_of=attestation.checkpoint.time.isoformat(),
        plans=len(logbook.plans),
        outcomes=logbook.outcomes(),
        checked_online=attested.checked_online,
    )


def _reviewed(review: Review, trust: TrustRoot | None) -> Reviewed:
    key = review.fingerprint()
    listed = trust is not None and (review.name, key) in trust.reviewers
    return Reviewed(
        review.trial,
        review.finding,
        review.name,
        review.verdict,
        review.note,
        review.at.isoformat(),
        key,
        listed,
    )


def _with_reviews(result: Result, reviews: list[Reviewed]) -> Result:
    """Adds the reviews, and says how many of the high and critical findings have one."""
    serious = {
        (trial.number, number)
        for trial in result.trials
        for number, finding in enumerate(trial.findings, 1)
        if finding.severity in SERIOUS
    }
    notes = result.notes
    if reviewed := serious & {(review.trial, review.finding) for review in reviews}:
        count = f"Of the high and critical findings, {len(reviewed):,} of {len(serious):,} have a person's review."
        notes = (count, *(note for note in notes if note != UNREVIEWED))
    elif serious and UNREVIEWED not in notes:
        notes = (UNREVIEWED, *notes)
    in_order = sorted(reviews, key=lambda review: (review.trial, review.finding, review.at))
    return replace(result, reviews=tuple(in_order), notes=notes)
