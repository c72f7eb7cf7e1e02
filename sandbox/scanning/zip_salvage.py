"""The members of a zip archive whose directory is lost, by the header that stands before each."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import partial

from sandbox.archives.entries import ArchiveEntry
from sandbox.scanning.compressed import ZIP_MAGIC, zip_data_start

_HEADER = struct.Struct("<6xHH8xI4xH2x")
"""The flags, the method, the packed size and the name's length."""
_ENCRYPTED, _SIZE_FOLLOWS = 0x1, 0x8
_DIRECTORY = b"PK\x01\x02"
_DESCRIPTOR_BYTES = 24
"""May follow a member, with its size and checksum."""
_USUAL_NAME_BYTES = 100
_STEP = 4096


def entries(
    data: bytes, first: int, spend: Callable[[int], None], cost_each: int
) -> tuple[list[ArchiveEntry], int, bool]:
    """Those from `first` up to a directory, where they end, and whether they account for all the bytes on the way.

    `spend` is told of all that is unpacked.
    """
    found, is_whole, end = list[ArchiveEntry](), True, first
    while 0 <= (at := data.find(ZIP_MAGIC, end)) <= len(data) - _HEADER.size:
        spend(cost_each)
        is_whole &= at - end <= _DESCRIPTOR_BYTES
        flags, method, size, name_size = _HEADER.unpack_from(data, at)
        name_start, start = at + _HEADER.size, zip_data_start(data, at)
        if start > len(data):  # It is cut off here, or this is no header.
            return found, name_start, is_whole and len(data) - name_start <= _USUAL_NAME_BYTES
        name = data[name_start : name_start + name_size].decode(errors="replace")
        content, end = b"", start
        if method == zipfile.ZIP_DEFLATED and not flags & _ENCRYPTED:
            content, end, is_sound = _inflated(data, start, spend)
            is_whole &= is_sound
        elif method == zipfile.ZIP_STORED and not flags & (_ENCRYPTED | _SIZE_FOLLOWS):
            content, end = data[start : start + size], start + size
        else:
            is_whole = False
        opened = partial(io.BytesIO, content)
        found.append(ArchiveEntry(name, "file", len(content), opened, offset=at, stored_size=end - start))
        following = data[end : end + _DESCRIPTOR_BYTES + len(_DIRECTORY)]
        if _DIRECTORY in following.partition(ZIP_MAGIC)[0]:
            return found, end, is_whole
    return found, end, is_whole and len(data) - end < _DESCRIPTOR_BYTES + _HEADER.size


def _inflated(data: bytes, at: int, spend: Callable[[int], None]) -> tuple[bytes, int, bool]:
    """With where it ends, and whether that is not at some damage."""
    content, inflater = bytearray(), zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        while not inflater.eof and (step := data[at : at + _STEP]):
            spend(len(piece := inflater.decompress(step)))
            content += piece
            at += len(step)
    except zlib.error:
        return bytes(content), at, False
    return bytes(content), at - len(inflater.unused_data), True
