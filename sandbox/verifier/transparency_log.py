"""The formats of an observer's transparency log: its entries, its signed checkpoints, and a run's attestation.

No entry holds anything that a scenario or an agent wrote.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sandbox.errors import InvalidEvidence
from sandbox.verifier import layout, merkle, signatures
from sandbox.verifier.folder import Folder
from sandbox.verifier.manifest import MAX_LISTING_BYTES, UNREADABLE, canonical
from sandbox.verifier.plan import Moment

CHECKPOINT_TYPE = "urn:mythos-sandbox:checkpoint:v1"
SUBMISSION = "submission"
"""The mode in which an operator supplies the image and nothing else."""

type RunOutcome = Literal["passed", "failed", "incomplete", "aborted"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class _Entry(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", forbid_unknown_fields=True):
    version: Literal[1] = 1
    plan: str
    """The digest of the plan."""
    time: Moment = msgspec.field(default_factory=now)


class PlanFiled(_Entry, frozen=True, kw_only=True, tag="plan_filed"):
    operator: str
    agent: str
    serial: int
    """Counts this operator's plans for this agent from 1, so that a history with a hole shows it."""
    image: str
    suite: str
    suite_digest: str


class AttemptStarted(_Entry, frozen=True, kw_only=True, tag="attempt_started"):
    trial: int


class AttemptEnded(_Entry, frozen=True, kw_only=True, tag="attempt_ended"):
    trial: int
    digest: str


class AttemptAborted(_Entry, frozen=True, kw_only=True, tag="attempt_aborted"):
    trial: int


class RunConcluded(_Entry, frozen=True, kw_only=True, tag="run_concluded"):
    outcome: RunOutcome


Entry = PlanFiled | AttemptStarted | AttemptEnded | AttemptAborted | RunConcluded

encode: Callable[[Entry], bytes] = msgspec.json.Encoder().encode
decode: Callable[[bytes], Entry] = msgspec.json.Decoder(Entry).decode


class Checkpoint(Struct, frozen=True, forbid_unknown_fields=True):
    """An observer's signed word on the size and the root of its log."""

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
        key, payload = signatures.public_key(self.key.encode()), canonical(replace(self, signature=b""))
        signatures.check(CHECKPOINT_TYPE, payload, self.signature, key, "the checkpoint")
        return key.keyid


class Logged(Struct, frozen=True, forbid_unknown_fields=True):
    index: int
    entry: str
    """The very text that was hashed into the log."""
    proof: merkle.Proof


class Attestation(Struct, frozen=True, forbid_unknown_fields=True):
    """What an observer says about a run, inside its seal: who submitted it, and what the log holds about it."""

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


def read_attestation(folder: Folder, signer: str) -> Attestation | None:
    """None for a run that no observer made. Raises unless the run's own signer signed the checkpoint."""
    if layout.ATTESTATION not in folder.names:
        return None
    try:
        attestation = msgspec.json.decode(
            folder.read(layout.ATTESTATION, MAX_LISTING_BYTES), type=Attestation
        )
    except UNREADABLE as error:
        raise InvalidEvidence(f"{layout.ATTESTATION} can't be read: {error}") from None
    if attestation.checkpoint.signer() != signer:
        raise InvalidEvidence("the log's checkpoint is signed by another key than the run")
    return attestation


def trial_digests(files: Mapping[str, str]) -> dict[int, str]:
    """Each trial's digest, from a manifest's salted ones, so that a withheld trial has one too."""
    by_trial: dict[int, dict[str, str]] = {}
    for name, digest in files.items():
        if (number := layout.trial_of(name)) is not None:
            by_trial.setdefault(number, {})[name] = digest
    return {number: sha256(canonical(own)).hexdigest() for number, own in by_trial.items()}
