"""The private P-256 keys that seal runs: in a PEM file, or in a PKCS#11 token."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from securesystemslib.signer import CryptoSigner, HSMSigner, Signer

from sandbox.errors import HostError, InputError, InvalidEvidence
from sandbox.verifier.signatures import public_key, with_fingerprint

_PIN = "MYTHOS_SANDBOX_PIN"
_UNUSABLE = (OSError, ValueError, TypeError, UnsupportedAlgorithm)


def key_file() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    return data.absolute() / "mythos-sandbox" / "signing-key.pem"


def local_signer() -> Signer:
    """This user's key, made on first use. It shows that two runs have one origin, and no more."""
    path = key_file()
    try:
        create_key(path)
        return _file_signer(path)
    except _UNUSABLE as error:
        remedy = "Remove the file to get a new key, or set XDG_DATA_HOME to a writable folder"
        raise HostError(f"the signing key {path} can't be used ({error}). {remedy}") from None


def load_signer(reference: str) -> Signer:
    """Loads a key from the path of a PEM file, or from a PKCS#11 token, as in `hsm:2?label=observer`."""
    if reference.startswith("hsm:"):
        return _token_signer(reference)
    try:
        return _file_signer(Path(reference))
    except _UNUSABLE as error:
        remedy = "Give a P-256 private key in PEM, with no passphrase"
        raise InputError(f"the signing key {reference} can't be used ({error}). {remedy}") from None


def create_key(path: Path) -> None:
    """Writes a new key, unless there is one already."""
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(CryptoSigner.generate_ecdsa().private_bytes)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # Another first run was quicker.
            os.link(draft.name, path)


def _file_signer(path: Path) -> Signer:
    key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    if not isinstance(key, ec.EllipticCurvePrivateKey) or not isinstance(key.curve, ec.SECP256R1):
        raise ValueError("it is not a P-256 key")
    return CryptoSigner(key, with_fingerprint(key.public_key()))


def _token_signer(reference: str) -> Signer:
    try:
        from pkcs11 import PKCS11Error
    except ImportError:
        raise HostError("a PKCS#11 key needs an extra: pip install 'mythos-sandbox[pkcs11]'") from None
    if not (pin := os.environ.get(_PIN)):
        raise InputError(f"set {_PIN} to the PIN of the token that holds {reference}")
    address = urlsplit(reference)
    try:
        label = dict(parse_qsl(address.query)).get("label")
        uri, found = HSMSigner.import_(int(address.path) if address.path else None, label, lambda _: pin)
        key = public_key(found.keyval["public"].encode())
        signer = HSMSigner.from_priv_key_uri(uri, key, lambda _: pin)
        signer.sign(b"")  # A wrong PIN must show now, and not after the trials.
    except (ValueError, PKCS11Error, InvalidEvidence) as error:
        remedy = f"Check PYKCS11LIB, {_PIN}, and that it names a P-256 key as hsm:ID?label=TOKEN"
        problem = str(error) or type(error).__name__
        raise InputError(f"the signing key {reference} can't be used ({problem}). {remedy}") from None
    return signer
