"""The seal: an in-toto statement over image and manifest, in a DSSE envelope, in a Sigstore bundle."""

from hashlib import sha256
from typing import Any, Literal

import msgspec
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import Signature, Signer, SSlibKey

from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence import layout
from sandbox.evidence.folder import Folder
from sandbox.evidence.manifest import UNREADABLE, canonical, read_canonical
from sandbox.spec.plan import Image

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


def image_subject(image: Image) -> Subject:
    algorithm, _, digest = image.digest.partition(":")
    return Subject(image.name, {algorithm: digest})


def _bundle(payload: bytes, signature: _Signature) -> _Bundle:
    material = {"publicKey": {"hint": signature.keyid}}
    return _Bundle(_BUNDLE_TYPE, material, _Envelope(payload, _PAYLOAD_TYPE, (signature,)))


def sign(subjects: tuple[Subject, ...], summary: object, signer: Signer, *, scripted: bool = False) -> bytes:
    predicate = Predicate(layout.FORMAT, summary, scripted)
    payload = msgspec.json.encode(
        Statement("https://in-toto.io/Statement/v1", subjects, PREDICATE_TYPE, predicate)
    )
    signature = Envelope(payload, _PAYLOAD_TYPE, {}).sign(signer)
    return canonical(_bundle(payload, _Signature(signature.keyid, bytes.fromhex(signature.signature))))


def signed_statement(folder: Folder, key: SSlibKey) -> Statement:
    """Raises unless that key signed the statement, and all around it is as `sign` writes it."""
    bundle = read_canonical(folder, layout.SEAL, _Bundle)
    payload, (signature,) = bundle.dsse_envelope.payload, bundle.dsse_envelope.signatures
    if bundle != _bundle(payload, _Signature(key.keyid, signature.sig)):
        raise InvalidEvidence(
            f"{layout.SEAL} is of the wrong type, or names another key than {layout.PUBLIC_KEY}"
        )
    try:
        Envelope(payload, _PAYLOAD_TYPE, {key.keyid: Signature(key.keyid, signature.sig.hex())}).verify(
            [key], 1
        )
        statement = msgspec.json.decode(payload, type=Statement)
    except VerificationError:
        raise InvalidEvidence("the signature does not match the sealed statement") from None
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
