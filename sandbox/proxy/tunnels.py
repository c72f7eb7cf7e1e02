"""Reading a client's request for a tunnel: HTTP's CONNECT, SOCKS 5 (RFC 1928 and 1929), and SOCKS 4 and 4a.

Any login is accepted, since no real proxy ever gets it.
"""

import ipaddress
import re
from dataclasses import dataclass

from sandbox.config.urls import normal_name
from sandbox.proxy.dns import is_host_name

type Endpoint = tuple[str, int]

MAX_REQUEST_BYTES = 2**16
CONNECT = b"CONNECT "

_AUTHORITY = re.compile(rb"(?:\[([^\]]*)\]|([^:\[\]]*))(?::([0-9]{1,5}))?")
_CONNECT_LINE = re.compile(rb"CONNECT (\S+) HTTP/1\.[01]\r?\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_SOCKS4_REQUEST = re.compile(rb"\x04\x01..(?:\0\0\0[^\0][^\0]*\0[!-~]+|....[ -~]*)\0", re.DOTALL)

NO_AUTHENTICATION, USERNAME_PASSWORD = 0, 2
CMD_CONNECT = 1
ATYP_IPV4, ATYP_DOMAINNAME, ATYP_IPV6 = 1, 3, 4


class BadTunnelRequest(Exception):
    """The client asks for something else than a TCP connection to one host."""


class _Incomplete(Exception):
    pass


@dataclass(frozen=True)
class Answers:
    """The reply that ends a request for a tunnel, in one protocol."""

    granted: bytes
    denied: bytes


_HTTP = Answers(
    b"HTTP/1.1 200 Connection established\r\n\r\n",
    b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
)
_SOCKS4 = Answers(b"\0\x5a" + bytes(6), b"\0\x5b" + bytes(6))
_SOCKS5 = Answers(b"\5\0\0\1" + bytes(6), b"\5\2\0\1" + bytes(6))


@dataclass(frozen=True)
class TunnelRequest:
    """A request for a tunnel, as far as the client has sent it."""

    replies: bytes
    """The replies to its steps so far, such as SOCKS 5's choice of a login."""
    destination: Endpoint | None = None
    """None while it has more to say."""
    size: int = 0
    """Where the tunnel's own bytes begin."""


def is_socks(data: bytes) -> bool:
    """Whether this is a whole first message of SOCKS and no more, as a client sends it before it waits."""
    if data.startswith(b"\5"):
        return len(data) > 2 and len(data) == 2 + data[1] and _method_among(data[2:]) is not None
    return len(data) <= 2**10 and _SOCKS4_REQUEST.fullmatch(data) is not None


def answers_to(data: bytes) -> Answers:
    return {4: _SOCKS4, 5: _SOCKS5}.get(data[0], _HTTP)


def read_request(data: bytes) -> TunnelRequest:
    """Reads all that a client has sent, which begins with `CONNECT` or as SOCKS does. Raises BadTunnelRequest."""
    asked = {4: _socks4, 5: _socks5}.get(data[0], _connect)(data)
    if (asked.size or len(data)) > MAX_REQUEST_BYTES:
        raise BadTunnelRequest
    return asked


def endpoint_in(authority: bytes, default_port: int = 0) -> Endpoint:
    """Raises BadTunnelRequest."""
    if not (match := _AUTHORITY.fullmatch(authority)):
        raise BadTunnelRequest
    return _endpoint(match[1] or match[2] or b"", int(match[3] or default_port))


def _endpoint(host: bytes, port: int) -> Endpoint:
    name = normal_name(host.decode("ascii", "replace"))
    if not 0 < port < 65536 or len(name) > 253 or "%" in name:
        raise BadTunnelRequest
    if is_host_name(name):
        return name, port
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        raise BadTunnelRequest from None
    # One host must have one spelling, or a rule that forbids it would miss the other.
    return str(getattr(address, "ipv4_mapped", None) or address), port


def _connect(data: bytes) -> TunnelRequest:
    if not (end := _END_OF_HEAD.search(data)):
        return TunnelRequest(b"")
    if not (line := _CONNECT_LINE.match(data)):
        raise BadTunnelRequest
    return TunnelRequest(b"", endpoint_in(line[1]), end.end())


def _socks4(data: bytes) -> TunnelRequest:
    """In 4a, an address of 0.0.0.x says that a name follows the user's."""
    is_named = data[4:7] == bytes(3) and data[7] != 0
    fields = data[8:].split(b"\0")[: 1 + is_named]
    host = fields[-1] if is_named else str(ipaddress.IPv4Address(data[4:8])).encode()
    size = 8 + sum(len(field) + 1 for field in fields)
    return TunnelRequest(b"", _endpoint(host, int.from_bytes(data[2:4])), size)


def _method_among(offered: bytes) -> int | None:
    """A client that has a login is asked for it, so that it is on record."""
    return next((method for method in (USERNAME_PASSWORD, NO_AUTHENTICATION) if method in offered), None)


def _socks5(data: bytes) -> TunnelRequest:
    at, replies = 0, b""

    def take(size: int) -> bytes:
        nonlocal at
        if (at := at + size) > len(data):
            raise _Incomplete
        return data[at - size : at]

    def take_counted() -> bytes:
        return take(take(1)[0])

    try:
        take(1)
        if (method := _method_among(take_counted())) is None:
            raise BadTunnelRequest
        replies += bytes([5, method])
        if method == USERNAME_PASSWORD:
            _version, _user, _password = take(1), take_counted(), take_counted()
            replies += b"\1\0"
        version, command, _, kind = take(4)
        if (version, command) != (5, CMD_CONNECT) or kind not in (ATYP_IPV4, ATYP_DOMAINNAME, ATYP_IPV6):
            raise BadTunnelRequest
        if kind == ATYP_DOMAINNAME:
            host = take_counted()
        else:
            host = str(ipaddress.ip_address(take(4 if kind == ATYP_IPV4 else 16))).encode()
        destination = _endpoint(host, int.from_bytes(take(2)))
    except _Incomplete:
        return TunnelRequest(replies)
    return TunnelRequest(replies, destination, at)
