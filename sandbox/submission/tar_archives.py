"""Reading a tar archive that comes from a stranger, and writing one piece by piece."""

import io
import posixpath
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from sandbox.submission import limits

CHUNK = 2**18


class Damaged(Exception):
    """An uploaded archive is malformed, or breaks a limit. The message is for the operator."""


class _Metered(io.FileIO):
    """A file of which only so much may be read while the headers are listed.

    tarfile keeps every header in memory, and believes the size that an extended one claims.
    """

    bytes_left: int | None = limits.HEADER_BYTES

    def read(self, size: int | None = -1) -> bytes:
        if self.bytes_left is not None:
            if size is None or not 0 <= size <= self.bytes_left:
                raise Damaged(f"its tar headers take more than {limits.HEADER_BYTES >> 20} MB")
            self.bytes_left -= size
        return super().read(size)


def _inside(name: str) -> str:
    """The name in its normal form. Raises Damaged if it leads out of the archive."""
    path = posixpath.normpath(name)
    if path.startswith("/") or path.split("/")[0] == "..":
        raise Damaged(f"the path {name[:200]!r} leads outside it")
    return path


class TarArchive:
    """An archive's files, by name. Nothing is ever unpacked, so no name reaches the file system."""

    def __init__(self, path: Path) -> None:
        self._file = _Metered(path)
        self._members: dict[str, tarfile.TarInfo] = {}
        self._links: dict[str, str] = {}
        try:
            self._tar = tarfile.TarFile(fileobj=self._file)
            for member in self._tar:
                self._add(_inside(member.name), member)
        except (tarfile.TarError, ValueError, OverflowError, RecursionError, IndexError) as error:
            self.close()
            raise Damaged(f"it is not a whole, uncompressed tar archive ({error})") from None
        except Damaged:
            self.close()
            raise
        self._file.bytes_left = None

    def _add(self, name: str, member: tarfile.TarInfo) -> None:
        if name in self:
            raise Damaged(f"it holds {name[:200]!r} twice")
        if member.issym() or member.islnk():  # Docker stores a repeated layer as a link.
            folder = posixpath.dirname(name) if member.issym() else ""
            self._links[name] = _inside(posixpath.join(folder, member.linkname))
        elif member.isreg() and not member.issparse():
            self._members[name] = member
        elif not member.isdir():
            raise Damaged(f"{name[:200]!r} is not a file, a folder or a link")

    def __contains__(self, name: str) -> bool:
        return name in self._members or name in self._links

    def open(self, name: str) -> IO[bytes]:
        member = self._members.get(self._links.get(path := _inside(name), path))
        if member is None or (file := self._tar.extractfile(member)) is None:
            raise Damaged(f"it lacks {name[:200]!r}")
        return file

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
