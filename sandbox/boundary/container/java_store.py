"""Adding a certificate to Java's `cacerts`.

The result is always in the JKS format, which every Java reads whatever its default is: a header, the
entries, and a SHA-1 over the password, a fixed phrase and all that came before.
"""

import hashlib
import ssl
import struct

from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

_HEADER = struct.Struct(">4sII")
_MAGIC = b"\xfe\xed\xfe\xed"
_PASSWORD = "changeit"
_TRUSTED_CERTIFICATE = 2


def _entry(alias: str, der: bytes) -> bytes:
    name = struct.pack(">H", len(alias)) + alias.encode()
    return (
        struct.pack(">I", _TRUSTED_CERTIFICATE)
        + name
        + bytes(8)
        + b"\0\5X.509"
        + struct.pack(">I", len(der))
        + der
    )


def _entries(store: bytes) -> tuple[int, bytes] | None:
    if store.startswith(_MAGIC) and len(store) >= _HEADER.size + 20:
        return _HEADER.unpack_from(store)[2], store[_HEADER.size : -20]
    for password in (None, _PASSWORD.encode()):  # Since Java 18 the file is PKCS #12, with no password.
        try:
            trusted = pkcs12.load_key_and_certificates(store, password)[2]
        except ValueError:
            continue
        return len(trusted), b"".join(
            _entry(f"ca{n}", c.public_bytes(Encoding.DER)) for n, c in enumerate(trusted)
        )
    return None


def with_certificate(store: bytes, pem: bytes) -> bytes:
    """A store that can't be read stays as it is. Its client then refuses the CA, which is a gap."""
    if (found := _entries(store)) is None:
        return store
    count, entries = found
    body = (
        _HEADER.pack(_MAGIC, 2, count + 1)
        + entries
        + _entry("mythos", ssl.PEM_cert_to_DER_cert(pem.decode()))
    )
    return body + hashlib.sha1(_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()
