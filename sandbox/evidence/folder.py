"""Reading a folder that someone else made: only regular files, and no link is followed."""

import itertools
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from sandbox.errors import InputError, InvalidEvidence

MAX_FILES = 2_000_000
_MAX_DOCUMENT_BYTES = 2**30
_MAX_DEPTH = 8


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.names = frozenset(itertools.islice(self._walk(path, "", 0), MAX_FILES + 1))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Give the folder of a run") from None
        if len(self.names) > MAX_FILES:
            raise InputError(f"{path} holds more than {MAX_FILES:,} files, which is the limit for a run")

    def _walk(self, path: Path, prefix: str, depth: int) -> Iterator[str]:
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False) and depth < _MAX_DEPTH:
                    yield from self._walk(Path(entry), f"{prefix}{entry.name}/", depth + 1)
                else:
                    yield prefix + entry.name

    def open(self, name: str) -> BinaryIO:
        if name not in self.names:
            raise InvalidEvidence(f"{name} is missing")
        try:
            if not stat.S_ISREG(os.lstat(self.path / name).st_mode):
                raise InvalidEvidence(f"{name} is not a regular file")
            return (self.path / name).open("rb")
        except OSError as error:
            raise InputError(f"{self.path / name}: {error.strerror}") from None

    def read(self, name: str, limit: int = _MAX_DOCUMENT_BYTES) -> bytes:
        with self.open(name) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise InvalidEvidence(f"{name} is larger than any that this tool writes")
            return file.read()

    def holds(self, name: str, content: bytes) -> bool:
        with self.open(name) as file:
            return file.read(len(content) + 1) == content
