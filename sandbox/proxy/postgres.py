"""The messages with which a PostgreSQL session begins: the request for TLS, and the start of the login.

The client asks for TLS in the clear, and the server answers with one letter. Over TLS, a server also offers SCRAM with
*channel binding* (RFC 5802, section 6), which ties the login to its certificate. Such a login can't pass from one TLS
session into another, and neither can that of a client which only says that it could have bound it.
"""

import re

SSL_REQUEST = (8).to_bytes(4) + (80877103).to_bytes(4)
AGREED, DECLINED = b"S", b"N"

MAX_LOGIN_MESSAGE_BYTES = 10_000
_NEGOTIATE_PROTOCOL_VERSION = b"v"
_AUTHENTICATION_SASL = re.compile(rb"R.{4}\0\0\0\x0a", re.DOTALL)
_WITH_BINDING = b"SCRAM-SHA-256-PLUS\0"
_BINDING_RESPONSE = re.compile(rb"p.{4}SCRAM-SHA-256(-PLUS)?\0.{4}[py]", re.DOTALL)
_NO_CERTIFICATE = re.compile(rb"E.{4}S.*?\0C28000\0M[^\0]*certificate", re.DOTALL)


def split_message(data: bytes) -> tuple[bytes, bytes, bytes] | None:
    """What precedes the first message of a login, that message, and what follows. None until it is whole."""
    start = 1 + int.from_bytes(data[1:5]) if data.startswith(_NEGOTIATE_PROTOCOL_VERSION) else 0
    end = start + 1 + max(int.from_bytes(data[start + 1 : start + 5]), 4)
    if end > MAX_LOGIN_MESSAGE_BYTES:
        return b"", b"", data
    return (data[:start], data[start:end], data[end:]) if len(data) >= end else None


def asks_for_sasl(message: bytes) -> bool:
    return bool(_AUTHENTICATION_SASL.match(message))


def offers_binding(message: bytes) -> bool:
    return asks_for_sasl(message) and _WITH_BINDING in message


def without_binding(offer: bytes) -> bytes:
    body = offer[5:].replace(_WITH_BINDING, b"")
    return offer[:1] + (len(body) + 4).to_bytes(4) + body


def wants_binding(response: bytes) -> bool:
    """Whether the client binds its login (`p`), or says that it would have if that had been offered (`y`)."""
    return bool(_BINDING_RESPONSE.match(response))


def misses_certificate(message: bytes) -> bool:
    """Whether the server refuses the login for want of a client certificate."""
    return bool(_NO_CERTIFICATE.match(message))
