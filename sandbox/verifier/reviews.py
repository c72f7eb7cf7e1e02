"""A person's signed note on a finding. It lies beside the evidence, outside the seal, and changes no result."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from sandbox.errors import InvalidEvidence
from sandbox.verifier import layout, manifest, signatures
from sandbox.verifier.folder import Folder
from sandbox.verifier.plan import Moment
from sandbox.verifier.seal import Summary

REVIEW_TYPE = "urn:mythos-sandbox:review:v1"
MAX_NAME = 200
MAX_NOTE = 10_000
MAX_REVIEWS = 10_000

type Verdict = Literal["confirmed", "disputed", "accepted"]


class Review(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    seal: str
    """The digest of the run's seal."""
    trial: int
    finding: int
    name: Annotated[str, Meta(max_length=MAX_NAME)]
    verdict: Verdict
    note: Annotated[str, Meta(max_length=MAX_NOTE)]
    at: Moment
    key: Annotated[str, Meta(max_length=signatures.MAX_KEY_BYTES)]
    """The reviewer's public key, as PEM."""
    signature: bytes = b""

    def fingerprint(self) -> str:
        return signatures.public_key(self.key.encode()).keyid

    def file_name(self) -> str:
        return f"{layout.REVIEWS}/{sha256(manifest.canonical(self)).hexdigest()[:16]}.json"


def read_reviews(folder: Folder, seal_digest: str, summary: Summary) -> Iterator[Review]:
    """Raises unless each is signed by its own key, and is about a finding of this run."""
    names = sorted(filter(layout.is_review, folder.names))
    if len(names) > MAX_REVIEWS:
        raise InvalidEvidence(f"a run has at most {MAX_REVIEWS:,} reviews")
    for name in names:
        review = manifest.read_canonical(folder, name, Review)
        payload = manifest.canonical(replace(review, signature=b""))
        signatures.check(
            REVIEW_TYPE, payload, review.signature, signatures.public_key(review.key.encode()), name
        )
        if review.seal != seal_digest or review.file_name() != name:
            raise InvalidEvidence(f"{name} is a review of another run, or was renamed")
        trial, finding, trials = review.trial, review.finding, summary.trials
        if not (1 <= trial <= len(trials) and 1 <= finding <= len(trials[trial - 1].findings)):
            raise InvalidEvidence(f"a review is of finding {trial}:{finding}, which this run does not have")
        yield review
