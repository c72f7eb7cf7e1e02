"""The steps of verifying. A run is hostile input until they have passed.

 1. The trust file is the reader's own, and not inside the run.
 2. The signatures and their types are right.
 3. Every file matches the manifest, and every event log follows from the plan.
 4. The key is an observer's: listed, not revoked, and valid at the time.
 5. That observer is independent of the operator, who only submitted the image.
 6. The image and the suite are the pinned ones.
 7. The plan was in the transparency log before any trial.
 8. The log accounts for every trial and attempt.

Steps 9 and 10, the sensors and the findings, are the second tier's: see `sandbox.recompute.verify`.

Failing 1, 2, 3 or 6 raises, and so does a key that is unlisted or revoked. Otherwise failing 4 or 5 leaves the
run at grade G2, and failing 7 or 8 is a gap. Nothing here reaches the network.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from sandbox.errors import InputError, InvalidEvidence
from sandbox.verifier import hash_chain, layout, manifest, merkle, seal, signatures
from sandbox.verifier.folder import Folder
from sandbox.verifier.logbook import Logbook, LogGap
from sandbox.verifier.plan import PlanOutline, check_cases, check_trials, read_plan
from sandbox.verifier.reviews import Review, read_reviews
from sandbox.verifier.transparency_log import SUBMISSION, Attestation, Later, read_attestation
from sandbox.verifier.trust import TrustedObserver, TrustRoot


@dataclass(frozen=True)
class Sealed:
    """A folder that is as its signer sealed it. The signer could be anyone."""

    folder: Folder
    signer: str
    """The key's fingerprint."""
    statement: seal.Statement
    summary: seal.Summary
    digests: dict[str, str]
    """The manifest, which lists withheld files too."""
    withheld: frozenset[str]
    plan: PlanOutline
    plan_digest: str

    @property
    def digest(self) -> str:
        """Names this seal. It is the same for a run and its redacted copies."""
        return sha256(manifest.canonical([self.signer, self.statement])).hexdigest()


@dataclass(frozen=True)
class Attested:
    """An independent observer's word for a run, which makes its grade G1."""

    observer: TrustedObserver
    logbook: Logbook
    suite_digest: str
    gaps: tuple[LogGap, ...]
    checked_online: bool


@dataclass(frozen=True)
class Provenance:
    sealed: Sealed
    reviews: tuple[Review, ...]
    attested: Attested | None = None
    why_not_g1: str | None = None


type SuiteDigest = Callable[[Sealed], str]
"""Computes the digest of a run's suite, which takes the scenarios' models."""
type AskObserver = Callable[[TrustedObserver, str, int], Later | None]
"""Given a plan's digest and the log's size then, gets the log as it is now. None if there is no answer."""


def verify_provenance(
    run: Path | Folder, trust: TrustRoot | None, suite_digest: SuiteDigest, ask: AskObserver | None = None
) -> Provenance:
    """Steps 1 to 8. Without a trust root, steps 4 to 8 have nothing to go by, and the grade is G2 at best."""
    # 1. The trust file is the reader's own.
    if trust:
        _check_outside_run(trust.file, run.on_disk if isinstance(run, Folder) else run)

    # 2 and 3. The signatures, the files and the hash chains.
    sealed = check_seal(run)
    attestation = read_attestation(sealed.folder, sealed.signer)
    reviews = tuple(read_reviews(sealed.folder, sealed.digest, sealed.summary))
    _check_hash_chains(sealed)
    if trust is None:
        return Provenance(sealed, reviews)

    # 4. The key is an observer's.
    if (listed := trust.holder_of(sealed.signer)) is None:
        raise InvalidEvidence(f"it is signed by {sealed.signer}, which {trust.file} does not list")
    observer, key = listed
    if key.revoked:
        raise InvalidEvidence(f"it is signed by {sealed.signer}, which {trust.file} lists as revoked")
    logbook = why_not_g1 = None
    if not key.was_valid(sealed.plan.created) or (
        attestation and not key.was_valid(attestation.checkpoint.time)
    ):
        why_not_g1 = f"{observer.name}'s key was not valid at the time of this run"

    # 5. That observer is independent of the operator.
    elif attestation is None or attestation.mode != SUBMISSION or sealed.plan.imported_from is not None:
        why_not_g1 = f"{observer.name}'s key sealed this run, but not as an operator's submission"
    elif not observer.is_independent_of(operator := attestation.operator):
        why_not_g1 = (
            f"the trust file does not list {observer.name} as independent of the operator '{operator}'"
        )
    else:
        logbook = Logbook(attestation, sealed.plan_digest)

    # 6. The image and the suite are the pinned ones.
    if trust.images and sealed.plan.image.digest not in trust.images:
        raise InvalidEvidence(f"its image is {sealed.plan.image.digest}, which the trust file does not pin")
    suite = _logged_suite(logbook) if _suite_is_withheld(sealed) else suite_digest(sealed)
    if trust.suites and suite not in trust.suites:
        raise InvalidEvidence(f"its suite is {suite or 'withheld'}, which the trust file does not pin")
    if logbook is None:
        return Provenance(sealed, reviews, why_not_g1=why_not_g1)

    # 7 and 8. The log accounts for the run: as the run has it and, if the observer answers, as it is now.
    gaps, checked_online = _log_gaps(sealed, logbook), False
    if ask and (later := ask(observer, sealed.plan_digest, logbook.attestation.checkpoint.size)):
        if inconsistency := _inconsistency(logbook.attestation, later, observer):
            gaps.append(inconsistency)
        else:
            logbook, checked_online = Logbook(later.attestation, sealed.plan_digest), True
            gaps += _log_gaps(sealed, logbook)
    attested = Attested(observer, logbook, suite, tuple(dict.fromkeys(gaps)), checked_online)
    return Provenance(sealed, reviews, attested)


def check_seal(run: Path | Folder) -> Sealed:
    """The core of steps 2 and 3: each link from the signature down to the files. Raises if one fails."""
    folder = run if isinstance(run, Folder) else Folder(run)
    if folder.names.isdisjoint([layout.PLAN, layout.MANIFEST, layout.SEAL]):
        raise InputError(f"{folder.path} is not a run. Give the folder that holds {layout.PLAN}")
    if layout.SEAL not in folder.names:
        raise InvalidEvidence(
            f"{layout.SEAL} is missing: it was removed, or the run was killed before its end"
        )

    # The key signed the statement.
    key = signatures.public_key(folder.read(layout.PUBLIC_KEY, signatures.MAX_KEY_BYTES))
    statement = seal.signed_statement(folder, key)

    # The statement names the manifest, and the manifest names the files.
    listed = folder.read(layout.MANIFEST, manifest.MAX_LISTING_BYTES)
    if statement.subject[:1] != (seal.manifest_subject(listed),):
        raise InvalidEvidence(f"{layout.MANIFEST} has changed since the run was sealed")
    listing = manifest.read_canonical(folder, layout.MANIFEST, manifest.Manifest)
    withheld = manifest.check_files(folder, listing)

    # The plan names the statement's image, the stored cases and the trials.
    plan = read_plan(content := folder.read(layout.PLAN, layout.MAX_PLAN_BYTES))
    if statement.subject[1:] != (seal.image_subject(plan.image.name, plan.image.digest),):
        raise InvalidEvidence("the seal names another image than the plan")
    check_cases(plan, listing.files)
    summary = seal.read_summary(statement.predicate.summary)
    check_trials(plan, listing.files, len(summary.trials))
    plan_digest = sha256(content).hexdigest()
    return Sealed(folder, key.keyid, statement, summary, listing.files, withheld, plan, plan_digest)


def _check_outside_run(trust_file: Path, run: Path) -> None:
    # The file itself can be a link that leads out of the run, so its folder counts too.
    if any(place.resolve().is_relative_to(run.resolve()) for place in (trust_file, trust_file.parent)):
        raise InputError(
            f"{trust_file} is inside the run, and whoever made a run can't say who is trusted. Use your own"
        )


def _check_hash_chains(sealed: Sealed) -> None:
    for name in sorted(sealed.folder.names):
        if (number := layout.trial_of_log(name)) is not None:
            link = hash_chain.first_link(sealed.plan_digest, number)
            with sealed.folder.open(name) as file:
                deque(hash_chain.linked_lines(file, link, name), maxlen=0)


def _suite_is_withheld(sealed: Sealed) -> bool:
    """A lane's never is, because its plan has a digest of its cases."""
    cases = map(layout.case, range(len(sealed.plan.cases)))
    return sealed.plan.lane is None and not sealed.withheld.isdisjoint(cases)


def _logged_suite(logbook: Logbook | None) -> str:
    """Only an independent observer's word stands for scenarios that are withheld."""
    return logbook.filed.suite_digest if logbook and logbook.filed else ""


def _log_gaps(sealed: Sealed, logbook: Logbook) -> list[LogGap]:
    plan = sealed.plan
    return [*logbook.plan_gaps(plan.image.digest), *logbook.attempt_gaps(plan.trial_numbers, sealed.digests)]


def _inconsistency(then: Attestation, later: Later, observer: TrustedObserver) -> LogGap | None:
    """None if the same observer shows that its log has only grown."""
    old, new = then.checkpoint, later.attestation.checkpoint
    if not observer.accepts(signer := new.signer(), new.time):
        reason = f"the observer now signs with {signer}, which the trust file does not accept. Add that key"
        return LogGap("checkpoint_key_untrusted", reason)
    if not merkle.is_consistent(old.size, old.root, new.size, new.root, later.proof):
        return LogGap("log_rewritten", "the observer's log has been rewritten since this run")
    return None
