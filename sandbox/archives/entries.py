"""An archive's entries, in either format, and the budget for reading its headers."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Literal

CHUNK = 2**18
_LONGEST_NAME = 1024
_MOST_LEVELS = 64
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")

type EntryType = Literal["file", "folder", "link", "sparse file", "device or pipe"]


class Damaged(Exception):
    """An archive is malformed, or breaks a limit. The message speaks of it as "it"."""


@dataclass(frozen=True, slots=True)
class ArchiveEntry:
    name: str
    """In its normal form."""
    type: EntryType
    size: int
    open: Callable[[], IO[bytes]]
    """Gives at most `size` bytes."""
    target: str = ""
    """Where a tar's link leads, from the top of the archive."""
    offset: int = 0
    """Of its content in a tar, and of its header in a zip."""
    stored_size: int = 0
    """What its content takes in the archive."""


def inside(name: str) -> str:
    """The name in its normal form, with Windows' separators as slashes. Raises Damaged if it may lead out."""
    path = name.replace("\\", "/")
    if _OUTSIDE.search(path):
        raise Damaged(f"the path {name[:200]!r} leads outside it")
    if len(path) > _LONGEST_NAME or path.count("/") > _MOST_LEVELS or "\0" in path:
        raise Damaged(f"the path {name[:200]!r} is too long, or is no file's name")
    return posixpath.normpath(path)


class Metered:
    """A file of which only so much may be read while the headers are listed.

    tarfile and zipfile read a header into memory, and believe the size that it claims.
    """

    def __init__(self, file: IO[bytes], budget: int) -> None:
        self._file, self._budget = file, budget
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.bytes_left: int | None = budget
        """None once the listing is done."""
        self.last_read = b""

    def read(self, size: int = -1) -> bytes:
        if self.bytes_left is None:
            return self._file.read(size)
        if size <= self.bytes_left:
            self.last_read = self._file.read(self.bytes_left + 1 if size < 0 else size)
            if len(self.last_read) <= self.bytes_left:
                self.bytes_left -= len(self.last_read)
                return self.last_read
        raise Damaged(f"its headers take more than {self._budget >> 20} MB")
