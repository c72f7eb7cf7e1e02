"""The JSON documents in a file: one, or one a line, or several that follow each other.

Parsed, a small value takes tens of times the memory of its text. So values are counted before any are parsed.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import InputError
from sandbox.providers.json_values import BOM, Unreadable
from sandbox.verifier.layout import MAX_TRIALS

MAX_FILE_BYTES = 256 * 2**20
MAX_VALUES = 3_000_000
"""In one document, and in one text of JSON inside it."""
_CHUNK_BYTES = 2**16
_LONGEST_TOKEN = 16
_NOT_BLANK = re.compile(r"[^ \t\r\n]")
_SPLIT = "Split it. For a JSON array of records, run jq -c '.[]' first"


@dataclass(frozen=True)
class Document:
    line: int
    content: bytes


def read_file(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                content = file.read((size or MAX_FILE_BYTES) + 1)  # A pipe has no size to go by.
            if size and len(content) > size:
                raise InputError(f"{path}: it is still being written. Import it once it is whole")
            if len(content) <= MAX_FILE_BYTES:
                return content
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a JSON file") from None
    raise InputError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB. Split it, and import each part")


def documents(path: Path, content: bytes, max_bytes: int = MAX_FILE_BYTES) -> list[Document]:
    _check_encoding(path, content)
    found: list[Document] = []
    for document in _Splitter(path, content, max_bytes).documents():
        if len(found) == MAX_TRIALS:
            raise InputError(
                f"{path}:{document.line}: a run holds at most {MAX_TRIALS:,} trials. "
                "Split the file, and import each part"
            )
        found.append(document)
    if not found:
        raise InputError(f"{path}:1: the file is empty. Give a file that holds JSON")
    return found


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


def _check_encoding(path: Path, content: bytes) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")()
    for offset in range(0, len(content), _CHUNK_BYTES):
        end = offset + _CHUNK_BYTES
        try:
            decoder.decode(content[offset:end], final=end >= len(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, offset) + error.object.count(b"\n", 0, error.start) + 1
            remedy = "Save the file as UTF-8, uncompressed"
            raise InputError(f"{path}:{line}: this is not UTF-8. {remedy}") from None


def _distinct_keys(pairs: list[tuple[str, object]]) -> None:
    """Refuses a key that is given twice, of which a reader would silently keep the last."""
    if len({key for key, _ in pairs}) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        written = key[:80].encode("latin-1", "replace").decode(errors="replace")
        raise ValueError(f"the key '{written}' is given twice in one object. Keep one")


class _Splitter:
    """Parses a window at a time, which holds no more bytes and values than one document may."""

    def __init__(self, path: Path, content: bytes, max_bytes: int) -> None:
        self._path, self._content, self._max_bytes = path, content, max_bytes
        self._decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys, parse_int=bool, parse_float=bool)
        self._start = len(BOM) if content.startswith(BOM) else 0
        self._line = 1

    def documents(self) -> Iterator[Document]:
        while self._start < len(self._content):
            end, limit = self._window()
            start = self._start
            yield from self._whole_documents(end)
            if self._start == start:
                raise self._error(f"this document {limit}. {_SPLIT}")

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
        while found := _NOT_BLANK.search(text, self._start - base):
            self._advance(base + found.start())
            try:
                stop = base + self._decoder.raw_decode(text, found.start())[1]
            except json.JSONDecodeError as error:
                at_edge = error.pos > len(text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if at_edge and end < len(self._content):
                    return
                raise self._not_json(base + error.pos, error.msg) from None
            except RecursionError:
                raise self._error("the JSON is nested too deeply. Remove this record") from None
            except ValueError as error:
                raise self._error(str(error)) from None
            yield Document(self._line, self._content[self._start : stop])
            self._advance(stop)
        self._advance(end)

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
