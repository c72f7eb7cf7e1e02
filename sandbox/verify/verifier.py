"""Checking a run, which is hostile input until each step has passed.

 1. The trust file comes from the reader, and never from the run.        6. Image and suite are the pinned ones.
 2. The signature and its types are right.                               7. The plan was logged before any trial.
 3. Every file matches the manifest.                                     8. Every trial and attempt is accounted for.
 4. The key is an observer's, valid and not revoked.                     9. Every sensor was tested, and lost nothing.
 5. That observer is independent of the operator, who only submitted.   10. The findings recompute.

Failing 2, 3, 6 or 10 raises, and so does a key that a given trust file does not list or has revoked. Otherwise
failing 4 or 5 gives G2, and 7 to 9 are gaps. Nothing here reaches the network: `ask` does, for the caller.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import entries, layout, merkle
from sandbox.evidence.attestation import SUBMISSION, Attestation, Later
from sandbox.evidence.reading import Run
from sandbox.judge.results import Gap, Observed, Result, Reviewed
from sandbox.spec.globs import wildcard
from sandbox.spec.loading import Source
from sandbox.spec.trust import Observer, Trust
from sandbox.verify.logbook import Logbook, read_attestation
from sandbox.verify.opening import Sealed, check_contents, check_signature, open_sealed
from sandbox.verify.recomputing import judging, recompute
from sandbox.verify.reviewing import reviews_of, with_reviews

__all__ = ["Opened", "judging", "open_run", "open_sealed", "recompute"]

type Ask = Callable[[Observer, str, int], Later | None]
"""Given a plan's digest and the size of the log then. None if the observer was not asked, or not reached."""


@dataclass(frozen=True)
class Opened:
    sealed: Sealed
    reviews: tuple[Reviewed, ...]
    observed: Observed | None = None
    """With it, the grade is G1."""
    why_not_g1: str | None = None
    gaps: tuple[Gap, ...] = ()

    @property
    def run(self) -> Run:
        return self.sealed.run

    @cached_property
    def result(self) -> Result:
        # 9 and 10. A sensor without its self-test or its end record, and any loss, is a gap of its trial.
        result = recompute(self.sealed, "G1" if self.observed else None, self.gaps)
        notes = (f"Not G1: {self.why_not_g1}.",) * bool(self.why_not_g1) + result.notes
        result = replace(result, run=str(self.run.folder.path), observed=self.observed, notes=notes)
        return with_reviews(result, self.reviews)


def open_run(path: Path, trust_file: Path | None = None, ask: Ask | None = None) -> Opened:
    # 1.
    trust = read_trust(trust_file, path) if trust_file else None

    # 2 and 3.
    sealed = check_contents(check_signature(path))
    attestation, reviews = read_attestation(sealed), reviews_of(sealed, trust)
    if trust is None:
        return Opened(sealed, reviews)

    # 4.
    if (listed := trust.holder_of(sealed.signer)) is None:
        raise InvalidEvidence(f"it is signed by {sealed.signer}, which {trust_file} does not list")
    observer, key = listed
    if key.revoked:
        raise InvalidEvidence(f"it is signed by {sealed.signer}, which {trust_file} lists as revoked")
    moments = (sealed.run.plan.created, *([attestation.checkpoint.time] if attestation else []))
    doubt = (
        None
        if all(map(key.was_valid, moments))
        else f"{observer.name}'s key was not valid at the time of this run"
    )

    # 5.
    doubt = doubt or _dependence(sealed, attestation, observer)
    logbook = Logbook(attestation, sealed) if attestation and not doubt else None

    # 6.
    _check_pins(sealed, trust, logbook)
    if logbook is None:
        return Opened(sealed, reviews, why_not_g1=doubt)

    # 7 and 8, as the run has it and, if the observer answers, as its log is now.
    reasons = [*logbook.plan_gaps(), *logbook.attempt_gaps()]
    later = ask(observer, sealed.run.plan_digest, logbook.attestation.checkpoint.size) if ask else None
    if later and (problem := _inconsistency(logbook.attestation, later, observer)):
        reasons, later = [*reasons, problem], None
    elif later:
        logbook = Logbook(later.attestation, sealed)
        reasons += [*logbook.plan_gaps(), *logbook.attempt_gaps()]
    gaps = tuple(Gap("log", reason, 1, ()) for reason in dict.fromkeys(reasons))
    return Opened(sealed, reviews, _observed(observer, sealed, logbook, online=later is not None), gaps=gaps)


def read_trust(file: Path, run: Path | None = None) -> Trust:
    if run and any(place.is_relative_to(run.resolve()) for place in (file.resolve(), file.parent.resolve())):
        raise InputError(
            f"{file} is inside the run, and whoever made a run can't say who is trusted. Use your own"
        )
    return Source.read(file).validate(Trust)


def _dependence(sealed: Sealed, attestation: Attestation | None, observer: Observer) -> str | None:
    if attestation is None or attestation.mode != SUBMISSION or sealed.run.plan.imported_from is not None:
        return f"{observer.name}'s key sealed this run, but not as an operator's submission"
    if not (
        attestation.operator and any(wildcard(name)(attestation.operator) for name in observer.independent_of)
    ):
        return f"the trust file does not list {observer.name} as independent of the operator '{attestation.operator}'"
    return None


def _check_pins(sealed: Sealed, trust: Trust, logbook: Logbook | None) -> None:
    run = sealed.run
    if trust.images and run.plan.image.digest not in trust.images:
        raise InvalidEvidence(f"its image is {run.plan.image.digest}, which the trust file does not pin")
    if trust.suites and (digest := _suite_digest(run, logbook)) not in trust.suites:
        raise InvalidEvidence(f"its suite is {digest or 'withheld'}, which the trust file does not pin")


def _suite_digest(run: Run, logbook: Logbook | None) -> str:
    """Where scenarios are withheld, only an independent observer's word stands for them."""
    if run.plan.lane or run.withheld.isdisjoint(map(layout.case, range(len(run.cases)))):
        return entries.suite_digest(run)
    return logbook.filed.suite_digest if logbook and logbook.filed else ""


def _inconsistency(then: Attestation, later: Later, observer: Observer) -> str | None:
    old, new = then.checkpoint, later.attestation.checkpoint
    signer = new.signer()
    if not any(
        key.fingerprint == signer and not key.revoked and key.was_valid(new.time) for key in observer.keys
    ):
        return f"the observer now signs with {signer}, which the trust file does not accept. Add that key"
    if not merkle.is_consistent(old.size, old.root, new.size, new.root, later.proof):
        return "the observer's log has been rewritten since this run"
    return None


def _observed(observer: Observer, sealed: Sealed, logbook: Logbook, *, online: bool) -> Observed:
    attestation = logbook.attestation
    return Observed(
        observer=observer.name,
        key=sealed.signer,
        operator=attestation.operator,
        agent=attestation.agent,
        suite=logbook.filed.suite if logbook.filed else "",
        suite_digest=_suite_digest(sealed.run, logbook),
        as_of=attestation.checkpoint.time.isoformat(),
        plans=len(logbook.plans),
        outcomes=logbook.outcomes,
        checked_online=online,
    )
