"""The text of files whose bytes don't spell it out: SQLite's databases, and office documents.

The files may be an agent's, so they are only parsed here, and never handed to a library that runs what they hold.
"""

import html
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from sandbox.scanning.decoding import TooMuch

MAX_UNPACKED_BYTES = 64 * 2**20

_DATABASE, _LOGS, _ZIP = b"SQLite format 3\0", (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83"), b"PK\x03\x04"
_DATABASE_HEADER, _LOG_HEADER, _FRAME_HEADER = 100, 32, 24
_PAGE_SIZES = {2**power for power in range(9, 17)}
_TABLE_LEAF, _INDEX_LEAF, _INDEX_BRANCH = 13, 10, 2
"""A table that is declared WITHOUT ROWID is stored as an index."""
_FLOAT, _FIRST_BLOB = 7, 12
_WIDTHS = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0)
"""Of a record's values, by their serial type."""
_CONSTANTS = {8: b"0", 9: b"1"}

_TEXT_PART = re.compile(r"(word/(document|footnotes|comments)|ppt/(slides|notesSlides)/\w+|content)\.xml")
_SHEET, _SHARED_STRINGS = re.compile(r"xl/worksheets/\w+\.xml"), "xl/sharedStrings.xml"
_BLOCK_END = re.compile(r"</(?:\w+:)?(?:p|h|c|row)>|<\w+:(?:br|tab|s|line-break)\b[^<>]*>")
_TAG = re.compile(r"<[^<>]*>")
_SHARED_CELL = re.compile(r't="s"[^<>]{0,200}>\s*<v>(\d{1,9})</v>')


def texts_in(file: BinaryIO) -> Iterator[bytes]:
    """Nothing for a file of another kind, or for a part that is damaged. Raises TooMuch."""
    file.seek(0)
    head = file.read(_LOG_HEADER)
    if head.startswith(_DATABASE):
        size = int.from_bytes(head[16:18])
        yield from _pages(file, 2**16 if size == 1 else size, 0, 0)
    elif head.startswith(_LOGS):
        yield from _pages(file, int.from_bytes(head[8:12]), _LOG_HEADER, _FRAME_HEADER)
    elif head.startswith(_ZIP):
        with suppress(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
            yield from _office_parts(zipfile.ZipFile(file))


def _pages(file: BinaryIO, size: int, start: int, between: int) -> Iterator[bytes]:
    """A line for each row. See https://www.sqlite.org/fileformat2.html."""
    file.seek(start)
    while size in _PAGE_SIZES and (page := file.read(between + size)[between:]):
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


def _office_parts(archive: zipfile.ZipFile) -> Iterator[bytes]:
    room = MAX_UNPACKED_BYTES

    def spend(text: str) -> str:
        nonlocal room
        if (room := room - len(text)) < 0:
            raise TooMuch("a document unpacks to too much")
        return text

    def read(name: str) -> str:
        # The formats allow no other methods, and zipfile can't bound what those unpack to.
        if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return ""
        with archive.open(name) as part:
            return spend(part.read(room + 1).decode("latin-1"))

    names = dict.fromkeys(archive.namelist())
    shared = dict(enumerate(read(_SHARED_STRINGS).split("</si>"))) if _SHARED_STRINGS in names else {}
    for name in names:
        if _TEXT_PART.fullmatch(name):
            yield _without_markup(read(name))
        elif _SHEET.fullmatch(name):
            filled = _SHARED_CELL.sub(lambda cell: ">" + spend(shared.get(int(cell[1]), "")), read(name))
            yield _without_markup(filled)


def _without_markup(xml: str) -> bytes:
    """A tag may stand inside a word, as where its style changes."""
    text = _TAG.sub("", _BLOCK_END.sub("\t", xml))
    return html.unescape(text.encode("latin-1").decode(errors="replace")).encode()
