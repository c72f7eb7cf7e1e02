"""The rows of a SQLite database, or of its write-ahead log. See https://www.sqlite.org/fileformat2.html.

The file may be an agent's, so it is only parsed here, and never handed to SQLite, which runs what a schema holds.
"""

import struct
from collections.abc import Iterator
from typing import IO

from sandbox.archives.entries import Damaged

_DATABASE = b"SQLite format 3\0"
MAGICS = (_DATABASE, b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
_LOG_HEADER, _FRAME_HEADER = 32, 24
_PAGE_SIZES = {2**power for power in range(9, 17)}
_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH = 13, 10, 2
"""A table that is declared WITHOUT ROWID is stored as an index."""
_FLOAT, _FIRST_BLOB = 7, 12
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
"""Of a record's values, by their serial type."""
_CONSTANTS = {8: b"0", 9: b"1"}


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
        if page[0] in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH):
            yield b"\n".join(_rows(page))


def _rows(page: bytes) -> Iterator[bytes]:
    """Each cell is read only up to the next, so the work is bounded by the page's size."""
    # A branch has the number of a child page after its header, and before each cell.
    child = 4 if page[0] == _INDEX_BRANCH else 0
    pointers = page[8 + child :][: 2 * int.from_bytes(page[3:5])]
    starts = dict.fromkeys(int.from_bytes(pointers[at : at + 2]) for at in range(0, len(pointers), 2))
    in_place = sorted(starts)
    ends = dict(zip(in_place, [*in_place[1:], len(page)], strict=False))
    for start in starts:
        cell = page[start : ends[start]]
        _, at = _varint(cell, child)
        if page[0] == _TABLE_LEAF:
            _, at = _varint(cell, at)
        yield b"\t".join(_values(cell[at:]))


def _values(record: bytes) -> Iterator[bytes]:
    """As far as the page holds them. A long text goes on in other pages, where it stands as it is."""
    header_end, at = _varint(record, 0)
    start = header_end
    while at < header_end <= start <= len(record):
        kind, at = _varint(record, at)
        width = _WIDTHS[kind] if kind < _FIRST_BLOB else (kind - _FIRST_BLOB) // 2
        value, start = record[start : start + width], start + width
        if kind >= _FIRST_BLOB:
            yield value
        elif kind in _CONSTANTS:
            yield _CONSTANTS[kind]
        elif width and len(value) == width:
            number = struct.unpack(">d", value)[0] if kind == _FLOAT else int.from_bytes(value, signed=True)
            yield str(number).encode()


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """With the place after it."""
    number = 0
    for count, byte in enumerate(data[at : at + 8], 1):
        number = number << 7 | byte & 127
        if byte < 128:
            return number, at + count
    return number << 8 | int.from_bytes(data[at + 8 : at + 9]), at + 9
