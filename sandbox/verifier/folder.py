"""Reading a folder that someone else made: only regular files, and no link is followed."""

import errno
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from sandbox.errors import InputError, InvalidEvidence
from sandbox.verifier.layout import MAX_BLOB_BYTES, is_desktop_file

MAX_FILES = 2_000_000
_MAX_DOCUMENT_BYTES = 2**30
_MAX_DEPTH = 8
MAX_HOLE_BYTES = 4 * 2**30
"""Of all of a run's blobs. Each byte of a hole must be hashed, and costs its maker nothing."""
_SMALLEST_SPARSE_BYTES = 4096
"""A file of one block is as quick to read as to look into."""


class Folder:
    """The files under a path, by their relative `names`, as they were when it was listed."""

    def __init__(self, path: Path, unpacked_in: Path | None = None) -> None:
        self.path = path
        """As the user named it, which may be an archive."""
        self.on_disk = unpacked_in or path
        try:
            found = frozenset(itertools.islice(self._walk(self.on_disk, "", 0), MAX_FILES + 1))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Give the folder of a run") from None
        if len(found) > MAX_FILES:
            raise InputError(f"{path} holds more than {MAX_FILES:,} files, which is the limit for a run")
        self._desktop_files = frozenset(filter(is_desktop_file, found))
        self.names = found - self._desktop_files

    def include_sealed(self, sealed: Iterable[str]) -> None:
        """A desktop's file that a manifest lists is a part of that run after all."""
        self.names |= self._desktop_files.intersection(sealed)

    def open(self, name: str) -> BinaryIO:
        if name not in self.names:
            raise InvalidEvidence(f"{name} is missing")
        try:
            self._measure(name)
            return (self.on_disk / name).open("rb")
        except OSError as error:
            raise InputError(f"{self.path / name}: {error.strerror}") from None

    def read(self, name: str, limit: int = _MAX_DOCUMENT_BYTES) -> bytes:
        with self.open(name) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise InvalidEvidence(f"{name} is larger than any that this tool writes")
            return file.read()

    def within_hole_limit(self, names: Iterable[str]) -> Iterator[str]:
        """Yields the names, and raises once reading them would cost far more than storing them did."""
        room, seen = MAX_HOLE_BYTES, set()
        for name in names:
            status, holes = self._measure(name)
            room -= status.st_size if (status.st_dev, status.st_ino) in seen else holes
            if status.st_nlink > 1:
                seen.add((status.st_dev, status.st_ino))
            if room < 0:
                raise InputError(
                    f"{self.path} has more than {MAX_HOLE_BYTES >> 30} GB in holes of sparse files and in hard "
                    "links. If you trust it, copy it with: cp -r --sparse=never"
                )
            yield name

    def check_holes(self) -> None:
        for _ in self.within_hole_limit(self.names):
            pass

    def _walk(self, path: Path, prefix: str, depth: int) -> Iterator[str]:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and depth < _MAX_DEPTH:
                    yield from self._walk(Path(entry), f"{prefix}{entry.name}/", depth + 1)
                else:
                    yield prefix + entry.name

    def _measure(self, name: str) -> tuple[os.stat_result, int]:
        """A file's status and the size of its holes. Only a blob can hold zeros, so only a blob can be sparse."""
        status = os.lstat(self.on_disk / name)
        if not stat.S_ISREG(status.st_mode):
            raise InvalidEvidence(f"{name} is not a regular file")
        is_blob = "blobs" in name.split("/")[:-1]
        if is_blob and status.st_size > MAX_BLOB_BYTES:
            raise InvalidEvidence(f"{name} is larger than any that this tool writes")
        holes = hole_bytes(self.on_disk / name) if status.st_size > _SMALLEST_SPARSE_BYTES else 0
        if holes and not is_blob:
            raise InvalidEvidence(f"{name} is larger than its content: it is sparse, and only a blob can be")
        return status, holes


def hole_bytes(path: Path) -> int:
    """How much of a file reads as zeros without being stored."""
    if not path.is_file():
        return 0
    with path.open("rb", buffering=0) as file:
        size, stored, offset = file.seek(0, os.SEEK_END), 0, 0
        try:
            while offset < size:
                start = file.seek(offset, os.SEEK_DATA)
                offset = file.seek(start, os.SEEK_HOLE)
                stored += offset - start
        except OSError as error:
            if error.errno != errno.ENXIO:  # No data follows.
                raise
    return size - stored
