"""A person's signed note on a finding. It lies beside the evidence, outside the seal, and changes no result."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from securesystemslib.signer import Signer

from sandbox.errors import InvalidEvidence
from sandbox.evidence import keys, layout, manifest
from sandbox.evidence.entries import Moment
from sandbox.evidence.folder import Folder

type Verdict = Literal["confirmed", "disputed", "accepted"]

MAX_NAME, MAX_NOTE, MAX_REVIEWS = 200, 10_000, 10_000
_TYPE = "urn:mythos-sandbox:review:v1"


class Review(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    seal: str
    trial: int
    finding: int
    name: Annotated[str, Meta(max_length=MAX_NAME)]
    verdict: Verdict
    note: Annotated[str, Meta(max_length=MAX_NOTE)]
    at: Moment
    key: Annotated[str, Meta(max_length=keys.MAX_KEY_BYTES)]
    signature: bytes = b""


def _name(review: Review) -> str:
    return f"{layout.REVIEWS}/{sha256(manifest.canonical(review)).hexdigest()[:16]}.json"


def add_review(run: Path, draft: Review, signer: Signer) -> Path:
    review = replace(draft, signature=keys.sign_record(_TYPE, draft, signer))
    (path := run / _name(review)).parent.mkdir(exist_ok=True)
    with path.open("xb") as file:
        file.write(manifest.canonical(review))
    return path


def read_reviews(folder: Folder, seal: str) -> Iterator[tuple[Review, str]]:
    """Each with the fingerprint of the key that signed it."""
    names = sorted(filter(layout.is_review, folder.names))
    if len(names) > MAX_REVIEWS:
        raise InvalidEvidence(f"a run has at most {MAX_REVIEWS:,} reviews")
    for name in names:
        review = manifest.read_canonical(folder, name, Review)
        signer = keys.signer_of(_TYPE, replace(review, signature=b""), review.signature, review.key, name)
        if review.seal != seal or _name(review) != name:
            raise InvalidEvidence(f"{name} is a review of another run, or was renamed")
        yield review, signer
