"""Finding the real keys that a run knows in any bytes, and putting something else in their place.

A key with a random part is looked for among letters and digits alone, in lower case. So line breaks, quotes, escapes
and UTF-16 make no difference, and a piece is enough. Any other key, such as a passphrase, must stand whole.
"""

import binascii
import bisect
import re
import string
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress, islice
from urllib.parse import quote

from sandbox.scanning import decoding
from sandbox.scanning.compressed import BATCH_BYTES, OVERLAP_BYTES, Bytes, streams
from sandbox.scanning.decoding import base64_core
from sandbox.scanning.key_text import SHORTEST_PIECE, prefix_length, random_parts

MAX_EXPANDED_BYTES = 256 * 2**20
"""So much of what one file or body unpacks to is searched."""
_MOST_BATCHES = MAX_EXPANDED_BYTES // BATCH_BYTES
_LEAST_COST_BYTES = 1024
_MAX_DEPTH = 3
_WINDOW_BYTES = 4 * 2**20
_WORD = 8
"""Any 15 bytes in a row hold an aligned word of this size, so only those are looked up."""
_CHANCE = 4
"""Fewer letters than this can continue a piece by chance."""
_MASK = ord("0")
"""A digit is valid in base64, hex and JSON alike."""

_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_IS_KEPT = bytes(byte in _ALPHANUMERIC for byte in range(256))
_DROPPED = bytes(byte for byte in range(256) if byte not in _ALPHANUMERIC)
# Two patterns, since one that starts with a plain character is several times as quick.
_BACKSLASHED = re.compile(rb"\\\\*(?:[bfnrt]|u[0-9a-fA-F]{4})?")
_PERCENT_SIGN = re.compile(rb"%(?:25)?(?:0[AaDd]|2[0-9A-Fa-f]|3[A-Fa-f]|5[Ff])")
_DELTA = re.compile(
    rb'"(?:text|content|delta|partial_json|arguments|input|thinking|reasoning\w*+|response)": ?'
    rb'"((?:[^"\\]++|\\.)*+)"'
)
"""A model's stream spreads a text over many such fields."""
_ENCODED_RUN = re.compile(rb"(?:[\w+/=%&#;-]|\\[/nr]|\\u00|\r?\n(?: *+(?=[\w+/]))?){24,}+")
_BYTE_ARRAY = re.compile(rb"-?\d{1,3}+(?:(?:[,\s]|\\n)++-?\d{1,3}+){11,}+")
_NUMBER = re.compile(rb"-?\d+")
_UTF_16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


@dataclass
class Budget:
    """How many more bytes may be unpacked. Searches can share one. The data itself is always searched."""

    left: int = MAX_EXPANDED_BYTES


@dataclass(frozen=True)
class KnownKey:
    """One of the user's real secrets."""

    name: str
    """Of its variable, for messages."""
    value: str = field(repr=False)
    placeholder: str = ""
    """Empty if nothing can take its place."""
    whole_only: bool = False

    @property
    def description(self) -> str:
        return f"the real value of {self.name}"

    @cached_property
    def random_parts(self) -> list[tuple[int, int]]:
        return [] if self.whole_only else list(random_parts(self.value))


@dataclass(frozen=True, eq=False, repr=False)
class _Form:
    """A key's letters and digits in one encoding."""

    key: KnownKey
    letters: bytes
    secret_from: int
    random_parts: Sequence[tuple[int, int]]
    shortest: int

    def is_given_away_by(self, start: int, end: int) -> bool:
        return any(min(end, high) - max(start, low) >= self.shortest for low, high in self.random_parts)


class KnownKeys:
    """Finds a set of keys. To remove one, try `replaced`, then `masked`, then `blanked`: each destroys more."""

    def __init__(self, keys: Iterable[KnownKey] = ()) -> None:
        self.keys: list[KnownKey] = []
        """The longest first, since one can be part of another."""
        self._whole: list[tuple[KnownKey, bytes]] = []
        self._by_word: dict[int, list[tuple[_Form, int]]] = defaultdict(list)
        self._words: set[int] = set()
        for key in keys:
            self.add(key)

    def add(self, key: KnownKey) -> None:
        bisect.insort(self.keys, key, key=lambda key: (-len(key.value), key.name))
        if not key.random_parts:
            self._whole += [(key, spelling) for spelling in _whole_spellings(key.value)]
        for form in _forms(key):
            for at in range(form.secret_from, len(form.letters) - _WORD + 1):
                (word,) = _words(form.letters[at : at + _WORD])
                self._by_word[word].append((form, at))
                self._words.add(word)

    def __bool__(self) -> bool:
        return bool(self.keys)

    def first_in(self, data: Bytes, budget: Budget | None = None) -> KnownKey | None:
        """A key that stands in the data, whole or in part, under any encodings and compression."""
        layers = _layers(data, budget or Budget()) if self else ()
        return next((key for layer in layers for key, _ in self._sightings(layer)), None)

    def replaced(self, content: bytes, by: Callable[[KnownKey], str] = lambda key: key.placeholder) -> bytes:
        """A text with each whole key replaced. Binary content stays as it is, since its lengths must hold."""
        encoding = _UTF_16.get(content[:2], "utf-8")
        if encoding == "utf-8" and b"\0" in content:
            return content
        for key in (key for key in self.keys if key.placeholder):
            content = content.replace(_encoded(key.value, encoding), _encoded(by(key), encoding))
        return content

    def masked(self, data: bytes) -> bytes:
        """The data at the same length, with zeros for a key's letters and digits: plain, in base64 or in hex."""
        clean = bytearray(data)
        for start, window in _windows(data):
            for _, positions in self._sightings(window):
                for at in positions():
                    clean[start + at] = _MASK
        return bytes(clean)

    def blanked(self, data: bytes) -> bytes:
        """For a key that lies too deep to be masked: zeros for all that is compressed or encoded along with it."""
        clean = bytearray(data)
        for stream in streams(data):
            # A list, so that the stream is read to its end.
            found = [self.first_in(batch) for batch in islice(stream.batches(), _MOST_BATCHES)]
            if any(found):
                clean[stream.start : stream.end] = b"0" * (stream.end - stream.start)
        for run in _ENCODED_RUN.finditer(bytes(clean)):
            if self.first_in(run[0]):
                clean[run.start() : run.end()] = b"0" * len(run[0])
        for run in _BYTE_ARRAY.finditer(bytes(clean)):
            if self.first_in(run[0]):  # Each number becomes one zero, so that JSON stays valid.
                clean[run.start() : run.end()] = _NUMBER.sub(lambda n: b"0".rjust(len(n[0])), run[0])
        return b"0" * len(data) if self.first_in(bytes(clean)) else bytes(clean)

    def kept_out_of(self, message: str) -> str:
        return self.masked(_encoded(message)).decode(errors="replace")

    def _sightings(self, data: bytes) -> Iterator[tuple[KnownKey, Callable[[], Iterable[int]]]]:
        """Each key that is seen, with a function for its positions. Those are costly, and only masking needs them."""
        for key, spelling in self._whole:
            at = -1
            while (at := data.find(spelling, at + 1)) >= 0:
                yield key, range(at, at + len(spelling)).__iter__
        for view in _views(data) if self._words else ():
            places = _Places(view)
            for form, start, end in self._pieces(view.translate(None, _DROPPED).lower()):
                yield form.key, partial(places.of, start, end)

    def _pieces(self, letters: bytes) -> Iterator[tuple[_Form, int, int]]:
        words = _words(letters)
        if self._words.isdisjoint(words):
            return
        reached: dict[tuple[_Form, int], int] = {}
        for index in compress(range(len(words)), map(self._words.__contains__, words)):
            for form, at in self._by_word[words[index]]:
                shift = index * _WORD - at
                if at < reached.get((form, shift), 0):
                    continue
                start, end = at, at + _WORD
                while start > max(form.secret_from, -shift) and (
                    letters[shift + start - 1] == form.letters[start - 1]
                ):
                    start -= 1
                while end < min(len(form.letters), len(letters) - shift) and (
                    letters[shift + end] == form.letters[end]
                ):
                    end += 1
                if form.is_given_away_by(start, end):
                    reached[form, shift] = end
                    yield form, shift + start, shift + end


class _Places:
    """Where each of a view's letters and digits stands in the data."""

    def __init__(self, view: bytes) -> None:
        self._view = view

    @cached_property
    def _all(self) -> Sequence[int]:
        return array("I", compress(range(len(self._view)), self._view.translate(_IS_KEPT)))

    def of(self, start: int, end: int) -> Sequence[int]:
        """A piece that ends a JSON string must not take the first letter of the next field's name with it."""
        places = self._all[start:end]
        first = self._view.rfind(b'"', places[0], places[_CHANCE - 1])
        last = self._view.find(b'"', places[-_CHANCE], places[-1])
        return [at for at in places if at > first and (last < 0 or at < last)]


def _encoded(text: str, encoding: str = "utf-8") -> bytes:
    return text.encode(encoding, "surrogatepass")


def _words(letters: bytes) -> Sequence[int]:
    return memoryview(letters)[: len(letters) // _WORD * _WORD].cast("Q")


def _whole_spellings(key: str) -> set[bytes]:
    value = _encoded(key)
    spellings = {value, quote(value, safe="").encode(), _encoded(key, "utf-16-le")[:-1]}
    return spellings | {base64_core(value, shift) for shift in range(3)}


def _forms(key: KnownKey) -> Iterator[_Form]:
    parts, piece = key.random_parts, SHORTEST_PIECE
    encodings: list[tuple[Callable[[bytes], bytes], int]] = [(bytes, piece), (binascii.hexlify, piece * 2)]
    encodings += [(partial(base64_core, shift=shift), piece * 4 // 3 - 2) for shift in range(3)]
    for encode, shortest in encodings if parts else ():
        letters = partial(_letters, key.value, encode)
        ranges = [(len(letters(start)), len(letters(end))) for start, end in parts]
        secret_from = len(letters(prefix_length(key.value)))
        yield _Form(key, letters(len(key.value)), secret_from, ranges, shortest)


def _letters(value: str, encode: Callable[[bytes], bytes], up_to: int) -> bytes:
    return encode(_encoded(value[:up_to])).translate(None, _DROPPED).lower()


def _spaces(match: re.Match[bytes]) -> bytes:
    return b" " * len(match[0])


def _views(data: bytes) -> Iterator[bytes]:
    """The data with spaces for what may stand inside a key: first escapes, then also all between a stream's texts."""
    yield (plain := _PERCENT_SIGN.sub(_spaces, _BACKSLASHED.sub(_spaces, data)))
    if spans := [delta.span(1) for delta in _DELTA.finditer(data)]:
        texts = bytearray(len(data))
        for start, end in spans:
            texts[start:end] = plain[start:end]
        yield bytes(texts)


def _windows(data: Bytes) -> Iterator[tuple[int, bytes]]:
    for start in range(0, len(data), _WINDOW_BYTES):
        yield start, data[start : start + _WINDOW_BYTES + OVERLAP_BYTES]


def _layers(data: Bytes, budget: Budget, depth: int = _MAX_DEPTH) -> Iterator[bytes]:
    """The data itself, and all that it unwraps to while the budget lasts."""
    for _, window in _windows(data):
        yield window
        for decoded in decoding.decoded(window) if depth and budget.left > 0 else ():
            budget.left -= len(decoded)
            yield from _layers(decoded, budget, depth - 1)
    for stream in streams(data) if depth and budget.left > 0 else ():
        for batch in stream.batches():
            budget.left -= len(batch)
            yield from _layers(batch, budget, depth - 1)
            if budget.left <= 0:
                return
        # What only looks like a stream, or yields nothing, takes time too.
        budget.left -= max(stream.end - stream.start, _LEAST_COST_BYTES)
        if budget.left <= 0:
            return
