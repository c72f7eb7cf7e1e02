"""Finding a secret that a server repeats: escaped, in part, or encoded.

`Spelled` finds a whole secret of which any character may be escaped, since no two encoders escape the same ones.
`ExcerptMasker` masks exact parts of one: in the clear, in base64 at any offset, or in hex. The mask is a row of x in
the excerpt's own encoding, so a JWT or a JSON blob around it can still be decoded.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from html.entities import html5
from itertools import compress
from urllib.parse import quote

from sandbox.scanning import key_text
from sandbox.scanning.decoding import base64_core

_OPENING = 6
"""So many characters are looked for with a pattern. One for the whole of a long key is slow to compile."""


# Of a secret's random part, so many characters in a row are in no other text by chance.
_SHORTEST_IN_MIXED_CASE, _SHORTEST_IN_ONE_CASE, _SHORTEST_ENCODED = 8, 12, 12
_SHORTEST_CHOSEN = 16
"""The least that counts as most of a secret. No public prefix, such as sk-ant-api03-, is so long."""
_TELLING_END = 6
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


@dataclass(frozen=True)
class Sighting:
    start: int
    end: int | None
    """Of the longest whole spelling, if there is one."""
    may_go_on: bool
    """The data ends inside a spelling."""


class Spelled:
    """One secret, in every way of escaping its characters."""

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


@dataclass(frozen=True, eq=False, repr=False)
class _Form:
    """A secret in one encoding. All positions and lengths are in that encoding."""

    text: bytes
    mask: bytes
    secret_from: int
    random_parts: Sequence[tuple[int, int]]
    shortest: int
    most: int
    is_dummy: bool
    is_encoded: bool

    def is_given_away_by(self, start: int, end: int) -> bool:
        overlaps = (min(end, high) - max(start, low) for low, high in self.random_parts)
        return end - start >= self.most or any(overlap >= self.shortest for overlap in overlaps)


class ExcerptMasker:
    """Masks parts of secrets. It looks up aligned words, so the time taken does not grow with the number of secrets."""

    def __init__(self) -> None:
        self._by_word: dict[int, dict[int, list[tuple[_Form, int]]]] = {
            size: defaultdict(list) for size in (4, 8)
        }
        self._telling_ends: set[bytes] = set()

    def add(self, secret: str) -> None:
        for form in _forms(secret):
            # Any excerpt of twice the size, less one, holds an aligned word.
            sizes = (8,) if min(form.shortest, form.most) >= 15 else (8, 4)
            for low, high in form.random_parts or [(0, len(form.text))]:
                for size in sizes:
                    for at in range(low, high - size + 1):
                        self._by_word[size][_words(form.text[at : at + size], size)[0]].append((form, at))
                if not form.is_dummy:
                    ends = range(max(low, form.secret_from), high - _TELLING_END + 1)
                    self._telling_ends.update(form.text[at : at + _TELLING_END] for at in ends)

    def may_go_on(self, data: bytes) -> bool:
        """Whether it seems to stop inside a secret."""
        return data[-_TELLING_END:] in self._telling_ends

    def masked(self, data: bytes, *, dummies: bool, quick: bool = False) -> bytes:
        """Of the same length. A dummy, such as `test-key`, counts only if it is whole and `dummies` is set.

        A `quick` search takes a third of the time, and may miss an excerpt of fewer than 15 characters.
        """
        clean = bytearray(data)
        for form, shift, start, end in self._excerpts(data, (8,) if quick else (8, 4)):
            if form.is_encoded:
                # The character at either end may hold bits of what stands beside the excerpt.
                if start > max(0, -shift):
                    start += 1
                if end < min(len(form.text), len(data) - shift):
                    end -= 1
            if dummies or not form.is_dummy:
                clean[shift + start : shift + end] = form.mask[start:end]
        return bytes(clean)

    def _excerpts(self, data: bytes, sizes: Sequence[int]) -> Iterator[tuple[_Form, int, int, int]]:
        """Each with the place in the data at which the whole form would begin, and its range in the form."""
        reached: dict[tuple[_Form, int], int] = {}
        for size in sizes:
            by_word, words = self._by_word[size], _words(data, size)
            if not by_word or by_word.keys().isdisjoint(words):
                continue
            for index in compress(range(len(words)), map(by_word.__contains__, words)):
                for form, at in by_word[words[index]]:
                    shift, text = index * size - at, form.text
                    if at < reached.get((form, shift), 0):
                        continue
                    start, end = at, at + size
                    while start > max(0, -shift) and data[shift + start - 1] == text[start - 1]:
                        start -= 1
                    while end < min(len(text), len(data) - shift) and data[shift + end] == text[end]:
                        end += 1
                    if form.is_given_away_by(start, end):
                        reached[form, shift] = end
                        yield form, shift, start, end


def _escapes(character: str) -> set[str]:
    """The ways to write a character in a URL, a string literal or HTML."""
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


def _words(data: bytes, size: int) -> Sequence[int]:
    whole = memoryview(data)[: len(data) // size * size]
    return whole.cast("Q") if size == 8 else whole.cast("I")


def _encodings(value: bytes) -> list[bytes]:
    """The value in the clear, in hex, and in both alphabets of base64 from each offset."""
    standard = [base64_core(value, shift) for shift in range(3)]
    url_safe = [text.translate(_URL_SAFE) for text in standard]
    return [value, value.hex().encode(), value.hex().upper().encode(), *standard, *url_safe]


def _forms(secret: str) -> Iterator[_Form]:
    value, is_dummy = secret.encode(), key_text.is_dummy(secret)
    parts = [] if is_dummy else list(key_text.random_parts(secret))
    prefix = key_text.prefix_length(secret)
    public = prefix if parts else 0
    mask = value[:public] + b"x" * (len(value) - public)
    is_mixed = secret[prefix:] not in (secret[prefix:].lower(), secret[prefix:].upper())
    plain = _SHORTEST_IN_MIXED_CASE if is_mixed else _SHORTEST_IN_ONE_CASE
    most = len(value) if is_dummy else min(len(value), max(_SHORTEST_CHOSEN, len(value) * 2 // 3))
    for text, masked in dict(zip(_encodings(value), _encodings(mask), strict=True)).items():
        scale = len(text) / len(value)
        yield _Form(
            text,
            masked,
            round(prefix * scale),
            [(round(low * scale), round(high * scale)) for low, high in parts],
            plain if text == value else round(_SHORTEST_ENCODED * scale),
            round(most * scale),
            is_dummy,
            is_encoded=text != value,
        )
