"""The regular files of a zip, a tar or a gzipped tar: all listed and checked first, and then written to disk.

Only content is taken, so no link, mode or owner comes along.
"""

import errno
import gzip
import struct
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, cast
from zipfile import BadZipFile

from sandbox.archives import tar, zip
from sandbox.archives.entries import ArchiveEntry, Damaged

_TAR_HEADER_BYTES_EACH = 3072
"""A header, with the extended one that macOS and Python put before it."""
_OF_CONTENT = (
    *(BadZipFile, tarfile.TarError, zlib.error, struct.error),
    *(EOFError, OSError, ValueError, OverflowError, NotImplementedError),
)
"""What the standard library raises for bytes that are not as their format says."""


@dataclass(frozen=True)
class ArchiveLimits:
    entries: int
    unpacked_bytes: int


class ArchiveTooLarge(Damaged):
    pass


def format_of(file: IO[bytes]) -> Literal["zip", "gzip", "tar"] | None:
    """Goes by the first bytes, since a browser may rename a download, or take its compression off."""
    head = file.read(tarfile.BLOCKSIZE)
    file.seek(0)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08")):
        return "zip"
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    return "tar" if head[257:262] == b"ustar" else None


def listed(file: IO[bytes], limits: ArchiveLimits) -> dict[str, ArchiveEntry]:
    """The files by their names. Raises Damaged."""
    files: dict[str, ArchiveEntry] = {}
    room = limits.unpacked_bytes
    with _reading():
        for count, entry in enumerate(_entries(file), 1):
            if count > limits.entries:
                raise ArchiveTooLarge(f"it holds more than {limits.entries:,} files and folders")
            if entry.type not in ("file", "folder"):
                raise Damaged(f"{entry.name[:200]!r} is a {entry.type}, and only files and folders are taken")
            if (room := room - entry.size) < 0:
                raise ArchiveTooLarge(f"it unpacks to more than {limits.unpacked_bytes >> 20:,} MB")
            if entry.name in files:
                raise Damaged(f"it holds {entry.name[:200]!r} twice")
            if entry.type == "file":
                files[entry.name] = entry
    return files


def write(files: Mapping[str, ArchiveEntry], folder: Path) -> None:
    """Writes each file under the name that it has here. Keep the archive's order, in which a gzipped one is read."""
    for name, entry in files.items():
        try:
            (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                file.writelines(_chunks(entry))
        except (FileExistsError, NotADirectoryError):  # As a file and a folder, or in upper and lower case.
            raise Damaged(f"it holds {entry.name[:200]!r}, or a folder of it, twice") from None
        except OSError as error:
            if error.errno in (errno.ENAMETOOLONG, errno.EILSEQ):
                raise Damaged(f"the path {entry.name[:200]!r} is too long, or is no file's name") from None
            raise


def _entries(file: IO[bytes]) -> Iterator[ArchiveEntry]:
    match format_of(file):
        case "zip":
            yield from zip.entries(file)
        case "gzip":
            plain = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
            if format_of(plain) != "tar":
                raise Damaged("it is gzipped, and what it holds is no tar archive")
            yield from tar.entries(plain, _TAR_HEADER_BYTES_EACH)
            # gzip has its checksum at the very end, after the tar's padding.
            if len(plain.read(tar.HEADER_BYTES)) == tar.HEADER_BYTES:
                raise Damaged("it goes on after the end of its tar archive")
        case _:
            yield from tar.entries(file, _TAR_HEADER_BYTES_EACH)


def _chunks(entry: ArchiveEntry) -> Iterator[bytes]:
    with _reading():
        yield from tar.chunks(entry.open())


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _OF_CONTENT as error:
        raise Damaged(f"it is cut short or damaged ({str(error)[:200]})") from None
