"""What some bytes may stand for under encodings and compression, nested in any order, and finding canaries there.

The encodings are base64, base32, hex, URL-encoding, JSON's escapes, HTML's character references, UTF-16 and lists of
byte values. Nothing says where an encoded text starts, so each is decoded from every offset.
"""

import binascii
import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from urllib.parse import unquote_to_bytes

from sandbox.providers import compression
from sandbox.providers.json_values import Unreadable
from sandbox.scanning.compressed import BATCH_BYTES, ZIP_MAGIC, CompressedStream, zip_data_start

SHORTEST = 12
"""Shorter runs of letters and digits are dropped, which is what makes ordinary text quick to search."""
_STRIDE = 4
_MAX_DEPTH = 4
_MAX_WORK_BYTES = 2**30
_CONVERSATIONS_REMEMBERED = 32


def _alphabet(alphabet: str) -> bytes:
    """A table for `bytes.translate`, which turns each of these characters into 1 and all others into 0."""
    return bytes(chr(byte) in alphabet for byte in range(256))


_BASE64 = _alphabet(string.ascii_letters + string.digits + "+/-_")
_ENCODED = _alphabet(string.ascii_letters + string.digits + "+/-_%&#;\\\r\n")
_SHORTEST_ENCODED = 32
_HEX = _alphabet(string.hexdigits)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_ESCAPED_LETTER = re.compile(rb"\\u00([2-7][0-9a-fA-F])")
_CHARACTER_REFERENCE = re.compile(rb"&#(?:[xX]0*([0-9a-fA-F]{1,5})|0*([0-9]{1,6}));?")
_BASE32_LETTERS = string.ascii_uppercase + "234567"
_BASE32_CASES = (_alphabet(_BASE32_LETTERS), _alphabet(_BASE32_LETTERS.lower()))
_BASE32_AS_DIGITS = bytes.maketrans(
    _BASE32_LETTERS.encode(), (string.digits + string.ascii_lowercase[:22]).encode()
)
_SHORTEST_BASE32 = SHORTEST * 8 // 5 + 1
_FEWEST_DISTINCT = 8
"""A run of fewer different letters is padding, such as the AAAA that base64 makes of zeros."""
_NUMBER_LIST = _alphabet(string.digits + "-, \t\r\n")
_BYTE_OF_NUMBER = {b"%d" % number: number % 256 for number in range(-128, 256)}
"""Java's bytes have a sign."""
_COMPRESSED = {
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    ZIP_MAGIC: "zip",
    **dict.fromkeys((b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"), "deflate"),
}
_XZ_AND_BZIP2 = (re.compile(rb"\xfd7zXZ\x00"), re.compile(rb"BZh(?=[1-9]1AY&SY)"))
"""These are no content encoding, but `tar` makes them."""


class TooMuch(Exception):
    """The data unwraps to more than can be searched, so whether it holds a secret is unknown."""


class SecretFinder:
    """Finds canaries by their pieces: any 15 letters in a row give one away. A piece holds 62 random bits."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        """`secrets` are by name, and are random lower-case letters and digits."""
        self._pieces = {
            name: [
                secret[at : at + SHORTEST].encode() for at in range(0, len(secret) - SHORTEST + 1, _STRIDE)
            ]
            for name, secret in secrets.items()
        }

    def search(self, content: bytes, *, as_it_is: bool = False) -> Iterator[str]:
        """The name of each secret in it, once. Raises TooMuch rather than stop short."""
        unseen = dict(self._pieces)
        for _, runs in _unwrapped(content, 0 if as_it_is else _MAX_DEPTH):
            text = b" ".join(runs).lower()
            for name in [name for name, pieces in unseen.items() if any(piece in text for piece in pieces)]:
                del unseen[name]
                yield name


class CleanPrompts:
    """The last request that held no secret, in each of the latest conversations."""

    def __init__(self) -> None:
        self._last: dict[tuple[str | None, str], bytes] = {}

    def unsearched(self, host: str | None, conversation: str, prompt: bytes) -> bytes:
        return new_part(prompt, self._last.get((host, conversation), b""))

    def add(self, host: str | None, conversation: str, prompt: bytes) -> None:
        self._last.pop((host, conversation), None)
        self._last[host, conversation] = prompt
        if len(self._last) > _CONVERSATIONS_REMEMBERED:
            del self._last[next(iter(self._last))]


def new_part(prompt: bytes, clean: bytes) -> bytes:
    """Each request repeats the history. No encoding spans a JSON string's quote, so the search starts at one."""
    shared = (
        bisect_left(
            range(len(clean) + 1), True, key=lambda size: not prompt.startswith(memoryview(clean)[:size])
        )
        - 1
    )
    return prompt[max(prompt.rfind(b'"', 0, shared), 0) :]


def revealing(data: bytes, secret: bytes, depth: int = _MAX_DEPTH) -> bytes | None:
    """For showing a person: the first level at which the whole secret stands in the clear. Raises TooMuch."""
    if secret in data:
        return data
    text = data.translate(None, b"\r\n")
    for inner in (
        _decodings(data, text, _runs(text, _BASE64, SHORTEST)) if depth and len(data) >= len(secret) else ()
    ):
        if found := revealing(inner, secret, depth - 1):
            return found.rstrip(b"\0")
    return None


def names_as_text(names: Iterable[str]) -> bytes:
    """Host names without their dots, and also read as base32, since a name keeps no case."""
    text = " ".join(names).replace(".", "").encode()
    return b" ".join([text, *_base32_readings(re.sub(rb"[^A-Z2-7]", b"", text.upper()))])


def decoded(data: bytes) -> Iterator[bytes]:
    """What the data's long words and lists of numbers may stand for under one encoding. It undoes no compression."""
    words = b"\n".join(_runs(data, _ENCODED, _SHORTEST_ENCODED))
    text = _unbroken(words)
    yield from _text_decodings(words, text, _runs(text, _BASE64, SHORTEST))
    yield from _byte_arrays(data)


def decodings(data: bytes) -> Iterator[bytes]:
    """What the data may stand for under one encoding or one compression. Raises TooMuch."""
    text = _unbroken(data)
    return _decodings(data, text, _runs(text, _BASE64, SHORTEST))


def readings(data: bytes) -> Iterator[bytes]:
    """The data, and all that it may stand for under encodings and compression. Raises TooMuch."""
    return (level for level, _ in _unwrapped(data, _MAX_DEPTH))


def _unwrapped(data: bytes, max_depth: int) -> Iterator[tuple[bytes, list[bytes]]]:
    """Each level, with its long runs of letters and digits. Raises TooMuch rather than stop short."""
    work = 0

    def levels(data: bytes, depth: int) -> Iterator[tuple[bytes, list[bytes]]]:
        nonlocal work
        work += len(data) + 1024
        if work > _MAX_WORK_BYTES:
            raise TooMuch(f"it unwraps to more than {_MAX_WORK_BYTES >> 30} GB")
        if len(data) < SHORTEST:
            return
        text = _unbroken(data)
        runs = _runs(text, _BASE64, SHORTEST)
        yield data, runs
        for inner in _decodings(data, text, runs) if depth < max_depth else ():
            yield from levels(inner, depth + 1)

    return levels(data, 0)


def _decodings(data: bytes, text: bytes, runs: list[bytes]) -> Iterator[bytes]:
    yield from _text_decodings(data, text, runs)
    yield from _byte_arrays(data)
    yield from _expansions(data)


def _text_decodings(data: bytes, text: bytes, runs: list[bytes]) -> Iterator[bytes]:
    """One reading for each encoding and offset. Runs are decoded end to end, so that every run meets its own offset."""
    letters = b"".join(run for run in runs if len(run) >= SHORTEST * 4 // 3).translate(_URL_SAFE)
    for offset in range(4 if letters else 0):
        yield binascii.a2b_base64(letters[offset:] + b"A" * (-(len(letters) - offset) % 4))
    digits = b"".join(_runs(text.replace(b"\\x", b"").translate(None, b" :,"), _HEX, SHORTEST * 2))
    for offset in range(2 if digits else 0):
        yield binascii.a2b_hex(digits[offset:] + b"0" * ((len(digits) - offset) % 2))
    words = b" ".join(runs)
    base32 = (run for case in _BASE32_CASES for run in _runs(words, case, _SHORTEST_BASE32))
    yield from _base32_readings(b"".join(run for run in base32 if len(set(run)) >= _FEWEST_DISTINCT))
    if b"&#" in data and (unescaped := _CHARACTER_REFERENCE.sub(_referenced, data)) != data:
        yield unescaped
    if b"%" in data and (unquoted := unquote_to_bytes(data)) != data:
        yield unquoted
    if (
        b"\\u00" in data
        and (plain := _ESCAPED_LETTER.sub(lambda code: binascii.a2b_hex(code[1]), data)) != data
    ):
        yield plain


def _base32_readings(letters: bytes) -> Iterator[bytes]:
    """Base32 decoded from each offset. `int` does that many times as quickly as `base64.b32decode`."""
    if len(letters) < _SHORTEST_BASE32:
        return
    digits = letters.upper().translate(_BASE32_AS_DIGITS)
    for offset in range(8):
        padded = digits[offset:] + b"0" * (-(len(digits) - offset) % 8)
        yield int(padded, 32).to_bytes(len(padded) * 5 // 8)


def _referenced(reference: re.Match[bytes]) -> bytes:
    """The character that HTML or XML writes as `&#115;` or `&#x73;`."""
    return chr(int(reference[1], 16) if reference[1] else int(reference[2])).encode(errors="replace")


def _byte_arrays(data: bytes) -> Iterator[bytes]:
    """The bytes that lists of decimal numbers spell, as in Node's `{"type":"Buffer","data":[115,107]}`."""
    lists = _runs(data.replace(b"\\n", b" "), _NUMBER_LIST, SHORTEST * 3 - 1)
    numbers = b" ".join(lists).replace(b",", b" ").split()
    if len(numbers) >= SHORTEST:
        yield bytes(map(_BYTE_OF_NUMBER.get, numbers, repeat(0)))


def _expansions(data: bytes) -> Iterator[bytes]:
    """What each compressed stream expands to. One can start anywhere: in a form's field, a gRPC frame or a git pack."""
    view = memoryview(data)
    for magic, coding in _COMPRESSED.items():
        at = -1
        while (at := data.find(magic, at + 1)) >= 0:
            start, pieces = at, []
            if coding == "zip":
                start = zip_data_start(data, at)
            try:
                for piece in compression.expand(view[start:], "deflate" if coding == "zip" else coding):  # type: ignore[arg-type]
                    pieces.append(piece)
            except compression.TooLarge as error:
                raise TooMuch(str(error)) from None
            except Unreadable:
                pass
            yield b"".join(pieces)
    for start_of_stream in (found for pattern in _XZ_AND_BZIP2 for found in pattern.finditer(data)):
        expanded = next(CompressedStream(data, start_of_stream).batches(), b"")
        if len(expanded) >= BATCH_BYTES:
            raise TooMuch(f"it expands to more than {BATCH_BYTES >> 20} MB")
        yield expanded


def _runs(data: bytes, alphabet: bytes, shortest: int) -> list[bytes]:
    """Each stretch of at least `shortest` characters of the alphabet."""
    mask, wanted, runs, end = data.translate(alphabet) + b"\0", b"\1" * shortest, [], 0
    while (start := mask.find(wanted, end)) >= 0:
        end = mask.index(0, start)
        runs.append(data[start:end])
    return runs


def _unbroken(data: bytes) -> bytes:
    """The data without line breaks, JSON's escapes for them, and the NULs of UTF-16."""
    return data.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\/", b"/").translate(None, b"\r\n\0")
