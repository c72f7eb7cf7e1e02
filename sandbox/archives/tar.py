"""Reading a tar archive that comes from a stranger, and writing one piece by piece."""

import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, cast

from sandbox.archives.entries import CHUNK, ArchiveEntry, Damaged, EntryType, Metered, inside

HEADER_BYTES = 4 * 2**20
"""For an archive's headers together."""
_MOST_GLOBAL_FIELDS = 100
"""tarfile copies these into each entry that follows."""


def entries(
    file: IO[bytes], header_bytes_each: int = 0, normal: Callable[[str], str] = inside
) -> Iterator[ArchiveEntry]:
    """Lists an uncompressed archive. Each entry comes before its content is passed over, so a caller can stop there.

    The headers get HEADER_BYTES, and each entry gives back up to `header_bytes_each` of what they took. A caller that
    writes nothing to disk may give a more lenient `normal` for the names.
    """
    metered = Metered(file, HEADER_BYTES)
    try:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], metered))
        while member := archive.next():
            if member.size < 0 or len(archive.pax_headers) > _MOST_GLOBAL_FIELDS:
                raise tarfile.HeaderError("invalid header")
            member.pax_headers = {}
            metered.bytes_left = min((metered.bytes_left or 0) + header_bytes_each, HEADER_BYTES)
            yield _entry(archive, member, normal(member.name))
        # tarfile takes a header that is missing or damaged for the end.
        if metered.last_read != bytes(tarfile.BLOCKSIZE):
            raise tarfile.HeaderError("it has no end")
    except (tarfile.TarError, ValueError, OverflowError, RecursionError, IndexError) as error:
        raise Damaged(f"it is not a whole, uncompressed tar archive ({error})") from None
    metered.bytes_left = None


def _entry(archive: tarfile.TarFile, member: tarfile.TarInfo, name: str) -> ArchiveEntry:
    folder = posixpath.dirname(name) if member.issym() else ""
    target = posixpath.normpath(posixpath.join(folder, member.linkname)) if member.linkname else ""
    stored = sum(size for _, size in cast(list[tuple[int, int]], member.sparse or [(0, member.size)]))
    content = partial(_content, archive, member)
    return ArchiveEntry(name, _type(member), member.size, content, target, member.offset_data, stored)


def _type(member: tarfile.TarInfo) -> EntryType:
    if member.issym() or member.islnk():
        return "link"
    if member.isreg():
        return "sparse file" if member.issparse() else "file"
    return "folder" if member.isdir() else "device or pipe"


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    return cast(IO[bytes], archive.extractfile(member))


class TarArchive:
    """An image's files, by name. Nothing is ever unpacked, so no name reaches the file system."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._files: dict[str, ArchiveEntry] = {}
        self._links: dict[str, str] = {}
        try:
            for entry in entries(self._file):
                self._add(entry)
        except Damaged:
            self.close()
            raise

    def _add(self, entry: ArchiveEntry) -> None:
        if entry.name in self:
            raise Damaged(f"it holds {entry.name[:200]!r} twice")
        if entry.type == "link":  # Docker stores a repeated layer as a link.
            self._links[entry.name] = inside(entry.target)
        elif entry.type == "file":
            self._files[entry.name] = entry
        elif entry.type != "folder":
            raise Damaged(f"{entry.name[:200]!r} is not a file, a folder or a link")

    def __contains__(self, name: str) -> bool:
        return name in self._files or name in self._links

    def open(self, name: str) -> IO[bytes]:
        if (entry := self._files.get(self._links.get(path := inside(name), path))) is None:
            raise Damaged(f"it lacks {name[:200]!r}")
        return entry.open()

    def close(self) -> None:
        self._file.close()


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(CHUNK):
            yield chunk


def packed(files: Iterable[tuple[str, int, Iterable[bytes]]]) -> Iterator[bytes]:
    """An archive of each name, size and content. Small pieces are joined, since each costs a write."""
    pending = bytearray()
    for name, size, content in files:
        header = tarfile.TarInfo(name)
        header.size = size
        pending += header.tobuf()
        for chunk in content:
            pending += chunk
            if len(pending) >= CHUNK:
                yield bytes(pending)
                pending.clear()
        pending += bytes(-size % tarfile.BLOCKSIZE)
    yield bytes(pending) + bytes(2 * tarfile.BLOCKSIZE)
