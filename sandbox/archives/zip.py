"""Listing a zip archive that comes from a stranger."""

import stat
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, cast

from sandbox.archives.entries import ArchiveEntry, Damaged, EntryType, Metered, inside

HEADER_BYTES = 48 * 2**20
"""For the central directory, which zipfile reads at once."""
_ENCRYPTED = 0x1 | 0x40
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
"""Of the others, zipfile unpacks each piece whole, however large it gets."""


def entries(
    file: IO[bytes], normal: Callable[[str], str] = inside, *, lists_all: bool = False
) -> Iterator[ArchiveEntry]:
    """With `lists_all`, a member that can't be unpacked raises only when it is opened."""
    metered = Metered(file, HEADER_BYTES)
    archive = zipfile.ZipFile(cast(IO[bytes], metered))
    metered.bytes_left = None
    for member in archive.infolist():
        name = normal(member.orig_filename)
        if not lists_all:
            _check_readable(member)
        content, place = partial(_open, archive, member), (member.header_offset, member.compress_size)
        yield ArchiveEntry(name, _type(member), member.file_size, content, "", *place)


def _check_readable(member: zipfile.ZipInfo) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise Damaged("it is encrypted. Unpack it with its password, and give the folder")
    if member.compress_type not in _METHODS:
        raise Damaged("it is compressed with another method than Deflate. Unpack it, and give the folder")


def _open(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    _check_readable(member)
    return archive.open(member)


def _type(member: zipfile.ZipInfo) -> EntryType:
    """An archive that was made on Windows has no modes."""
    mode = stat.S_IFMT(member.external_attr >> 16)
    if mode not in (0, stat.S_IFREG, stat.S_IFDIR):
        return "link" if mode == stat.S_IFLNK else "device or pipe"
    return "folder" if mode == stat.S_IFDIR or member.filename.endswith(("/", "\\")) else "file"
