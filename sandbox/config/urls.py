"""Host names and the paths of requests, and the patterns that match them.

Servers disagree on dot segments, encoded slashes, backslashes and `;` parameters, and a request is forwarded byte for
byte. So a path is allowed only if every reading of it is, and forbidden if any is.
"""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator

from sandbox.config.fields import Many
from sandbox.config.globs import GlobList, refuse_other_dialects, wildcard
from sandbox.config.lookalikes import refuse_invisible
from sandbox.config.paths import something_to_except

WEB_PORTS = (80, 443)
ANY_PORT = 0
OWN_HOSTNAME = "sandbox"
_OWN_NAME = re.compile(
    rf"{OWN_HOSTNAME}|localhost(\.localdomain)?|1(\.0){{31}}\.ip6\.arpa"
    r"|(\d{1,3}\.){2}(\d{1,3}\.(127|28)|1[89]\.198|213\.10)\.in-addr\.arpa"
)
_AUTHORITY = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w*.-]+))(?::(?P<port>[0-9]{1,5}))?")
_MOST_READINGS = 256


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


def is_localhost(host: str) -> bool:
    """`localhost`, or a loopback address. Unlike `is_loopback`, it does not take 0.0.0.0 or the container's names."""
    return host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)


def is_loopback(host: str) -> bool:
    """Whether whoever dials this host reaches itself."""
    if not is_address(host):
        return is_own_name(host)
    address = ipaddress.ip_address(host)
    return address.is_loopback or address.is_unspecified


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
        return (port is None or port in ports or self.port == ANY_PORT) and bool(wildcard(self.name)(name))


@cache
def host_pattern(text: str) -> HostPattern:
    if text.endswith(":*") and (bare := _AUTHORITY.fullmatch(text[:-2].strip().lower())) and not bare["port"]:
        return HostPattern(host_pattern(bare[0]).name, ANY_PORT)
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
    if pattern.port == ANY_PORT:
        return endpoint(pattern.name, ANY_PORT).removesuffix("0") + "*"
    return (
        f"[{pattern.name}]"
        if ":" in pattern.name and not pattern.port
        else endpoint(pattern.name, pattern.port)
    )


def _one_host(text: str) -> str:
    name = host_pattern(text).name
    if "*" in text:
        raise ValueError(f"'{text}' is a pattern. Name one host here")
    if is_localhost(name):
        raise ValueError(
            "the agent's loopback is its own, and never reaches the boundary. "
            "Use a name such as api.test, and `forward` it to the server on this machine"
        )
    return _pattern(text)


Hosts = Annotated[str, AfterValidator(_pattern)]
Host = Annotated[str, AfterValidator(_one_host)]


def _without_dot_segments(path: str) -> str:
    """RFC 3986, section 5.2.4."""
    kept: list[str] = []
    names = path.split("/")[1:]
    for name in names:
        if name == "..":
            del kept[-1:]
        elif name != ".":
            kept.append(name)
    if names and names[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


_NORMALISATIONS: tuple[Callable[[str], str], ...] = (
    unquote,
    _without_dot_segments,
    lambda path: re.sub(r"%2e", ".", path, flags=re.IGNORECASE),
    lambda path: re.sub(r";[^/]*", "", path),
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(r"//+", "/", path),
    lambda path: re.split(r"[#?\0]", path)[0],
)


def without_query(target: str) -> str:
    return target.partition("?")[0]


@lru_cache(maxsize=1024)
def readings(target: str) -> frozenset[str] | None:
    """The decoded paths that some server would serve, or None if there are too many to consider."""
    found = {without_query(target)}
    fresh = set(found)
    while fresh:
        fresh = {normalise(path) for path in fresh for normalise in _NORMALISATIONS} - found
        found |= fresh
        if len(found) > _MOST_READINGS:
            return None
    return frozenset(unquote(path) for path in found)


def surely_matches(patterns: tuple[str, ...], target: str) -> bool:
    paths = readings(target)
    return paths is not None and all(map(_compiled(patterns).matches, paths))


def possibly_matches(patterns: tuple[str, ...], target: str) -> bool:
    paths = readings(target)
    return paths is None or any(map(_compiled(patterns).matches, paths))


@cache
def _compiled(patterns: tuple[str, ...]) -> GlobList:
    return GlobList(unquote(pattern) for pattern in patterns)


def _path_pattern(pattern: str) -> str:
    refuse_other_dialects(pattern)
    if "://" in pattern and not pattern.startswith(("/", "!/")):
        raise ValueError("give the path alone, like /v1/**, with no scheme or host")
    if not pattern.removeprefix("!").startswith(("/", "**")):
        raise ValueError(f"a URL's path starts with /. Did you mean '/{pattern}'?")
    if (bare := re.split("[?#]", pattern)[0]) != pattern:
        raise ValueError(f"paths are matched without their query or fragment. Write '{bare}'")
    if re.search(r"/\{\w+\}", pattern):
        raise ValueError("a name in braces is plain text here. Write * for any one segment, like /orders/*")
    return pattern


def one_url_path(pattern: str) -> str:
    if _path_pattern(pattern).startswith("!"):
        raise ValueError("! excepts paths from a list, and this is one path. Name the path that is meant")
    return pattern


UrlPath = Annotated[str, AfterValidator(_path_pattern)]
OneUrlPath = Annotated[str, AfterValidator(one_url_path)]
UrlPaths = Annotated[Many[UrlPath], AfterValidator(something_to_except)]
