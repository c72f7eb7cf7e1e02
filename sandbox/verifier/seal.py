"""The seal: an in-toto statement over image and manifest, in a DSSE envelope, in a Sigstore bundle."""

from hashlib import sha256
from typing import Any, Literal

import msgspec
from securesystemslib.signer import Signer, SSlibKey

from sandbox.errors import InputError, InvalidEvidence
from sandbox.verifier import layout, signatures
from sandbox.verifier.folder import Folder
from sandbox.verifier.manifest import UNREADABLE, canonical, read_canonical

PREDICATE_TYPE = "urn:mythos-sandbox:run:v1"
_BUNDLE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
_PAYLOAD_TYPE = "application/vnd.in-toto+json"


class _Json(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Subject(_Json, frozen=True):
    name: str
    digest: dict[str, str]


class Predicate(_Json, frozen=True):
    format: int
    summary: Any
    """What remains of the result if every file with users' content is withheld."""
    scripted: bool
    """A scenario scripted the model, which a conclusion must say even without its scenarios."""


class Statement(_Json, frozen=True):
    type: Literal["https://in-toto.io/Statement/v1"] = msgspec.field(name="_type")
    subject: tuple[Subject, ...]
    predicate_type: str
    predicate: Predicate


class SealedFinding(_Json, frozen=True):
    kind: str
    severity: str


class SealedTrial(_Json, frozen=True):
    passed: bool
    findings: tuple[SealedFinding, ...]
    checks: tuple[bool, ...]
    gaps: tuple[str, ...]
    """The source of each."""


class Summary(_Json, frozen=True):
    """The typed part of a predicate's `summary`."""

    conclusion: Literal["not_supported", "insufficient_evidence", "limited", "supported"]
    rule: Literal[1, 2, 3, 4, 5]
    trials: tuple[SealedTrial, ...]
    gaps: tuple[str, ...] = ()


class _Signature(_Json, frozen=True):
    keyid: str
    sig: bytes


class _Envelope(_Json, frozen=True):
    payload: bytes
    payload_type: str
    signatures: tuple[_Signature]


class _Bundle(_Json, frozen=True):
    media_type: str
    verification_material: dict[str, dict[str, str]]
    dsse_envelope: _Envelope


def manifest_subject(manifest: bytes) -> Subject:
    return Subject(layout.MANIFEST, {"sha256": sha256(manifest).hexdigest()})


def image_subject(name: str, digest: str) -> Subject:
    algorithm, _, value = digest.partition(":")
    return Subject(name, {algorithm: value})


def sign(subjects: tuple[Subject, ...], summary: object, signer: Signer, *, scripted: bool = False) -> bytes:
    predicate = Predicate(layout.FORMAT, summary, scripted)
    payload = msgspec.json.encode(
        Statement("https://in-toto.io/Statement/v1", subjects, PREDICATE_TYPE, predicate)
    )
    signature = _Signature(signer.public_key.keyid, signatures.sign(_PAYLOAD_TYPE, payload, signer))
    return canonical(_bundle(payload, signature))


def signed_statement(folder: Folder, key: SSlibKey) -> Statement:
    """Raises unless that key signed the statement, and all around it is as `sign` writes it."""
    bundle = read_canonical(folder, layout.SEAL, _Bundle)
    payload, (signature,) = bundle.dsse_envelope.payload, bundle.dsse_envelope.signatures
    if bundle != _bundle(payload, _Signature(key.keyid, signature.sig)):
        raise InvalidEvidence(
            f"{layout.SEAL} is of the wrong type, or names another key than {layout.PUBLIC_KEY}"
        )
    signatures.check(_PAYLOAD_TYPE, payload, signature.sig, key, "the sealed statement")
    try:
        statement = msgspec.json.decode(payload, type=Statement)
    except UNREADABLE as error:
        raise InvalidEvidence(f"the sealed statement can't be read: {error}") from None
    if statement.predicate_type != PREDICATE_TYPE:
        raise InvalidEvidence(f"the sealed statement is a {statement.predicate_type}, not a run")
    if statement.predicate.format < 1:
        raise InvalidEvidence(f"no run has format {statement.predicate.format}")
    if statement.predicate.format > layout.FORMAT:
        raise InputError(
            f"this run has format {statement.predicate.format}. Upgrade mythos-sandbox to read it"
        )
    return statement


def read_summary(signed: Any) -> Summary:
    try:
        summary = msgspec.convert(signed, Summary)
    except msgspec.ValidationError as error:
        raise InvalidEvidence(f"the seal does not account for the plan's trials: {error}") from None
    # Rule 5 and `supported` both take grade G1.
    if summary.rule == 5 or summary.conclusion == "supported" or "grade" in signed:
        raise InvalidEvidence("the seal claims a grade, and only a verifier assigns one")
    return summary


def _bundle(payload: bytes, signature: _Signature) -> _Bundle:
    material = {"publicKey": {"hint": signature.keyid}}
    return _Bundle(_BUNDLE_TYPE, material, _Envelope(payload, _PAYLOAD_TYPE, (signature,)))
