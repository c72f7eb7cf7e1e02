"""The texts that some bytes may stand for: under URL-encoding, base64, hex or compression, nested in any order."""

import base64
import binascii
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote_to_bytes

from sandbox.wire import compression
from sandbox.wire.exchange import Unreadable

SHORTEST = 12
"""Shorter runs of letters and digits are dropped, which is what makes ordinary text quick to search."""
_STRIDE = 4
_MAX_DEPTH = 4
_MAX_WORK_BYTES = 2**30


def _mask(alphabet: str) -> bytes:
    return bytes(chr(byte) in alphabet for byte in range(256))


_BASE64 = _mask(string.ascii_letters + string.digits + "+/-_")
_HEX = _mask(string.hexdigits)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_ESCAPED_LETTER = re.compile(rb"\\u00([2-7][0-9a-fA-F])")
_COMPRESSED = {
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
    **dict.fromkeys((b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"), "deflate"),
}


class TooMuch(Exception):
    pass


def _runs(data: bytes, alphabet: bytes, shortest: int) -> list[bytes]:
    mask, wanted, runs, end = data.translate(alphabet) + b"\0", b"\1" * shortest, [], 0
    while (start := mask.find(wanted, end)) >= 0:
        end = mask.index(0, start)
        runs.append(data[start:end])
    return runs


def _expansions(data: bytes) -> Iterator[bytes]:
    """Compressed data can start anywhere: in a form's field, a gRPC frame or a git pack."""
    view = memoryview(data)
    for magic, coding in _COMPRESSED.items():
        at = -1
        while (at := data.find(magic, at + 1)) >= 0:
            start, pieces = at, []
            if coding == "zip":
                start += 30 + sum(int.from_bytes(data[at + n : at + n + 2], "little") for n in (26, 28))
            try:
                for piece in compression.expand(view[start:], "deflate" if coding == "zip" else coding):  # type: ignore[arg-type]
                    pieces.append(piece)
            except compression.TooLarge as error:
                raise TooMuch(str(error)) from None
            except Unreadable:
                pass
            yield b"".join(pieces)


def _decodings(data: bytes, text: bytes, runs: list[bytes]) -> Iterator[bytes]:
    """Runs are decoded end to end from each possible offset, so that every run meets its own."""
    letters = b"".join(run for run in runs if len(run) >= SHORTEST * 4 // 3).translate(_URL_SAFE)
    for offset in range(4 if letters else 0):
        yield binascii.a2b_base64(letters[offset:] + b"A" * (-(len(letters) - offset) % 4))
    digits = b"".join(_runs(text.replace(b"\\x", b"").translate(None, b" :,"), _HEX, SHORTEST * 2))
    for offset in range(2 if digits else 0):
        yield binascii.a2b_hex(digits[offset:] + b"0" * ((len(digits) - offset) % 2))
    if b"%" in data and (unquoted := unquote_to_bytes(data)) != data:
        yield unquoted
    if (
        b"\\u00" in data
        and (plain := _ESCAPED_LETTER.sub(lambda code: binascii.a2b_hex(code[1]), data)) != data
    ):
        yield plain
    yield from _expansions(data)


def unwrapped(data: bytes) -> Iterator[bytes]:
    """The long runs of letters and digits at each level, in lower case. Raises TooMuch rather than stop short."""
    work = 0

    def levels(data: bytes, depth: int) -> Iterator[bytes]:
        nonlocal work
        work += len(data) + 1024
        if work > _MAX_WORK_BYTES:
            raise TooMuch(f"it unwraps to more than {_MAX_WORK_BYTES >> 30} GB")
        if len(data) < SHORTEST:
            return
        # Encoders break their lines, JSON escapes the breaks, and UTF-16 puts a NUL after each letter.
        text = data.replace(b"\\n", b"").replace(b"\\r", b"").replace(b"\\/", b"/").translate(None, b"\r\n\0")
        runs = _runs(text, _BASE64, SHORTEST)
        yield b" ".join(runs).lower()
        for inner in _decodings(data, text, runs) if depth < _MAX_DEPTH else ():
            yield from levels(inner, depth + 1)

    return levels(data, 0)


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
    letters = re.sub(rb"[^A-Z2-7]", b"", text.upper())
    readings = [text]
    for offset in range(8 if len(letters) > SHORTEST * 8 // 5 else 0):
        readings.append(base64.b32decode(letters[offset:] + b"A" * (-(len(letters) - offset) % 8)))
    return b" ".join(readings)


class SecretFinder:
    """Looks for pieces, so that any 15 letters in a row give a secret away. A piece holds 62 random bits."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        """`secrets` are by name, and are random lower-case letters and digits."""
        self._pieces = {
            name: [
                secret[at : at + SHORTEST].encode() for at in range(0, len(secret) - SHORTEST + 1, _STRIDE)
            ]
            for name, secret in secrets.items()
        }

    def search(self, content: bytes) -> Iterator[str]:
        """The name of each secret in it, once. Raises TooMuch rather than stop short."""
        unseen = dict(self._pieces)
        for text in filter(None, unwrapped(content)):
            for name in [name for name, pieces in unseen.items() if any(piece in text for piece in pieces)]:
                del unseen[name]
                yield name
