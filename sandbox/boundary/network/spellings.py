"""Finding a secret of which any character may be escaped, since no two encoders escape the same ones."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from html.entities import html5
from urllib.parse import quote

_OPENING = 6
"""So many characters are looked for with a pattern. One for the whole of a long key is slow to compile."""


def _escapes(character: str) -> set[str]:
    """In a URL, a string literal or HTML."""
    code, found = ord(character), {character, json.dumps(character)[1:-1]}
    for case in "xX":
        found.add("".join(f"%{byte:02{case}}" for byte in character.encode()))
        found |= {f"\\u{code:04{case}}", f"\\x{code:02{case}}", f"&#x{code:{case}};"}
    found |= {f"&#{code};", f"&#{code:03};"}
    if not character.isalnum():
        found.add(f"\\{character}")
        found |= {f"&{name}" for name, meaning in html5.items() if meaning == character and name[-1] == ";"}
    return found | {"+"} if character == " " else found


@cache
def _spellings(character: str) -> frozenset[bytes]:
    """Escaped once or twice, as in a URL within a URL, or JSON within JSON."""
    found = _escapes(character)
    for once in list(found):
        literal = json.dumps(once)[1:-1]
        found |= {quote(once), quote(once, safe=""), literal, literal.replace("/", "\\/")}
        found |= {literal.replace("&", "\\u0026"), once.replace("&", "&amp;")}
    return frozenset(spelling.encode() for spelling in found)


@dataclass(frozen=True)
class Sighting:
    start: int
    end: int | None
    """Of the longest whole spelling, if there is one."""
    may_go_on: bool
    """The data ends inside a spelling."""


class Spelled:
    def __init__(self, secret: bytes) -> None:
        self._characters = [_spellings(character) for character in secret.decode()]
        opening = self._characters[:_OPENING]
        self._opening = re.compile(b"".join(b"(?:%b)" % b"|".join(map(re.escape, c)) for c in opening))
        self._opening_size = sum(max(map(len, spellings)) for spellings in opening)
        self._first_byte = re.compile(b"[%b]" % re.escape(bytes({s[0] for s in opening[0]})))

    def sightings(self, data: bytes) -> Iterator[Sighting]:
        for start in self._starts(data):
            sighting = self._follow(data, start)
            if sighting.end or sighting.may_go_on:
                yield sighting

    def _starts(self, data: bytes) -> Iterator[int]:
        """Near the end, even the opening may be unfinished."""
        at, tail = 0, max(len(data) - self._opening_size, 0)
        while (match := self._opening.search(data, at)) and match.start() < tail:
            yield match.start()
            at = match.start() + 1
        yield from (match.start() for match in self._first_byte.finditer(data, tail))

    def _follow(self, data: bytes, start: int) -> Sighting:
        """Keeps every reading, since a % or a backslash may be the secret's own or begin an escape."""
        ends, may_go_on = {start}, False
        for spellings in self._characters:
            pieces = [(at, data[at : at + len(s)], s) for at in ends for s in spellings]
            may_go_on |= any(piece != s and s.startswith(piece) for _, piece, s in pieces)
            if not (ends := {at + len(s) for at, piece, s in pieces if piece == s}):
                break
        return Sighting(start, max(ends, default=None), may_go_on)


spelled = cache(Spelled)
