"""Archives and documents that a file holds as base64: a mail's attachment, a field of JSON, a script's payload."""

import re
from collections.abc import Iterator
from typing import IO

from sandbox.scanning import packed
from sandbox.scanning.compressed import BASE64_MAGICS, base64_block, base64_starts

_MAGICS = (
    *BASE64_MAGICS,
    b"JVBERi0",  # PDF
    b"U1FMaXRlIGZvcm1hdCAz",  # SQLite
    b"N3q8ryc",  # 7z
    b"UmFyIRoH",  # RAR
    b"BCJNG",  # LZ4
    b"TVNDRgAAAA",  # A cabinet
)
_TAR_MAGICS = (b"c3RhcgAw", b"c3RhciAg")
"""The end of `ustar`, which stands 344 letters into an archive."""
_TAR_HEADER_LETTERS = 1024
"""Of a tar's first header, with room for line breaks and indentation."""
_WORD_START = re.compile(rb"(?:(?<![\w+/\\-])|(?<=\\n))[\w+/-]")
_STEP, _OVERLAP = 2**20, 32


def may_be_in(file: IO[bytes], size: int) -> bool:
    """Most files have none, and need not be in memory at once."""
    steps = (packed.read_at(file, at, _STEP + _OVERLAP) for at in range(0, size, _STEP))
    return any(next(base64_starts(step, _MAGICS), None) is not None or _tar_magics(step) for step in steps)


def contents(data: bytes) -> Iterator[bytes]:
    """What each such block stands for."""
    end = 0
    for start in sorted((*base64_starts(data, _MAGICS), *_tar_starts(data))):
        if start >= end:
            content, end, _ = base64_block(data, start)
            yield content


def _tar_magics(data: bytes) -> list[int]:
    return [found.start() for magic in _TAR_MAGICS for found in re.finditer(magic, data)]


def _tar_starts(data: bytes) -> Iterator[int]:
    for at in _tar_magics(data):
        for word in _WORD_START.finditer(data, max(at - _TAR_HEADER_LETTERS, 0), at):
            if packed.is_tar(base64_block(data[word.start() : at + _TAR_HEADER_LETTERS], 0).content):
                yield word.start()
                break
