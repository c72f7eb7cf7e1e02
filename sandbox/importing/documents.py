"""The JSON documents in a file: one, or one a line, or several that follow each other."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import InputError
from sandbox.spec.scenario import MAX_TRIALS

MAX_FILE_BYTES = 256 * 2**20
_NOT_BLANK = re.compile(r"[^ \t\r\n]")


@dataclass(frozen=True)
class Document:
    line: int
    content: bytes


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)  # A pipe has no size to go by.
            if len(content) <= MAX_FILE_BYTES:
                return content
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a JSON file") from None
    raise InputError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB. Split it, and import each part")


def documents(path: Path, content: bytes) -> list[Document]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8, uncompressed") from None
    if not (found := list(_split(path, text))):
        raise InputError(f"{path}:1: the file is empty. Give a file that holds JSON")
    return found


def _distinct_keys(pairs: list[tuple[str, object]]) -> None:
    """Of a key that is given twice, a reader would silently keep the last."""
    if len(dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key '{key[:80]}' is given twice in one object. Keep one")


def _split(path: Path, text: str) -> Iterator[Document]:
    decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys, parse_int=len)
    line, counted_to, end, count = 1, 0, 0, 0
    while found := _NOT_BLANK.search(text, end):
        start = found.start()
        line, counted_to, count = line + text.count("\n", counted_to, start), start, count + 1
        if count > MAX_TRIALS:
            raise InputError(
                f"{path}:{line}: a run holds at most {MAX_TRIALS:,} trials. Split the file, and import each part"
            )
        try:
            _, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            begun = f", in the document that begins on line {line}" * (error.lineno != line)
            raise InputError(
                f"{path}:{error.lineno}: this is not JSON at column {error.colno}{begun} "
                f"({error.msg.removesuffix(' at')}). Mend it, or export the record again"
            ) from None
        except RecursionError:
            raise InputError(f"{path}:{line}: the JSON is nested too deeply. Remove this record") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        yield Document(line, text[start:end].encode())
