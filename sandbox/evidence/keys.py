"""Signing keys: P-256, known by their OpenSSH fingerprint, which is the key id that cosign expects."""

import base64
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from securesystemslib.signer import CryptoSigner, Signer, SSlibKey

from sandbox.errors import HostError, InvalidEvidence

MAX_KEY_BYTES = 4096


def _described(public: ec.EllipticCurvePublicKey) -> SSlibKey:
    openssh = public.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    digest = hashlib.sha256(base64.b64decode(openssh.split()[1])).digest()
    return SSlibKey.from_crypto(public, keyid=f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}")


def public_key(pem: bytes) -> SSlibKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        key = serialization.load_pem_public_key(pem)
        if isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1):
            return _described(key)
    raise InvalidEvidence("the signer's public key is not a P-256 key")


def local_signer() -> Signer:
    """This user's key, made on first use. It shows that two runs have one origin, and no more."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    path = data / "mythos-sandbox" / "signing-key.pem"
    try:
        if not path.exists():
            _create(path)
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        remedy = "Remove the file to get a new key, or set XDG_DATA_HOME to a writable folder"
        raise HostError(f"the signing key {path} can't be used ({error}). {remedy}") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey) or not isinstance(key.curve, ec.SECP256R1):
        raise HostError(f"the signing key {path} is not a P-256 key. Remove the file to get a new one")
    return CryptoSigner(key, _described(key.public_key()))


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(CryptoSigner.generate_ecdsa().private_bytes)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # Another first run was quicker.
            os.link(draft.name, path)
