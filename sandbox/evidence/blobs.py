"""Bodies and file contents, streamed to disk. Names are serial numbers, which say nothing of content."""

import hashlib
import itertools
from pathlib import Path

from sandbox.evidence import patches
from sandbox.evidence.events import Blob
from sandbox.verifier.layout import MAX_BLOB_BYTES

_BUFFER_BYTES = 64 * 1024


class BlobStore:
    """The blobs of one trial that one process writes. The prefix keeps two writers apart."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._folder = folder
        self._names = (f"{prefix}{number}" for number in itertools.count(1))
        self._patches = patches.PatchWriter()

    def open(self, *, repeats: bool = False) -> "BlobWriter":
        """`repeats` is for a body that is likely to repeat earlier ones, and so may be stored as a patch."""
        return BlobWriter(self._folder, next(self._names), self._patches if repeats else None)

    def put(self, content: bytes, *, repeats: bool = False) -> Blob:
        writer = self.open(repeats=repeats)
        writer.write(content)
        return writer.close() or Blob(name="", size=0)


class BlobWriter:
    """Holds no descriptor between writes, since thousands of bodies can be under way at once."""

    def __init__(self, folder: Path, name: str, patch_writer: patches.PatchWriter | None = None) -> None:
        self._folder, self.name = folder, name
        self._patch_writer = patch_writer
        self._buffer = bytearray()
        self._hash: hashlib._Hash | None = None
        """Only of a body that is too large to be stored whole."""
        self.size = 0

    @property
    def _path(self) -> Path:
        return self._folder / self.name

    def write(self, data: bytes) -> None:
        if self.size + len(data) > MAX_BLOB_BYTES:
            self._hash = self._hash or self._hash_so_far()
            self._hash.update(data)
        self._buffer += data[: max(MAX_BLOB_BYTES - self.size, 0)]
        self.size += len(data)
        if len(self._buffer) >= _BUFFER_BYTES:
            self.flush()

    def _hash_so_far(self) -> "hashlib._Hash":
        self.flush()
        with self._path.open("rb") as file:
            return hashlib.file_digest(file, "sha256")

    def close(self) -> Blob | None:
        """None if nothing was written."""
        if not self.size:
            return None
        if self._patch_writer and self.size <= patches.MAX_BODY_BYTES:
            patch = self._patch_writer.patch(self.name, self._content())
            if patch is not None:
                (path := self._path.with_suffix(patches.SUFFIX)).write_bytes(patch)
                self._path.unlink(missing_ok=True)
                return Blob(path.name, self.size)
        self.flush()
        if self._hash:
            return Blob(self.name, self.size, truncated=True, sha256=self._hash.hexdigest())
        return Blob(self.name, self.size)

    def move_to(self, other: "BlobWriter") -> None:
        """Writes what it holds to another blob instead. It must not be truncated, and is not closed after this."""
        other.write(self._content())
        self._path.unlink(missing_ok=True)

    def _content(self) -> bytes:
        return (self._path.read_bytes() if len(self._buffer) < self.size else b"") + self._buffer

    def flush(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._buffer)
        self._buffer.clear()
