"""What an observer says about a run, inside its seal: who submitted it, and what the log holds about it."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from securesystemslib.signer import Signer

from sandbox.evidence import merkle
from sandbox.evidence.checkpoints import Checkpoint, sign_checkpoint

SUBMISSION = "submission"
"""The mode in which an operator supplies the image and nothing else."""


class Logged(Struct, frozen=True, forbid_unknown_fields=True):
    index: int
    entry: str
    """The very text that was hashed into the log."""
    proof: merkle.Proof


class Attestation(Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    observer: str
    operator: str
    """As the observer authenticated it."""
    agent: str
    mode: str
    checkpoint: Checkpoint
    entries: tuple[Logged, ...]
    """All about this plan, and the filing and the end of this operator's other plans for this agent."""


class Later(Struct, frozen=True):
    """What the observer says of the same run now, and the proof that its log has only grown since."""

    attestation: Attestation
    proof: merkle.Proof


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
    logged = tuple(
        Logged(index, content.decode(), merkle.inclusion_proof(nodes, index, size))
        for index, content in sorted(entries)
    )
    checkpoint = sign_checkpoint(nodes, size, observer, signer)
    return Attestation(1, observer, operator, agent, SUBMISSION, checkpoint, logged)
