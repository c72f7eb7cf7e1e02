"""Looking for given strings in a run's files, however they were spelt on the way there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sandbox.errors import InputError
from sandbox.evidence.patches import PatchReader
from sandbox.providers import compression
from sandbox.providers.json_values import Unreadable
from sandbox.scanning.decoding import TooMuch, base64_core, decodings
from sandbox.verifier.folder import Folder

MIN_LETTERS = 4
MAX_STRINGS = 10_000
_MAX_FILE_BYTES = 4 * 2**20
_MAX_DEPTH = 4
_MAX_WORK_BYTES = 2**31
_LOG_STEP_BYTES = 2**22
_JSON_ESCAPES = re.compile(rb'(?:\\u[0-9a-fA-F]{4}){1,64}|\\["\\/bfnrt]')
_LETTERS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_JSON_TEXT = re.compile(rb'"(\w{1,40})": ?"((?:[^"\\]++|\\.)*+)"')


class Unsearchable(InputError):
    """A file unwraps to more than can be searched."""


class Strings:
    """The strings to look for. Each is known by its place, as in `names.txt:3`, so that no message has to repeat it."""

    def __init__(self, strings: Mapping[str, str]) -> None:
        self._spellings = {place: set(_spellings(text)) for place, text in strings.items()}

    def __len__(self) -> int:
        return len(self._spellings)

    @classmethod
    def read(cls, path: Path) -> "Strings":
        """Reads a file that has one string on each line."""
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than {_MAX_FILE_BYTES >> 20} MB. Split it")
        try:
            text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8") from None
        lines = enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1)
        strings = {f"{path}:{number}": line for number, line in lines if line}
        if not 1 <= len(strings) <= MAX_STRINGS:
            raise InputError(f"{path}: expected 1 to {MAX_STRINGS:,} strings, one to a line")
        for place, string in strings.items():
            if len(string) < MIN_LETTERS:
                raise InputError(f"{place}: under {MIN_LETTERS} letters match by chance. Give more of it")
        return cls(strings)

    def first_in(self, folder: Folder, name: str, bodies: PatchReader) -> str | None:
        """The place of a string that the file holds. Raises Unsearchable rather than stop short."""
        try:
            for part in _parts(folder, name, bodies):
                for reading in _readings(part):
                    text = reading.lower().translate(None, b"\r\n\0")
                    for place, spellings in self._spellings.items():
                        if any(spelling in text for spelling in spellings):
                            return place
        except (TooMuch, compression.TooLarge) as error:
            raise Unsearchable(f"{name} could not be searched to its end: {error}") from None
        return None


def _spellings(text: str) -> Iterator[bytes]:
    """The spellings that no decoding undoes: short runs of base64 and hex, a form's spaces, other encodings."""
    for cased in {text, text.lower(), text.upper()}:
        for encoding in ("utf-8", "utf-16-le", "latin-1"):
            with suppress(UnicodeEncodeError):
                yield cased.encode(encoding).lower().translate(None, b"\r\n\0")
    raw = text.encode()
    yield raw.lower().replace(b" ", b"+")
    yield raw.hex().encode()
    for offset in range(3):
        whole = base64_core(raw, offset)
        yield whole.lower()
        yield whole.lower().replace(b"+", b"-").replace(b"/", b"_")


def _parts(folder: Folder, name: str, bodies: PatchReader) -> Iterator[bytes]:
    if not name.endswith(".jsonl"):
        yield (content := bodies.content(name))
        # Brotli has no mark to be known by, so only a whole body is tried.
        pieces: list[bytes] = []
        try:
            pieces.extend(compression.expand(content, "br"))
        except compression.TooLarge:
            raise
        except Unreadable:
            pass
        yield b"".join(pieces)
        return
    with folder.open(name) as file:
        while lines := file.readlines(_LOG_STEP_BYTES):
            yield b"".join(lines)


def _unescaped(match: re.Match[bytes]) -> bytes:
    if (letter := match[0][1:2]) != b"u":
        return _LETTERS.get(letter, letter)
    return bytes.fromhex(match[0].replace(b"\\u", b"").decode()).decode("utf-16-be", "replace").encode()


def _streamed(data: bytes) -> bytes:
    """A streamed reply comes a few letters at a time, each piece under the same key."""
    pieces: defaultdict[bytes, list[bytes]] = defaultdict(list)
    for match in _JSON_TEXT.finditer(data):
        pieces[match[1]].append(match[2])
    return b" ".join(b"".join(each) for each in pieces.values() if len(each) > 1)


def _readings(content: bytes) -> Iterator[bytes]:
    work = 0

    def levels(data: bytes, depth: int) -> Iterator[bytes]:
        nonlocal work
        if not data:
            return
        if (work := work + len(data) + 1024) > _MAX_WORK_BYTES:
            raise TooMuch(f"it unwraps to more than {_MAX_WORK_BYTES >> 30} GB")
        yield data
        if depth == _MAX_DEPTH:
            return
        yield from levels(_streamed(data), depth + 1)
        if (plain := _JSON_ESCAPES.sub(_unescaped, data)) != data:
            yield from levels(plain, depth + 1)
        for inner in decodings(data):
            yield from levels(inner, depth + 1)

    return levels(content, 0)
