"""An observer's signed word on the size and the root of its log."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from securesystemslib.signer import Signer

from sandbox.evidence import keys, merkle
from sandbox.evidence.entries import Moment, now

_TYPE = "urn:mythos-sandbox:checkpoint:v1"


class Checkpoint(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    observer: str
    size: Annotated[int, Meta(ge=0, lt=2**62)]
    root: bytes
    time: Moment
    key: str
    """The public key, as PEM. A later checkpoint can have another than the run."""
    signature: bytes = b""

    def signer(self) -> str:
        """The key's fingerprint. Raises InvalidEvidence unless that key signed this."""
        return keys.signer_of(_TYPE, replace(self, signature=b""), self.signature, self.key, "the checkpoint")


def sign_checkpoint(nodes: merkle.Nodes, size: int, observer: str, signer: Signer) -> Checkpoint:
    draft = Checkpoint(1, observer, size, merkle.root(nodes, size), now(), signer.public_key.keyval["public"])
    return replace(draft, signature=keys.sign_record(_TYPE, draft, signer))
