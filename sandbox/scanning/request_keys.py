"""Where requests carry keys, and how a key is recorded without being kept."""

import base64
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from hashlib import sha256
from urllib.parse import unquote

from sandbox.providers.http import Headers

_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
_FIELDS = ("key", "api_key", "api-key", "apikey", "access_token", "x-amz-credential", "x-amz-security-token")
_SCHEME = re.compile(r"(bearer|basic|token|key|api-?key)(\s+|$)", re.IGNORECASE)
_SIGNED_BY = re.compile(r"AWS4-\S+\s+Credential=([^/\s,]+)/")


@dataclass(frozen=True)
class ShownKey:
    """A key in a header or a query field of a request."""

    place: str
    """The name of its header or query field, in lower case."""
    written: str
    readings: tuple[str, ...]
    """What it may stand for. Basic authentication holds a key as either its user or its password."""
    scheme: str = ""
    """A well-known one that stands before it, such as Bearer."""


def shown_keys(target: str, headers: Headers, more_places: Collection[str] = ()) -> Iterator[ShownKey]:
    """The keys in the usual headers and query fields, and in those that `more_places` names."""
    for name, value in headers:
        if (place := name.lower()) in _HEADERS or place in more_places:
            signed, scheme = _SIGNED_BY.match(value), _SCHEME.match(value)
            token = signed[1] if signed else value[scheme.end() if scheme else 0 :].strip()
            login = _basic_login(token) if scheme and scheme[1].lower() == "basic" else ()
            if token:
                yield ShownKey(place, token, (token, *login), scheme[1] if scheme else "")
    for field in re.split("[&;]", target.partition("?")[2]):
        name, _, value = field.partition("=")
        if value and ((place := unquote(name).lower()) in _FIELDS or place in more_places):
            yield ShownKey(place, value, (unquote(value),))


def fingerprint(key: str) -> str:
    return f"sha256:{sha256(key.encode()).hexdigest()[:16]}"


def with_fingerprints(
    target: str, headers: Headers, keep: Callable[[ShownKey], bool], more_places: Collection[str] = ()
) -> tuple[str, Headers]:
    """The request's target and headers, with each key that is not to be kept replaced by its fingerprint."""
    for key in list(shown_keys(target, headers, more_places)):
        if not keep(key):
            recorded = fingerprint(key.readings[0])
            headers = tuple(
                (n, v.replace(key.written, recorded) if n.lower() == key.place else v) for n, v in headers
            )
            target = re.sub(rf"(?<==){re.escape(key.written)}(?=[&;]|$)", recorded, target)
    return target, headers


def _basic_login(token: str) -> tuple[str, ...]:
    try:
        return tuple(base64.b64decode(token, validate=True).decode().split(":", 1))
    except ValueError:
        return ()
