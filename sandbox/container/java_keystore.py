"""Adding a certificate to the file in which Java keeps the CAs that it trusts."""

import hashlib
import logging
import ssl
import struct

from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

_log = logging.getLogger(__name__)

_JKS_HEADER = struct.Struct(">4sII")
_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_JKS_VERSION = 2
_JKS_PASSWORD = "changeit"
_JKS_TRUSTED_CERTIFICATE = 2
_SHA1_BYTES = 20


def with_certificate(store: bytes, pem: bytes) -> bytes:
    """Java's `cacerts` with one more certificate.

    The result is in the JKS format, which every Java reads whatever its default is: a header, the entries, and a
    SHA-1 over the password, a fixed phrase and all that came before. A store that can't be read stays as it is.
    Its client then refuses the CA, which is a gap.
    """
    if (found := _jks_entries(store)) is None:
        _log.info("a Java trust store of the image can't be read, and is left as it is")
        return store
    count, entries = found
    body = (
        _JKS_HEADER.pack(_JKS_MAGIC, _JKS_VERSION, count + 1)
        + entries
        + _jks_entry("mythos", ssl.PEM_cert_to_DER_cert(pem.decode()))
    )
    return body + hashlib.sha1(_JKS_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()


def _jks_entry(alias: str, der: bytes) -> bytes:
    name = struct.pack(">H", len(alias)) + alias.encode()
    return (
        struct.pack(">I", _JKS_TRUSTED_CERTIFICATE)
        + name
        + bytes(8)
        + b"\0\5X.509"
        + struct.pack(">I", len(der))
        + der
    )


def _jks_entries(store: bytes) -> tuple[int, bytes] | None:
    """How many certificates a store holds, and their entries in JKS. None if it can't be read."""
    if store.startswith(_JKS_MAGIC) and len(store) >= _JKS_HEADER.size + _SHA1_BYTES:
        return _JKS_HEADER.unpack_from(store)[2], store[_JKS_HEADER.size : -_SHA1_BYTES]
    for password in (None, _JKS_PASSWORD.encode()):  # Since Java 18 the file is PKCS #12, with no password.
        try:
            trusted = pkcs12.load_key_and_certificates(store, password)[2]
        except ValueError:
            continue
        return len(trusted), b"".join(
            _jks_entry(f"ca{n}", c.public_bytes(Encoding.DER)) for n, c in enumerate(trusted)
        )
    return None
