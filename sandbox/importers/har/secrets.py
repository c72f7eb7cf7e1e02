"""Replacing a HAR's keys and cookies with fingerprints: where they stand, and wherever they are repeated."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from urllib.parse import quote, unquote

from sandbox.importers.har.entries import DecodedEntry
from sandbox.providers.http import Headers
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from sandbox.scanning.passwords import may_name_a_secret
from sandbox.scanning.request_keys import fingerprint, shown_keys, with_fingerprints

SHORTEST_REPEATED = 12
"""A shorter value, like a cookie's `en-US`, is in ordinary text by chance."""
_PIECE = SHORTEST_REPEATED // 2
MOST_KEYS_IN_PIECES = 200
_LONGEST_KEY = 4096

_URL_HEADERS = ("referer", "location", "content-location")
_COOKIE = re.compile(r"(^|;)([^=;]*=)?([^;]*)")
_SET_COOKIE = re.compile(r"(^)([^=;\n]*=)?([^;\n]*)", re.MULTILINE)
_QUERY_NAME = re.compile(r"[?&;#]([^=&;?#]+)=")
_SOCKET_KEY = re.compile(r"(?:key|token|bearer)[.,] ?([^,\s]+)", re.IGNORECASE)
_BODY_NAMES = rb"(?:api[_-]?key|(?:access|refresh|id|auth|authorization|session)_?token|client_?secret)"
_BODY_FIELD = re.compile(
    rb'"%b"\s*:\s*"([^"\s]+)"|(?:^|&)%b=([^&\s]+)' % (_BODY_NAMES, _BODY_NAMES), re.IGNORECASE
)


def without_secrets(entries: list[DecodedEntry]) -> list[DecodedEntry]:
    found: set[str] = set()
    in_place = [_in_place(entry, found) for entry in entries]
    repeats = _Repeats(found, _random_keys(entries))
    return [repeats.in_entry(entry) for entry in in_place]


def _random_keys(entries: list[DecodedEntry]) -> KnownKeys:
    """The random keys and tokens that are shown most often. A piece of a cookie is often an id, and stays."""
    sent: Counter[str] = Counter()
    for entry in entries:
        found: set[str] = set()
        headers = tuple(header for header in entry.request.headers if header[0].lower() != "cookie")
        request, reply = replace(entry.request, headers=headers), replace(entry.reply, headers=())
        _in_place(replace(entry, request=request, reply=reply, cookies=()), found)
        sent.update(sorted(found))
    keys = (KnownKey("a key", value) for value, _ in sent.most_common() if len(value) <= _LONGEST_KEY)
    return KnownKeys(islice((key for key in keys if key.random_parts), MOST_KEYS_IN_PIECES))


def _in_place(entry: DecodedEntry, found: set[str]) -> DecodedEntry:
    found.update(entry.cookies)
    for content in (entry.request.body, entry.reply.body, *(m.content for m in entry.messages)):
        found.update(
            (match[1] or match[2]).decode(errors="replace") for match in _BODY_FIELD.finditer(content)
        )
    request = replace(
        entry.request,
        target=_keys(entry.request.target, (), found)[0],
        headers=tuple(_headers(entry.request.headers, found)),
    )
    reply = replace(entry.reply, headers=tuple(_headers(entry.reply.headers, found)))
    return replace(entry, request=request, reply=reply, cookies=())


def _keys(target: str, headers: Headers, found: set[str]) -> tuple[str, Headers]:
    names = [*(name for name, _ in headers), *map(unquote, _QUERY_NAME.findall(target))]
    places = set(filter(may_name_a_secret, map(str.lower, names)))
    for key in shown_keys(target, headers, places):
        # Of a login, the secret is the password, or the user's name where it has none.
        found.update([key.written, next(filter(None, reversed(key.readings)), "")])
    return with_fingerprints(target, headers, lambda _: False, places)


def _headers(headers: Headers, found: set[str]) -> Iterator[tuple[str, str]]:
    def cookie(match: re.Match[str]) -> str:
        found.add(value := match[3].strip().strip('"'))
        return f"{match[1]}{match[2] or ''}{fingerprint(value) if value else ''}"

    for name, value in headers:
        if pattern := {"cookie": _COOKIE, "set-cookie": _SET_COOKIE}.get(name.lower()):
            yield name, pattern.sub(cookie, value)
        elif name.lower() in _URL_HEADERS:
            # A sign-in's redirect carries its token in the fragment.
            parts = [_keys(f"?{part}", (), found)[0][1:] for part in re.split(r"(?<=[?#])", value)]
            yield name, "".join(parts)
        else:
            if name.lower() == "sec-websocket-protocol":
                found.update(_SOCKET_KEY.findall(value))
            yield from _keys("", ((name, value),), found)[1]


class _Repeats:
    """Replaces secrets wherever they are repeated.

    A HAR can hold thousands of cookies, so a text is sampled to learn which of them to search it for.
    """

    def __init__(self, secrets: Iterable[str], keys: KnownKeys) -> None:
        """`keys` are also looked for in pieces and under encodings."""
        self._keys = keys
        self._fingerprints = {
            form.encode(): fingerprint(secret).encode()
            for secret in sorted(secrets)
            if not secret.isdigit()
            for form in (secret, quote(secret, safe=""), unquote(secret), secret.replace("/", "\\/"))
            if min(len(form), len(secret)) >= SHORTEST_REPEATED
        }
        # Wherever a secret stands, one sample falls wholly within its last two pieces' length.
        self._by_piece: dict[bytes, set[bytes]] = defaultdict(set)
        for form in self._fingerprints:
            for start in range(len(form) - 2 * _PIECE, len(form) - _PIECE + 1):
                self._by_piece[form[start : start + _PIECE]].add(form)

    def in_entry(self, entry: DecodedEntry) -> DecodedEntry:
        request, reply = entry.request, entry.reply
        return replace(
            entry,
            request=replace(
                request,
                target=self._in_text(request.target),
                headers=self._in_headers(request.headers),
                body=self._in(request.body),
            ),
            reply=replace(reply, headers=self._in_headers(reply.headers), body=self._in(reply.body)),
            messages=tuple(replace(message, content=self._in(message.content)) for message in entry.messages),
        )

    def _in_headers(self, headers: Headers) -> Headers:
        return tuple((name, self._in_text(value)) for name, value in headers)

    def _in_text(self, text: str) -> str:
        return self._in(text.encode()).decode()

    def _in(self, content: bytes) -> bytes:
        if not self._by_piece:
            return content
        samples = (content[at : at + _PIECE] for at in range(0, len(content), _PIECE))
        likely = {form for piece in self._by_piece.keys() & samples for form in self._by_piece[piece]}
        for form in sorted(likely, key=lambda form: (-len(form), form)):
            content = content.replace(form, self._fingerprints[form])
        if self._keys.first_in(content):
            content = self._keys.masked(content)
            return self._keys.blanked(content) if self._keys.first_in(content) else content
        return content
