"""The compressed streams in some bytes, wherever they start: in a zip file, a git pack, a form's field or base64."""

import binascii
import bz2
import heapq
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from mmap import mmap
from typing import NamedTuple, Protocol

from sandbox.providers.compression import zstd

type Bytes = bytes | mmap

BATCH_BYTES = 32 * 2**20
OVERLAP_BYTES = 2**16
_STEP = 4096
ZIP_MAGIC = b"PK\x03\x04"
_XZ_IN_BASE64 = b"Td6WFoA"
"""A slash stands before it, which has several spellings."""
_SLASH = re.compile(rb"(?:[/_]|%2[fF]|\\u002[fF])\Z")
BASE64_MAGICS = (b"H4sI", b"UEsDB", b"Qlpo", _XZ_IN_BASE64, b"KLUv")
"""How gzip, zip, bzip2, xz and zstd begin in base64."""
_LZMA_STARTS = (
    re.compile(rb"\x5d\0\0..\xff{8}", re.DOTALL),
    re.compile(rb"PK\x03\x04....\x0e\0", re.DOTALL),
)
_LINE = re.compile(
    rb"((?:[\w+/-]++|\\++(?:/|u002[bBfF])|%2[bBfF])*+)"
    # What may stand between two lines: indentation, quotes, a comment's sign, and a line break or its escape.
    rb"""((?:[\s"',#>]|\\++[nr]|\\++(?=[\s"'])|&#1[03];|%0[AD]|(?<=\s)(?:b(?=["'])|\+(?=\s)))*+)"""
)
_LINE_BREAK = re.compile(rb"\n|\\n|&#10;|%0A")
_PLAIN_BREAKS = (b"\n", b"\r\n", b"\\n", b"\\r\\n")
_ESCAPED_SIGN = re.compile(rb"(?:\\+u00|%)(2[bBfF])")
_WRAPPED_WIDTHS = range(16, 257)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_IN_A_WORD = re.compile(rb"(?<=[A-Za-z0-9+])(?<!\\[nrt])(?<!%[0-3][0-9A-F])")


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


_FORMATS: dict[bytes, Callable[[], _Decompressor]] = {
    b"\x1f\x8b\x08": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    ZIP_MAGIC: lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    b"\x28\xb5\x2f\xfd": zstd.ZstdDecompressor,
    b"\xfd7zXZ\0": lambda: lzma.LZMADecompressor(memlimit=2**28),
    b"BZh": bz2.BZ2Decompressor,
    **dict.fromkeys((b"x\x01", b"x\x5e", b"x\x9c", b"x\xda"), zlib.decompressobj),
}
# A pattern that starts with a plain character is several times as quick as one for all.
_MAGICS = [
    re.compile(b"|".join(map(re.escape, magics))) for _, magics in groupby(_FORMATS, lambda magic: magic[0])
]


class CompressedStream:
    """One stream in the data. It begins at `start`, and has been read as far as `end`."""

    def __init__(self, data: Bytes, magic: re.Match[bytes]) -> None:
        self._data, self._decompressor = data, _FORMATS[magic[0]]()
        self.start = zip_data_start(data, magic.start()) if magic[0] == ZIP_MAGIC else magic.start()
        self.end = self.start
        self.is_checked = False
        """It ended with the right checksum, so no other stream starts inside it."""
        self._has_checksum = magic[0] != ZIP_MAGIC

    def batches(self) -> Iterator[bytes]:
        """What it expands to, in parts that overlap. A damaged stream gives what comes before the damage."""
        batch, decompressor = bytearray(), self._decompressor
        while not decompressor.eof and (step := self._data[self.end : self.end + _STEP]):
            self.end += len(step)
            try:
                batch += decompressor.decompress(step, BATCH_BYTES)
            except (zlib.error, zstd.ZstdError, lzma.LZMAError, OSError):
                break
            if len(batch) >= BATCH_BYTES:
                yield bytes(batch)
                del batch[:-OVERLAP_BYTES]
        if decompressor.eof:
            self.end -= len(decompressor.unused_data)
            self.is_checked = self._has_checksum
        if batch:
            yield bytes(batch)


def streams(data: Bytes) -> Iterator[CompressedStream]:
    """Whatever starts like gzip, zip, zstd, xz, bzip2 or zlib, in order."""
    at = 0
    for magic in heapq.merge(*(pattern.finditer(data) for pattern in _MAGICS), key=re.Match.start):
        if magic.start() >= at:
            yield (stream := CompressedStream(data, magic))
            at = stream.end if stream.is_checked else at


def zip_data_start(data: Bytes, header: int) -> int:
    """Where a zip entry's data starts. Its header is 30 bytes, and then a name and an extra field."""
    name, extra = (int.from_bytes(data[header + at : header + at + 2], "little") for at in (26, 28))
    return header + 30 + name + extra


class Base64Block(NamedTuple):
    content: bytes
    end: int
    is_plain: bool
    """Nothing but line breaks stood between its lines."""


def base64_starts(data: bytes, magics: Iterable[bytes]) -> Iterator[int]:
    """Where a word begins with one of these, in no order."""
    for magic in magics:
        at = -1
        while (at := data.find(magic, at + 1)) >= 0:
            if magic == _XZ_IN_BASE64:
                if slash := _SLASH.search(data, max(at - 6, 0), at):
                    yield slash.start()
            elif not _IN_A_WORD.match(data, at):
                yield at


def base64_block(data: bytes, start: int) -> Base64Block:
    """The base64 that begins there, over all of its lines. One without padding may take in the next word."""
    letters, end, is_plain, gap = io.BytesIO(), start, True, b"\n"
    while (line := _LINE.match(data, end)) and line[1]:
        letters.write(line[1])
        is_plain &= gap in _PLAIN_BREAKS
        is_wrapped = len(line[1]) in _WRAPPED_WIDTHS or (
            end == start and len(line[1]) < _WRAPPED_WIDTHS.start
        )
        end, gap = line.end(), line[2]
        if not (is_wrapped and _LINE_BREAK.search(gap)):
            break
    text = _ESCAPED_SIGN.sub(lambda sign: binascii.a2b_hex(sign[1]), letters.getvalue())
    text = text.translate(_URL_SAFE, b"\\")
    whole = text[:-1] if len(text) % 4 == 1 else text
    return Base64Block(binascii.a2b_base64(whole + b"=="), end, is_plain)


def lzma_contents(data: bytes) -> Iterator[bytes]:
    """What each `.lzma` file expands to, and each zip's member in that method. None gets longer than BATCH_BYTES."""
    for pattern in _LZMA_STARTS:
        for found in pattern.finditer(data):
            at = zip_data_start(data, found.start()) + 4 if found[0].startswith(ZIP_MAGIC) else found.start()
            # A zip has the same five bytes of properties, and leaves out the size.
            header, at = data[at : at + 5] + b"\xff" * 8, at + (5 if found[0].startswith(ZIP_MAGIC) else 13)
            content, decompressor = bytearray(), lzma.LZMADecompressor(lzma.FORMAT_ALONE, 2**28)
            with suppress(lzma.LZMAError):
                decompressor.decompress(header, 0)
                while not decompressor.eof and at < len(data) and len(content) < BATCH_BYTES:
                    content += decompressor.decompress(data[at : at + _STEP], BATCH_BYTES - len(content))
                    at += _STEP
            yield bytes(content)
