"""P-256 signatures in DSSE's encoding, which signs a payload's type too: none serves for another type.

A key is known by its OpenSSH fingerprint, which is the key id that cosign expects.
"""

import base64
import hashlib
from contextlib import suppress

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import Signature, Signer, SSlibKey

from sandbox.errors import InvalidEvidence

MAX_KEY_BYTES = 4096


def public_key(pem: bytes) -> SSlibKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_pem_public_key(pem)
        if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            return with_fingerprint(key)
    raise InvalidEvidence("the signer's public key is not a P-256 key")


def with_fingerprint(key: ec.EllipticCurvePublicKey) -> SSlibKey:
    openssh = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    digest = hashlib.sha256(base64.b64decode(openssh.split()[1])).digest()
    return SSlibKey.from_crypto(key, keyid=f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}")


def sign(payload_type: str, payload: bytes, signer: Signer) -> bytes:
    return bytes.fromhex(Envelope(payload, payload_type, {}).sign(signer).signature)


def check(payload_type: str, payload: bytes, signature: bytes, key: SSlibKey, what: str) -> None:
    """Raises unless that key signed the payload. `what` names the payload in the error."""
    try:
        Envelope(payload, payload_type, {key.keyid: Signature(key.keyid, signature.hex())}).verify([key], 1)
    except VerificationError:
        raise InvalidEvidence(f"the signature does not match {what}") from None
