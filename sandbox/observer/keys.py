"""An observer's signing key, its earlier ones, a trust file that lists them, and its TLS certificate."""

import ipaddress
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from securesystemslib.signer import Signer

from sandbox.errors import InputError
from sandbox.evidence import keys
from sandbox.observer import accounts
from sandbox.observer.store import Store
from sandbox.verifier import transparency_log

_SUBJECT = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "mythos-sandbox observer")])
_LIFETIME = timedelta(days=825)
_RENEWAL = timedelta(days=30)


def signer_of(store: Store, reference: str | None) -> Signer:
    """The key that --key names, or else the observer's own, which is made on first use."""
    if reference is None:
        keys.create_key(path := store.keys / "signing-key.pem")
    return keys.load_signer(reference or str(path))


def take_into_use(store: Store, signer: Signer) -> None:
    """Records the key as the present one. Any other is rotated out, and can never be used again."""
    fingerprint, moment = signer.public_key.keyid, transparency_log.now().isoformat()
    with store.writing() as database:
        if database.execute(
            "SELECT 1 FROM keys WHERE fingerprint = ? AND until NOT NULL", (fingerprint,)
        ).fetchone():
            raise InputError(
                f"the key {fingerprint} was rotated out, and readers no longer accept it. Give --key the newer one"
            )
        database.execute(
            "UPDATE keys SET until = ? WHERE until IS NULL AND fingerprint != ?", (moment, fingerprint)
        )
        database.execute("INSERT OR IGNORE INTO keys VALUES (?, ?, NULL)", (fingerprint, moment))


def trust_file(store: Store, name: str, url: str | None) -> str:
    """The text of a trust file for this observer, for readers to start from."""
    with store.reading() as database:
        rows = database.execute("SELECT fingerprint, since, until FROM keys ORDER BY since").fetchall()
    if not rows:
        raise InputError("this observer has no key yet. Start it once, with: mythos-sandbox serve")
    names = sorted({agent.operator for agent in accounts.agents(store)})
    lines = ["version: 1", "observers:", f"  - name: {json.dumps(name)}"]
    if url:
        lines.append(f"    url: {json.dumps(url)}")
    lines.append("    keys:")
    for fingerprint, since, until in rows:
        period = f'from: "{since}", until: "{until}"' if until else f'from: "{since}"'
        lines.append(f'      - {{fingerprint: "{fingerprint}", {period}}}')
    lines += [
        "    # Keep only the operators that you know to have no hold on this observer.",
        f"    independent_of: {json.dumps(names)}",
    ]
    return "\n".join(lines)


def own_certificate(folder: Path, names: Sequence[str]) -> tuple[Path, Path]:
    """The files of a self-signed certificate and its key, for a holder who brings none.

    They are kept for as long as they cover the names, since operators hold the certificate.
    """
    certificate, key_file = folder / "tls.crt", folder / "tls.key"
    wanted, moment = list(map(_general_name, names)), datetime.now(UTC)
    if certificate.exists():
        old = x509.load_pem_x509_certificate(certificate.read_bytes())
        if old.subject != _SUBJECT:
            raise InputError(f"{certificate} is not this observer's own. Give it with --tls-cert, or move it")
        covered = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if set(wanted) <= set(covered) and old.not_valid_after_utc > moment + _RENEWAL:
            return certificate, key_file
        key_file.unlink(missing_ok=True)
        certificate.unlink()
    if key_file.exists():
        raise InputError(f"{key_file} has no certificate beside it. Give both with --tls-cert, or move it")
    key = ec.generate_private_key(ec.SECP256R1())
    new = (
        x509.CertificateBuilder(
            _SUBJECT,
            _SUBJECT,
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


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        if not name.isascii():
            raise InputError(f"--tls-name {name}: write it in ASCII, with xn-- for other letters") from None
        return x509.DNSName(name.lower())
