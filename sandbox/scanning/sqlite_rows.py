"""The rows of a SQLite database, or of its write-ahead log. See https://www.sqlite.org/fileformat2.html.

The file may be an agent's, so it is only parsed here, and never handed to SQLite, which runs what a schema holds.
"""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import IO

from sandbox.archives.entries import Damaged

_DATABASE = b"SQLite format 3\0"
_LOG_HEADER, _FRAME_HEADER = 32, 24
_PAGE_SIZES = {2**power for power in range(9, 17)}
_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH = 13, 10, 2
"""A table that is declared WITHOUT ROWID is stored as an index."""
_VARINT = rb"[\x80-\xff]{0,8}+."
_BEFORE_RECORD = {
    _TABLE_LEAF: re.compile(_VARINT * 2, re.DOTALL),
    _INDEX_LEAF: re.compile(_VARINT, re.DOTALL),
    _INDEX_BRANCH: re.compile(rb".{4}" + _VARINT, re.DOTALL),
}
"""The number of a child page, the record's size, and the row's id."""
_FLOAT, _FIRST_BLOB = 7, 12
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
"""Of a record's values, by their serial type."""
_CODES = {1: "b", 2: "h", 4: "i", 6: "q", _FLOAT: "d"}
"""For `struct`, which has none for integers of three and six bytes."""
_CONSTANTS = {8: b"0", 9: b"1"}

type _Layout = tuple[struct.Struct, tuple[int, ...], bytes]
"""What unpacks a record's values, the places of the integers that it leaves as bytes, and the format of its line."""


def pages(file: IO[bytes]) -> Iterator[bytes]:
    """The text of each page, with a line for each row. Raises Damaged."""
    file.seek(0)
    head = file.read(_LOG_HEADER)
    if head.startswith(_DATABASE):
        size, between = 2**16 if head[16:18] == b"\0\1" else int.from_bytes(head[16:18]), 0
        file.seek(0)
    else:
        size, between = int.from_bytes(head[8:12]), _FRAME_HEADER
    if size not in _PAGE_SIZES:
        raise Damaged("its pages have no valid size")
    while page := file.read(between + size)[between:]:
        # The first page has the schema, which is plain text.
        if page[0] in _BEFORE_RECORD:
            yield b"\n".join(_rows(page))


def _rows(page: bytes) -> Iterator[bytes]:
    """Each cell is read only up to the next, so the work is bounded by the page's size."""
    pointers = page[12 if page[0] == _INDEX_BRANCH else 8 :][: 2 * int.from_bytes(page[3:5])]
    starts = dict.fromkeys(struct.unpack_from(f">{len(pointers) // 2}H", pointers))
    in_place, size = sorted(starts), len(page)
    ends = dict(zip(in_place, [*in_place[1:], size], strict=False))
    find_record = _BEFORE_RECORD[page[0]].match
    for start in starts:
        if not (
            (before := find_record(page, start, ends[start])) and (record := page[before.end() : ends[start]])
        ):
            continue
        layout = _usual_layout(record[: record[0]]) if record[0] < 128 else None
        if layout is None or record[0] + layout[0].size > len(record):
            header_size = _varint(record, 0)[0]
            layout = _layout(record[:header_size], len(record) - header_size)
        else:
            header_size = record[0]
        if layout:
            unpacker, odd, line = layout
            values = unpacker.unpack_from(record, header_size)
            if odd:
                mended = list(values)
                for at in odd:
                    mended[at] = int.from_bytes(values[at], signed=True)
                values = tuple(mended)
            yield line % values


@lru_cache(2**14)
def _usual_layout(header: bytes) -> _Layout | None:
    """Most rows have the same header as many others."""
    return _layout(header, max(_PAGE_SIZES))


def _layout(header: bytes, room: int) -> _Layout | None:
    """As far as the page holds the values. A long text goes on in other pages, where it stands as it is."""
    codes, odd, formats = list[str](), list[int](), list[bytes]()
    at = _varint(header, 0)[1]
    while at < len(header) and room >= 0:
        kind, at = (header[at], at + 1) if header[at] < 128 else _varint(header, at)
        width = _WIDTHS[kind] if kind < _FIRST_BLOB else (kind - _FIRST_BLOB) // 2
        if kind >= _FIRST_BLOB:
            codes.append(f"{min(width, room)}s")
            formats.append(b"%b")
        elif kind in _CONSTANTS:
            formats.append(_CONSTANTS[kind])
        elif 0 < width <= room:
            if kind not in _CODES:
                odd.append(len(codes))
            codes.append(_CODES.get(kind, f"{width}s"))
            formats.append(b"%r" if kind == _FLOAT else b"%d")
        room -= width
    return (struct.Struct(">" + "".join(codes)), tuple(odd), b"\t".join(formats)) if formats else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """With the place after it."""
    number = 0
    for count, byte in enumerate(data[at : at + 8], 1):
        number = number << 7 | byte & 127
        if byte < 128:
            return number, at + count
    return number << 8 | int.from_bytes(data[at + 8 : at + 9]), at + 9
