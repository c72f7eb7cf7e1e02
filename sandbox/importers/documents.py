"""The JSON documents in a file: one, or one a line, or several that follow each other or stand in an array.

Parsed, a small value takes tens of times the memory of its text. So values are counted before any are parsed.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sandbox.config.regex import TooCostly
from sandbox.errors import InputError
from sandbox.providers.json_values import BOM, Json, Unreadable, parse
from sandbox.verifier.layout import MAX_TRIALS

MAX_FILE_BYTES = 256 * 2**20
MAX_VALUES = 3_000_000
"""In one document, and in one text of JSON inside it."""
MAX_LINES = 1_000_000
TRIALS_LIMIT = "a run holds at most {:,} trials"
_CHUNK_BYTES = 2**16
_LONGEST_TOKEN = 16
# Files that were joined have a byte order mark each.
_NEXT = re.compile(r"(?:[ \t\r\n]++|\xef\xbb\xbf)*+.")
_ARRAY = re.compile(r"\[[ \t\r\n]*+([\[{])")
_CONSTANT = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(NaN|-?Infinity)')


@dataclass(frozen=True, slots=True)
class Document:
    path: Path
    line: int
    content: bytes
    item: int = 0
    """Its place in an array of conversations, from 1."""
    is_damaged: bool = False
    """A line that is not JSON, as a writer leaves it that is killed."""

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line}" + (f": item {self.item}" if self.item else "")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Raises Misread, which names this document, for whatever can't be read within the block."""
        try:
            yield
        except (Unreadable, RecursionError, TooCostly) as error:
            raise Misread(self, error) from None


class Misread(Exception):
    def __init__(self, document: Document, cause: Exception) -> None:
        self.document, self.cause = document, cause


def documents(path: Path, content: bytes, max_bytes: int = MAX_FILE_BYTES) -> list[Document]:
    return list(split(path, content, max_bytes))


def split(path: Path, content: bytes, max_bytes: int, *, is_log: bool = False) -> Iterator[Document]:
    """`is_log` is for a file that an agent appends to. Its lines are no trials, and one of them may be damaged."""
    _check_encoding(path, content, may_be_cut=is_log)
    most, limit = (MAX_LINES, "a file holds at most {:,} lines") if is_log else (MAX_TRIALS, TRIALS_LIMIT)
    for count, document in enumerate(_Splitter(path, content, max_bytes, is_log).documents()):
        if count == most:
            raise InputError(
                f"{path}:{document.line}: {limit.format(most)}. Split the file, and import each part"
            )
        yield document


def lines_of(found: Iterable[Document]) -> Iterator[Document]:
    """The lines of a log, also where a whole conversation stands in an array of its own."""
    for document in found:
        if document.is_damaged or not _ARRAY.match(document.content[:_CHUNK_BYTES].decode("latin-1")):
            yield document
            continue
        for line in split(document.path, document.content, MAX_FILE_BYTES, is_log=True):
            yield replace(line, line=document.line + line.line - 1)


def joined(found: Iterable[Document]) -> bytes:
    return b"".join(document.content.rstrip(b"\n") + b"\n" for document in found)


def value_of(content: bytes) -> Json:
    """Parses a document. Python writes NaN and Infinity, which JSON lacks, and those become text."""
    try:
        return parse(content, object)
    except Unreadable:
        return parse(
            _CONSTANT.sub(lambda match: b'"%b"' % match[1] if match[1] else match[0], content), object
        )


def is_message(keys: Collection[str]) -> bool:
    """Whether an object with these keys is one entry of a conversation, and not a whole one."""
    return "role" in keys or ("type" in keys and "messages" not in keys)


def count_values(content: bytes) -> int:
    """The number of values in JSON that a document holds as text. Raises Unreadable past the limit."""
    values = 0
    for _, values in _value_counts(content):
        if values > MAX_VALUES:
            raise Unreadable(f"it holds JSON of more than {MAX_VALUES:,} values")
    return values


def _value_counts(content: bytes, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where each chunk begins, and the values up to its end: the commas and opening brackets outside strings."""
    values, in_string, escape = 0, False, b""
    for offset in range(start, len(content), _CHUNK_BYTES):
        chunk = (escape + content[offset : offset + _CHUNK_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        parts = chunk.split(b'"')
        outside = b"".join(parts[in_string::2])
        values += sum(map(outside.count, b",[{"))
        in_string ^= len(parts) % 2 == 0
        yield offset, values


def _check_encoding(path: Path, content: bytes, *, may_be_cut: bool) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for offset in range(0, len(content), _CHUNK_BYTES):
        end = offset + _CHUNK_BYTES
        try:
            decoder.decode(content[offset:end], final=end >= len(content) and not may_be_cut)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, offset) + error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8") from None


class _Splitter:
    """Parses a window at a time, which holds no more bytes and values than one document may."""

    def __init__(self, path: Path, content: bytes, max_bytes: int, is_log: bool) -> None:
        self._path, self._content, self._max_bytes, self._is_log = path, content, max_bytes, is_log
        self._decoder = json.JSONDecoder(object_pairs_hook=self._take_keys, parse_int=bool, parse_float=bool)
        self._start = 0
        self._line = 1
        self._keys: set[str] = set()
        """Of the last object that was parsed."""
        self._item = 0
        """Inside an array of conversations, the number of the one that is next, or has just ended."""
        self._has_item_ended = False
        self._is_one_a_line = False

    def documents(self) -> Iterator[Document]:
        while self._start < len(self._content):
            end, limit = self._window()
            start = self._start
            yield from self._whole_documents(end)
            if self._start == start:
                raise self._error(f"this document {limit}. Split it")
        if self._item:
            raise self._not_json(self._start, "the array does not end")

    def _window(self) -> tuple[int, str]:
        """Where it ends, and what is wrong with a document that goes on past that."""
        end = min(self._start + self._max_bytes, len(self._content))
        for offset, values in _value_counts(self._content, self._start):
            if offset >= end:
                break
            if values > MAX_VALUES:
                return offset, f"holds more than {MAX_VALUES:,} values"
        return end, f"is larger than {self._max_bytes >> 20} MB"

    def _whole_documents(self, end: int) -> Iterator[Document]:
        # In Latin-1 an index is an offset. As UTF-8, one emoji would make each character take four bytes.
        base, text = self._start, str(memoryview(self._content)[self._start : end], "latin-1")
        while found := _NEXT.match(text, self._start - base):
            self._advance(base + (at := found.end() - 1))
            try:
                if self._takes_punctuation(text, at):
                    self._advance(self._start + 1)
                    continue
                stop = base + self._decoder.raw_decode(text, at)[1]
            except json.JSONDecodeError as error:
                at_edge = error.pos > len(text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if at_edge and end < len(self._content):
                    return
                if not (self._is_log and self._is_one_a_line):
                    raise self._not_json(base + error.pos, error.msg) from None
                stop = self._content.find(b"\n", self._start) + 1 or len(self._content)
                yield Document(self._path, self._line, self._content[self._start : stop], is_damaged=True)
                self._advance(stop)
                if stop >= end:
                    return
                continue
            except RecursionError:
                raise self._error("the JSON is nested too deeply. Remove this record") from None
            except ValueError as error:
                raise self._error(str(error)) from None
            yield Document(self._path, line := self._line, self._content[self._start : stop], self._item)
            self._advance(stop)
            self._has_item_ended = bool(self._item)
            self._is_one_a_line = line == self._line and not self._item
        self._advance(end)

    def _takes_punctuation(self, text: str, at: int) -> bool:
        """Whether this is a bracket or a comma of an array of conversations."""
        if self._has_item_ended:
            if text[at] not in ",]":
                raise json.JSONDecodeError("Expecting ',' delimiter", "", at)
            self._item, self._has_item_ended = self._item + 1 if text[at] == "," else 0, False
            return True
        if self._item or not (opening := _ARRAY.match(text, at)):
            return False
        if opening[1] == "{":
            self._decoder.raw_decode(text, opening.start(1))
            if is_message(self._keys) and not self._is_log:
                return False
        self._item, self._is_one_a_line = 1, False
        return True

    def _take_keys(self, pairs: list[tuple[str, object]]) -> None:
        """Refuses a key that is given twice, of which a reader would silently keep the last."""
        self._keys = {key for key, _ in pairs}
        if len(self._keys) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            written = key[:80].encode("latin-1", "replace").decode(errors="replace")
            raise ValueError(f"the key '{written}' is given twice in one object. Keep one")

    def _advance(self, offset: int) -> None:
        self._line += self._content.count(b"\n", self._start, offset)
        self._start = offset

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._path}:{self._line}: {problem}")

    def _not_json(self, offset: int, reason: str) -> InputError:
        line = self._line + self._content.count(b"\n", self._start, offset)
        before = self._content[self._content.rfind(b"\n", 0, offset) + 1 : offset].removeprefix(BOM)
        column = len(before.translate(None, bytes(range(0x80, 0xC0)))) + 1
        begun = f", in the document that begins on line {self._line}" if line != self._line else ""
        return InputError(
            f"{self._path}:{line}: this is not JSON at column {column}{begun} "
            f"({reason.removesuffix(' at')}). Mend it, or export the record again"
        )
