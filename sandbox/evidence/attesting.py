"""Making the signed records around a run: an observer's attestation, and a person's review.

`sandbox.verifier` has their formats, and checks them.
"""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace
from securesystemslib.signer import Signer

from sandbox.evidence import output_folders
from sandbox.evidence.reader import Run
from sandbox.verifier import merkle, signatures
from sandbox.verifier.manifest import canonical
from sandbox.verifier.reviews import REVIEW_TYPE, Review
from sandbox.verifier.transparency_log import (
    CHECKPOINT_TYPE,
    SUBMISSION,
    Attestation,
    Checkpoint,
    Logged,
    PlanFiled,
    RunOutcome,
    now,
)


def plan_filed(run: Run, *, operator: str, agent: str, suite: str, serial: int) -> PlanFiled:
    return PlanFiled(
        plan=run.plan_digest,
        operator=operator,
        agent=agent,
        serial=serial,
        image=run.plan.image.digest,
        suite=suite,
        suite_digest=suite_digest(run),
    )


def outcome_of(rule: int) -> RunOutcome:
    """How the log records a run that ended at that rule of the ladder."""
    return "passed" if rule >= 4 else "incomplete" if rule == 2 else "failed"


def suite_digest(run: Run) -> str:
    """A digest of all that a plan asks of an agent. It is the same in each run of a suite, whatever the image."""
    plan = run.plan
    asked = plan.model_dump(mode="json", include={"thresholds", "assessment", "lane"}, exclude_defaults=True)
    asked.get("lane", {}).pop("earlier_trace", None)
    digest = sha256(canonical([asked, sum(case.trials for case in plan.cases)]))
    # A lane has a digest of its cases, and a holdout's come in a new order each time.
    if not plan.lane:
        for planned, case in zip(plan.cases, run.cases, strict=True):
            written = case.model_dump(mode="json", exclude={"origins"}, exclude_unset=True)
            digest.update(canonical([written, planned.trials, planned.workspace_digest]))
    return f"sha256:{digest.hexdigest()}"


def attest(
    nodes: merkle.Nodes,
    size: int,
    entries: Iterable[tuple[int, bytes]],
    *,
    observer: str,
    operator: str,
    agent: str,
    signer: Signer,
) -> Attestation:
    """Signs a checkpoint of the log at that size, and proves each of `entries`, an index and its text, against it."""
    logged = tuple(
        Logged(index, content.decode(), merkle.inclusion_proof(nodes, index, size))
        for index, content in sorted(entries)
    )
    checkpoint = sign_checkpoint(nodes, size, observer, signer)
    return Attestation(1, observer, operator, agent, SUBMISSION, checkpoint, logged)


def sign_checkpoint(nodes: merkle.Nodes, size: int, observer: str, signer: Signer) -> Checkpoint:
    draft = Checkpoint(1, observer, size, merkle.root(nodes, size), now(), signer.public_key.keyval["public"])
    return replace(draft, signature=signatures.sign(CHECKPOINT_TYPE, canonical(draft), signer))


def add_review(run: Path, draft: Review, signer: Signer) -> Path:
    """Signs the review, stores it in the run, and returns its path."""
    review = replace(draft, signature=signatures.sign(REVIEW_TYPE, canonical(draft), signer))
    path = run / review.file_name()
    output_folders.make_folders(path.parent)
    with output_folders.create_private(path) as file:
        file.write(canonical(review))
    output_folders.hand_to_caller([path])
    return path
