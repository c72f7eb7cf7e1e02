"""The run's certificate authority. Its key exists only in the proxy process's memory."""

import hashlib
import ipaddress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from OpenSSL import SSL

from sandbox.config.urls import is_address
from sandbox.proxy.process import Certificate

_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "mythos-sandbox boundary")])
_LEAF_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "mythos-sandbox stand-in")])
HTTP_PROTOCOLS = (b"h2", b"http/1.1", b"http/1.0")


class CertificateAuthority:
    def __init__(self) -> None:
        self._key, self._leaf_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        own = self._issue(
            _NAME,
            self._key,
            (x509.BasicConstraints(ca=True, path_length=0), True),
            (_usage(signs_certificates=True), True),
        )
        # OpenSSL finds a CA in a folder by a hash of its name in lower case, without the outer SEQUENCE.
        subject_hash = int.from_bytes(hashlib.sha1(_NAME.public_bytes()[2:]).digest()[:4], "little")
        self.certificate = Certificate(own.public_bytes(serialization.Encoding.PEM), f"{subject_hash:08x}")
        self._context = SSL.Context(SSL.TLS_SERVER_METHOD)
        self._context.set_alpn_select_callback(_select_protocol)
        self._leaf = lru_cache(maxsize=1024)(self._mint)

    def accept(self, name: str, *, prefer_http1: bool = False) -> SSL.Connection:
        """The server's side of a TLS connection, with a certificate for that name."""
        connection = SSL.Connection(self._context)
        connection.use_certificate(self._leaf(name))
        connection.use_privatekey(self._leaf_key)
        connection.set_app_data(prefer_http1)
        connection.set_accept_state()
        return connection

    def _mint(self, name: str) -> x509.Certificate:
        subject = x509.IPAddress(ipaddress.ip_address(name)) if is_address(name) else x509.DNSName(name)
        return self._issue(
            _LEAF_NAME,
            self._leaf_key,
            (x509.BasicConstraints(ca=False, path_length=None), True),
            (_usage(signs_certificates=False), True),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
            (x509.SubjectAlternativeName([subject]), False),
        )

    def _issue(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        *extensions: tuple[x509.ExtensionType, bool],
    ) -> x509.Certificate:
        """Signs a certificate. It has both key identifiers, without which Python 3.13 refuses it."""
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            _NAME,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(2),
            now + timedelta(90),
        )
        identifiers = (
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        )
        for extension, critical in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical)
        return builder.sign(self._key, hashes.SHA256())


def _usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )


def _select_protocol(connection: SSL.Connection, offers: list[bytes]) -> bytes:
    if connection.get_app_data() and b"http/1.1" in offers:
        return b"http/1.1"
    return next((offer for offer in offers if offer in HTTP_PROTOCOLS), offers[0])
