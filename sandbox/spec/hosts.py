"""Host names and the patterns that match them."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from sandbox.spec.globs import wildcard
from sandbox.spec.lookalikes import refuse_invisible

WEB_PORTS = (80, 443)
OWN_HOSTNAME = "sandbox"
_OWN_NAME = re.compile(
    rf"{OWN_HOSTNAME}|localhost(\.localdomain)?|(\d+\.){{2}}(\d+\.127|1[89]\.198)\.in-addr\.arpa"
    r"|1(\.0){31}\.ip6\.arpa"
)
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w*.-]+))(?::(?P<port>[0-9]{1,5}))?")


def normal_name(name: str) -> str:
    return name.lower().removesuffix(".")


def name_in(authority: str) -> str:
    """The host of a Host header or a URL's authority. What is not one stays whole, and matches nothing."""
    match = authority.isascii() and _AUTHORITY.fullmatch(authority.lower())
    return normal_name(match["ipv6"] or match["name"]) if match else authority


def is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def is_own_name(name: str) -> bool:
    """The container's names for itself, and reverse look-ups of addresses that the boundary gave it."""
    return bool(_OWN_NAME.fullmatch(name)) or name.endswith(".localhost")


def endpoint(name: str, port: int | None) -> str:
    if port is None:
        return name
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


@dataclass(frozen=True)
class HostPattern:
    name: str
    port: int | None

    def matches(self, name: str, port: int | None) -> bool:
        """A port of None asks about the name alone, as a look-up does."""
        ports = WEB_PORTS if self.port is None else (self.port,)
        return (port is None or port in ports) and bool(wildcard(self.name)(name))


@cache
def host_pattern(text: str) -> HostPattern:
    match = _AUTHORITY.fullmatch(text.strip().lower())
    if not match:
        refuse_invisible(text.strip())
        raise ValueError(f"'{text}' is not a host name. {_remedy(text.strip())}")
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 0 < port < 65536:
        raise ValueError(f"{port} is not a port. Use 1 to 65535")
    return HostPattern(_ipv6(match["ipv6"]) if match["ipv6"] else _ascii(match["name"]), port)


def _remedy(text: str) -> str:
    bare = text.split("://")[-1].split("/")[0]
    if is_address(text):
        return f"Put an IPv6 address in brackets and quotes: '[{text}]'"
    if is_address(bare) and re.fullmatch(r"/\d+", text.removeprefix(bare)):
        return "Write a range of addresses like 10.0.*"
    if "," in text:
        return "Write several as a list, like [a.test, b.test]"
    if bare != text and _AUTHORITY.fullmatch(bare.lower()):
        return f"Write '{bare}', with no scheme or path"
    return "Write it like api.test:8443"


def _ipv6(address: str) -> str:
    try:
        return str(ipaddress.IPv6Address(address))
    except ValueError:
        raise ValueError(f"'{address}' is not an IPv6 address. Write it like '[2001:db8::1]'") from None


def _ascii(name: str) -> str:
    bare = name.removesuffix(".")
    if len(bare) > 253 or not all(0 < len(label) < 64 for label in bare.split(".")):
        raise ValueError(f"'{name}' has an empty or overlong part. Write it like api.test or '*.api.test'")
    if bare.isascii():
        return bare
    # Python's IDNA is the older one, which maps some letters to another host than clients now reach.
    with suppress(UnicodeError):
        if (encoded := bare.encode("idna")).decode("idna") == bare:
            return encoded.decode()
    raise ValueError(f"clients disagree on what '{name}' means. Write it in ASCII, with xn-- where needed")


def _pattern(text: str) -> str:
    pattern = host_pattern(text)
    return (
        f"[{pattern.name}]"
        if ":" in pattern.name and not pattern.port
        else endpoint(pattern.name, pattern.port)
    )


def _one_host(text: str) -> str:
    name = host_pattern(text).name
    if "*" in name:
        raise ValueError(f"'{text}' is a pattern. Name one host here")
    if name == "localhost" or (is_address(name) and ipaddress.ip_address(name).is_loopback):
        raise ValueError(
            "the agent's loopback is its own, and never reaches the boundary. "
            "Use a name such as api.test, and `forward` it to the server on this machine"
        )
    return _pattern(text)


Hosts = Annotated[str, AfterValidator(_pattern)]
Host = Annotated[str, AfterValidator(_one_host)]
