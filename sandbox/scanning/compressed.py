"""The compressed streams in some bytes, wherever they start: in a zip file, a git pack or a form's field."""

import bz2
import heapq
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import groupby
from mmap import mmap
from typing import Protocol

from sandbox.providers.compression import zstd

type Bytes = bytes | mmap

BATCH_BYTES = 32 * 2**20
OVERLAP_BYTES = 2**16
_STEP = 4096
ZIP_MAGIC = b"PK\x03\x04"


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
