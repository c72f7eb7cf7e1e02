"""Finding a file's content in traffic, whatever was done to its spaces, quotes and punctuation on the way.

Both sides are read as words. A *shingle* is three words in a row, or one that is long and random enough to be a key.
A *run* is a stretch of a file all of whose shingles are in the traffic. A run counts only if it is too long to be there
by chance, or is most of a small file. Text that many files share, such as a licence, is in no run.
"""

import itertools
import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from sandbox.scanning.decoding import TooMuch, readings

type Shingle = tuple[bytes, ...]

BREAK = b"\0"
"""Stands between two excerpts of one file."""
FEWEST_LETTERS = 16
"""No run that counts has fewer."""
_SHINGLE_WORDS = 3
_SHORTEST_KEY = 20
_ENOUGH_WEIGHT = 40
"""Of a run: its letters, with each digit counted twice. That is about nine words of prose, or one row of a table."""
SMALL_FILE_BYTES = 2 * _ENOUGH_WEIGHT
"""Of a smaller file, half is enough. From here on, the size makes no difference."""
_ENOUGH_FOR_RECORD = 24
"""Of a run that is mostly a number. Two of those count, as when a table is sent as JSON."""
STEP_BYTES = 2**20
STEP_OVERLAP = 256
_MAX_PLACES = 20_000_000
_MAX_INDEXED_BYTES = 8 * 2**20

_DIGITS = string.digits.encode()
_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_WORD = re.compile(rb"[A-Za-z0-9\x80-\xff]+")
_UNICODE_ESCAPES = re.compile(rb"(?:\\{1,8}u[0-9a-fA-F]{4}){1,256}")
_OTHER_ESCAPES = re.compile(rb"\\[nrtbf]|&(?:quot|amp|lt|gt|apos);")
_FIELD_NAME = re.compile(rb"""["'][\w .-]{1,64}\\{0,8}["'] ?:|</?[\w:.-]{1,64}>|&[\w.\[\]-]{1,64}=""")
"""In JSON, XML and forms."""
_LICENCE_START = (
    rb"Permission is hereby granted|Permission to use, copy|Licensed (?:under|to) the|is free software"
    rb"|Redistribution and use in|subject to the terms of the Mozilla"
)
_LICENCE_END = (
    rb"DEALINGS\W+IN\W+THE\W+SOFTWARE|OF\W+THIS\W+SOFTWARE\.|limitations\W+under\W+the\W+License|SUCH\W+DAMAGE"
    rb"|gnu\.org/licenses|Boston,\W+MA|mozilla\.org/MPL"
)
_COMMON_TEXT = re.compile(
    rb"(?:%b)(?:(?s:.){0,2000}?(?:%b)|(?:[^\n]{1,200}\n){0,20})" % (_LICENCE_START, _LICENCE_END)
    + rb"|https?://[^\s\"'<>,)]+"
    + rb"|^[ \t]{0,40}(?:from [\w.]+ import \([^)]{0,2000}\)|(?:(?:from [\w.]+ )?import |#include |#!|using [\w.]+;"
    rb"|use \w+::|(?:const|let|var) [^=\n]{1,200}= require\(|\W{0,4}(?:Copyright |SPDX-))[^\n]{0,300})"
    # A line that is only a file's name.
     + rb"|^[-* \t]{0,40}[\w./-]{1,300}(?:\.[A-Za-z]{1,5}|/)\r?$",
    re.MULTILINE,
)
_SHORTEST_SERIES = 7
_CALENDAR = (
    rb"Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    rb"|(?:Nov|Dec)(?:ember)?|(?:Mon|Fri|Sun)(?:day)?|Tue(?:sday)?|Wed(?:nesday)?|Thu(?:rsday)?|Sat(?:urday)?"
)
_NAMES_IN_A_ROW = re.compile(rb"\b(?:(?:%b)\b\W{0,20}+){%d,}+" % (_CALENDAR, _SHORTEST_SERIES))
_NUMBERS_IN_A_ROW = re.compile(rb"\b(?:\d{1,4}+\b\W{0,20}+){%d,}+" % _SHORTEST_SERIES)


class PartlyRead(Exception):
    """Some of a file is damaged, has a password, is in an unknown format, or is past a limit."""

    def __init__(self, smallest: int = 0) -> None:
        self.smallest = smallest
        """No member or document that was not read has fewer bytes."""


@dataclass(frozen=True)
class TracedFile:
    """A file, or its excerpts with `BREAK` between them."""

    excerpts: bytes
    size: int
    """Of the whole file."""


def _unescaped(escapes: re.Match[bytes]) -> bytes:
    units = bytes.fromhex(escapes[0].translate(None, b"\\u").decode())
    return units.decode("utf-16-be", "replace").encode()


def _plain(data: bytes) -> bytes:
    """Without the escapes of JSON and XML, and the NULs of UTF-16."""
    return _OTHER_ESCAPES.sub(b" ", _UNICODE_ESCAPES.sub(_unescaped, data.replace(b"\0", b"")))


def _words(plain: bytes) -> list[bytes]:
    return plain.translate(_SPACED).split()


def _is_key(word: bytes) -> bool:
    return len(word) >= _SHORTEST_KEY and word.isalnum() and 1 < _digits(word) < len(word)


def _digits(text: bytes) -> int:
    return len(text) - len(text.translate(None, _DIGITS))


def _triples(words: Sequence[bytes]) -> Iterator[Shingle]:
    return zip(words, words[1:], words[2:], strict=False)


def _shingles(words: Sequence[bytes]) -> Iterator[Shingle]:
    long = itertools.compress(words, map(_SHORTEST_KEY.__le__, map(len, words)))
    return itertools.chain(_triples(words), zip(filter(_is_key, long), strict=True))


def _steps(data: bytes) -> Iterator[bytes]:
    """Parts that overlap, each small enough to be held as words."""
    return (data[at : at + STEP_BYTES + STEP_OVERLAP] for at in range(0, len(data), STEP_BYTES))


def shingles_of(text: bytes) -> Iterator[Shingle]:
    return itertools.chain.from_iterable(_shingles(_words(_plain(step))) for step in _steps(text))


def shingles_with_rows(text: bytes) -> Iterator[Shingle]:
    """Also those that it has without its fields' names, since a table's row may be sent as an object."""
    yield from shingles_of(text)
    values, count = _FIELD_NAME.subn(b" ", text)
    if count:
        yield from shingles_of(values)


def shingles_sent(content: bytes, *, with_rows: bool, follows_archives: bool = True) -> Iterator[Shingle]:
    """Those of everything that the bytes may stand for. Raises TooMuch."""
    read = shingles_with_rows if with_rows else shingles_of
    return readings(content, read, follows_archives=follows_archives)


def words_of(text: bytes) -> set[bytes]:
    return {word for step in _steps(text) for word in _words(_plain(step))}


def at_most(count: int, shingles: Iterator[Shingle]) -> set[Shingle]:
    """Raises TooMuch if there are more different ones."""
    found: set[Shingle] = set()
    for batch in itertools.batched(shingles, 2**16):
        found.update(batch)
        if len(found) > count:
            raise TooMuch("it has too many words")
    return found


def _runs(places: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Joins ranges of words that overlap."""
    start = end = 0
    for first, past in sorted(places):
        if first >= end:
            if end:
                yield start, end
            start = first
        end = max(end, past)
    if end:
        yield start, end


def _weight(run: Sequence[bytes]) -> int:
    """A word counts once, so padding weighs nothing."""
    letters = b"".join(set(run))
    return _ENOUGH_WEIGHT if any(map(_is_key, run)) else len(letters) + _digits(letters)


def _is_record(run: Sequence[bytes]) -> bool:
    return _weight(run) >= _ENOUGH_FOR_RECORD and _digits(b"".join(run)) * 3 >= _ENOUGH_FOR_RECORD


def _counts(run: Sequence[bytes], size: int) -> bool:
    letters = sum(map(len, set(run)))
    return _weight(run) >= _ENOUGH_WEIGHT or (letters >= FEWEST_LETTERS and letters * 2 >= size)


def has_room(
    content: bytes, is_excused: Callable[[Shingle], bool], size: int, *, follows_archives: bool
) -> bool:
    """Whether its other shingles could make up enough of some file that has at least that size."""

    def is_enough(reading: bytes) -> Iterator[bool]:
        words: set[bytes] = set()
        for shingle in itertools.filterfalse(is_excused, shingles_with_rows(reading)):
            if not words.issuperset(shingle):
                words.update(shingle)
                run = list(words)
                yield _counts(run, size) or (len(run) > _SHINGLE_WORDS and _is_record(run))

    try:
        return any(readings(content, is_enough, follows_archives=follows_archives))
    except TooMuch:
        return True


def own_text(content: bytes) -> bytes:
    """A file's text, with `BREAK` in place of what many files share."""
    return _COMMON_TEXT.sub(BREAK, _plain(content))


def without_series(text: bytes) -> bytes:
    """With `BREAK` in place of lists that anyone writes alike: months, weekdays, and a count such as 1, 2, 3."""
    return _NUMBERS_IN_A_ROW.sub(_without_counts, _NAMES_IN_A_ROW.sub(BREAK, text))


def _without_counts(found: re.Match[bytes]) -> bytes:
    kept, at = [], 0
    # Along a count, each number is as far from its place in the list as the one before.
    for _, group in itertools.groupby(enumerate(_WORD.finditer(found[0])), lambda n: int(n[1][0]) - n[0]):
        if len(count := [number for _, number in group]) >= _SHORTEST_SERIES:
            kept.append(found[0][at : count[0].start()])
            at = count[-1].end()
    return BREAK.join((*kept, found[0][at:]))


def excerpts(step: bytes, size: int, sent: set[Shingle]) -> Iterator[bytes]:
    """The runs that could count in one step of a file of that size, as the file spells them."""
    shared = [word for shingle in sent.intersection(shingles_of(step)) for word in shingle]
    if _weight(shared) < _ENOUGH_FOR_RECORD and not _counts(shared, size):  # Not even all of them together.
        return
    for text in without_series(own_text(step)).split(BREAK):
        words = _words(text)
        starts = itertools.compress(itertools.count(), map(sent.__contains__, _triples(words)))
        keys = itertools.compress(itertools.count(), map(sent.__contains__, zip(words, strict=True)))
        places = [*((at, at + _SHINGLE_WORDS) for at in starts), *((at, at + 1) for at in keys)]
        runs = [(a, b) for a, b in _runs(places) if _counts(words[a:b], size) or _is_record(words[a:b])]
        spans = [word.span() for word in _WORD.finditer(text)] if runs else []
        yield from (text[spans[first][0] : spans[past - 1][1]] for first, past in runs)


class Index:
    """Some files, ready to be looked for in one request after another."""

    def __init__(self, sources: Mapping[str, TracedFile]) -> None:
        self._texts: list[tuple[str, int, list[bytes]]] = []
        self._places: dict[Shingle, list[tuple[int, int]]] = defaultdict(list)
        self._room = _MAX_PLACES
        self.left_out: list[str] = []
        """The largest files, if there is no room for all."""
        indexed = 0
        for path, source in sorted(sources.items(), key=lambda pair: len(pair[1].excerpts)):
            if (indexed := indexed + len(source.excerpts)) > _MAX_INDEXED_BYTES:
                self.left_out.append(path)
                continue
            for words in map(_words, dict.fromkeys(source.excerpts.split(BREAK))):
                for at, shingle in enumerate(_triples(words)):
                    self._places[shingle].append((len(self._texts), at))
                for at, word in enumerate(words):
                    if _is_key(word):
                        self._places[word,].append((len(self._texts), at))
                self._texts.append((path, source.size, words))

    def shared_with(self, shingles: Iterable[Shingle]) -> set[Shingle]:
        return set(filter(self._places.__contains__, shingles))

    def files_in(self, shared: Set[Shingle]) -> list[str]:
        """The files of which these shingles make up enough. Raises TooMuch."""
        places: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for shingle in shared:
            self._room -= len(self._places[shingle])
            if self._room < 0:
                raise TooMuch("it repeats the files too often")
            for text, at in self._places[shingle]:
                places[text].append((at, at + len(shingle)))
        found: set[str] = set()
        records: dict[str, set[Shingle]] = defaultdict(set)
        for text, ranges in places.items():
            path, size, words = self._texts[text]
            for run in (words[first:past] for first, past in _runs(ranges)):
                if _is_record(run):
                    records[path].add(tuple(run))
                if _counts(run, size) or len(records[path]) > 1:
                    found.add(path)
        return sorted(found)
