"""What is known about one file at one moment, and whether two such moments differ."""

import hashlib
import os
import stat
from dataclasses import dataclass
from typing import Literal

from sandbox.evidence.events import Blob, FileState, as_text

_STORAGE_ATTRIBUTES = ("trusted.", "user.overlay.", "user.fuseoverlayfs.", "security.selinux")


@dataclass(slots=True)
class State:
    status: os.stat_result
    link: bytes | None
    attributes: dict[str, bytes]
    source: bytes | None
    """A host path that holds this content, for as long as one does."""
    digest: bytes | None = None
    content: bytes | None = None

    @classmethod
    def of(cls, path: bytes) -> "State":
        status = os.lstat(path)
        link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        return cls(status, link, _attributes(path), path)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    def hash(self) -> bytes | None:
        if self.digest is None and self.source is not None:
            with open(self.source, "rb") as file:
                self.digest = hashlib.file_digest(file, "sha256").digest()
        return self.digest

    def read(self) -> bytes | None:
        if self.source is None:
            return self.content
        with open(self.source, "rb") as file:
            return file.read()

    def same_content(self, later: "State") -> bool:
        mine, theirs = self.status, later.status
        if stat.S_IFMT(mine.st_mode) != stat.S_IFMT(theirs.st_mode) or self.link != later.link:
            return False
        if not self.is_file:
            return True
        if mine.st_size != theirs.st_size:
            return False
        if self.hash() is None:
            return (mine.st_ino, mine.st_ctime_ns) == (theirs.st_ino, theirs.st_ctime_ns)
        return self.hash() == later.hash()

    def metadata(self) -> object:
        """A folder's time changes with its entries, which are compared themselves."""
        status = self.status
        return (
            status.st_mode,
            status.st_uid,
            status.st_gid,
            self.is_file and status.st_mtime_ns,
            self.attributes,
        )

    def record(self, content: Blob | None, *, with_digest: bool = False) -> FileState:
        kind: Literal["file", "folder", "link", "special"]
        kind = "file" if self.is_file else "folder" if self.is_folder else "link" if self.link else "special"
        return FileState(
            type=kind,
            mode=stat.S_IMODE(self.status.st_mode),
            owner=f"{self.status.st_uid}:{self.status.st_gid}",
            size=self.status.st_size if self.is_file else 0,
            link=as_text(self.link) if self.link else None,
            content=content,
            sha256=digest.hex() if with_digest and self.is_file and (digest := self.hash()) else None,
        )


def _attributes(path: bytes) -> dict[str, bytes]:
    try:
        names = os.listxattr(path, follow_symlinks=False)
        return {
            n: os.getxattr(path, n, follow_symlinks=False)
            for n in names
            if not n.startswith(_STORAGE_ATTRIBUTES)
        }
    except OSError:  # The file system keeps none.
        return {}
