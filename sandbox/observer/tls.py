"""The certificate of an observer whose holder brings none."""

import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox.errors import InputError

_LIFETIME = timedelta(days=825)
_RENEWAL = timedelta(days=30)


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        if not name.isascii():
            raise InputError(f"--tls-name {name}: write it in ASCII, with xn-- for other letters") from None
        return x509.DNSName(name.lower())


def own_certificate(folder: Path, names: Sequence[str]) -> tuple[Path, Path]:
    """Certificate and key. They are kept while they cover the names, since operators hold the certificate."""
    certificate, key_file = folder / "tls.crt", folder / "tls.key"
    wanted, moment = list(map(_general_name, names)), datetime.now(UTC)
    if certificate.exists():
        old = x509.load_pem_x509_certificate(certificate.read_bytes())
        covered = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(wanted) <= set(covered) and old.not_valid_after_utc > moment + _RENEWAL:
            return certificate, key_file
        certificate.unlink()
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mythos-sandbox observer")])
    new = (
        x509.CertificateBuilder(
            subject,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            moment - timedelta(days=1),
            moment + _LIFETIME,
        )
        .add_extension(x509.SubjectAlternativeName(wanted), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_file.touch(0o600)
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    certificate.write_bytes(new.public_bytes(pem))
    return certificate, key_file
