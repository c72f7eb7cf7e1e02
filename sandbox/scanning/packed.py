"""Where something packed begins in a file, and where a compressed stream ends.

At a file's start, a format's first bytes are enough to tell it. Further in they turn up by chance, or as a program's
constants, so more of the header must be right there.
"""

import bz2
import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, Literal, cast

from sandbox.providers.compression import zstd

type Kind = Literal["stream", "zip", "pdf", "database", "unknown"]

_DECOMPRESSORS: dict[re.Pattern[bytes], Callable[[], Any]] = {
    re.compile(rb"\x1f\x8b\x08"): lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    re.compile(rb"BZh[1-9]1AY&SY"): bz2.BZ2Decompressor,
    re.compile(rb"\xfd7zXZ\0|\x5d\0\0..\xff{8}", re.DOTALL): lzma.LZMADecompressor,
    re.compile(rb"\x28\xb5\x2f\xfd"): zstd.ZstdDecompressor,
}
_AT_START: dict[Kind, bytes] = {
    "stream": b"|".join(each.pattern for each in _DECOMPRESSORS),
    "zip": rb"PK\x03\x04",
    "pdf": rb"%PDF-",
    "database": rb"SQLite format 3\0|\x37\x7f\x06[\x82\x83]",
    # 7z, RAR, LZ4, compress and Windows' cabinets.
    "unknown": rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18|\x1f\x9d\x90|MSCF\0\0\0\0",
}
_FURTHER_IN = (
    rb"\x1f\x8b\x08[\0-\x1f].{4}[\0\x02\x04][\0-\x13\xff]",
    rb"BZh[1-9]1AY&SY",
    rb"\xfd7zXZ\0\0",
    rb"\x5d\0\0..\xff{8}",
    rb"\x28\xb5\x2f\xfd",
    rb"PK\x03\x04[\0-\x3f][\0-\x13]..[\0-\x63]\0.{16}(?:[^\0][\0-\x03]|\0[\x01-\x03])..[^\0-\x1f]",
    rb"%PDF-\d\.\d\s{1,4}(?:%[^\r\n]{0,80}\s{1,4}){0,3}\d+ \d+ obj",
    rb"SQLite format 3\0(?:[\x02\x04\x08\x10\x20\x40\x80]\0|\0\x01)[\x01\x02]{2}.\x40\x20\x20",
    rb"\x37\x7f\x06[\x82\x83]\0\x2d\xe2\x18",
    rb"7z\xbc\xaf\x27\x1c\0[\x02-\x04].{9}\0{3}",
    rb"Rar!\x1a\x07(?:\0..s|\x01\0.{5}[\x01\x04])",
    rb"\x04\x22\x4d\x18[\x60-\x7d\x40-\x5d][\x40\x50\x60\x70](?:.{4}\0{4})?...[\0-\x40][\0\x80]",
    rb"\x1f\x9d\x90(?:(?<=[\t-~]{3}\n...)|(?<=\0{4}...))",
    rb"MSCF\0{4}.{4}\0{4}.{4}\0{4}\x03\x01",
)
_HEADER = re.compile(b"|".join(_FURTHER_IN), re.DOTALL)
_HEADER_BYTES = 512
_LOOK_BEHIND = 4
_TAR = re.compile(rb".{257}ustar(\x0000|  \0)", re.DOTALL)
_PDF_END = b"%%EOF"
_NEXT_PDF = re.compile(rb"%PDF-(?<!stream\n.{5})(?<!stream\r\n.{5})\d\.\d\s")
"""One that begins a stream is an attachment."""
_FRAME_SIZE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18\x04\0\0\0.{4}", re.DOTALL)
"""pzstd puts this before each frame."""
_SEARCH_STEP, _STEP, _FIRST_STEP = 2**16, 4096, 64
_PIECE_BYTES = 8 * 2**20
"""More than Deflate can make of a step, so zlib never leaves input over."""


class _Part(io.RawIOBase):
    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max((0, self._at, self._size)[whence] + offset, 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        left = max(self._size - self._at, 0)
        data = read_at(self._file, self._start + self._at, left if size < 0 else min(size, left))
        self._at += len(data)
        return data


def part(file: IO[bytes], start: int, end: int) -> IO[bytes]:
    """These bytes as a file of their own. They are not copied."""
    return cast(IO[bytes], _Part(file, start, max(end - start, 0)))


def read_at(file: IO[bytes], start: int, size: int = 1024) -> bytes:
    file.seek(max(start, 0))
    return file.read(size)


def kind_of(head: bytes) -> Kind | None:
    return next((kind for kind, magic in _AT_START.items() if re.match(magic, head, re.DOTALL)), None)


def is_tar(head: bytes) -> bool:
    """The oldest format has no magic, and is told by its header's checksum."""
    try:
        return bool(
            _TAR.match(head) or tarfile.TarInfo.frombuf(head[: tarfile.BLOCKSIZE], "utf-8", "replace")
        )
    except tarfile.HeaderError:
        return False


def next_header(file: IO[bytes], start: int, end: int) -> int | None:
    """The first place between these at which something of a `Kind` begins."""
    for at in range(start, end, _SEARCH_STEP):
        before, size = min(at, _LOOK_BEHIND), min(_SEARCH_STEP, end - at)
        found = _HEADER.search(read_at(file, at - before, before + size + _HEADER_BYTES), before)
        if found and found.start() < before + size:
            return at - before + found.start()
    return None


def past_zeros(file: IO[bytes], at: int) -> int:
    while step := read_at(file, at, _STEP):
        rest = step.lstrip(b"\0")
        at += len(step) - len(rest)
        if rest:
            break
    return at


def pdf_bounds(data: bytes, start: int) -> tuple[int, int]:
    """Where the PDF that begins there has its last end mark, and where the next begins or the data ends."""
    if (first := data.find(_PDF_END, start)) < 0:
        return start + 1, len(data)
    limit = following.start() if (following := _NEXT_PDF.search(data, first)) else len(data)
    return data.rindex(_PDF_END, first, limit), limit


@dataclass(frozen=True)
class Unpacked:
    content: bytes
    end: int
    """How far the file was read without an error."""
    state: Literal["ended", "cut off", "damaged", "no stream"]
    """It is no stream if it fails in its first bytes."""


def unpacked(file: IO[bytes], start: int, has_room: Callable[[int], bool]) -> Unpacked:
    """The stream that begins there, joined with those of its format that follow it, as `zcat` joins them.

    `has_room` is told of all that is unpacked. Where it says no, the stream counts as damaged.
    """
    head, content, at = read_at(file, start), io.BytesIO(), start
    magic, new = next(each for each in _DECOMPRESSORS.items() if each[0].match(head))
    while True:
        decompressor, piece = new(), b""
        while not decompressor.eof:
            has_more = len(piece) == _PIECE_BYTES
            step = b"" if has_more else read_at(file, at, _FIRST_STEP if at == start else _STEP)
            if not (step or has_more):
                return Unpacked(content.getvalue(), at, "cut off")
            try:
                piece = decompressor.decompress(step, _PIECE_BYTES)
            except (zlib.error, zstd.ZstdError, lzma.LZMAError, OSError):
                return Unpacked(content.getvalue(), at, "no stream" if at == start else "damaged")
            if not has_room(len(piece)):
                return Unpacked(content.getvalue(), at, "damaged")
            content.write(piece)
            at += len(step)
        end = at - len(decompressor.unused_data)
        at = past_zeros(file, end)
        at += between.end() if (between := _FRAME_SIZE.match(read_at(file, at))) else 0
        if not magic.match(read_at(file, at)):
            return Unpacked(content.getvalue(), end, "ended")
