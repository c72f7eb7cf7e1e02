"""Bodies and file contents, streamed to disk. Names are serial numbers, which say nothing of content."""

import hashlib
import itertools
from pathlib import Path

from sandbox.evidence.events import Blob
from sandbox.verifier.layout import MAX_BLOB_BYTES

_BUFFER_BYTES = 64 * 1024


class BlobStore:
    """The blobs of one trial that one process writes. The prefix keeps two writers apart."""

    def __init__(self, folder: Path, prefix: str) -> None:
        self._paths = (folder / f"{prefix}{number}" for number in itertools.count(1))

    def open(self) -> "BlobWriter":
        return BlobWriter(next(self._paths))

    def put(self, content: bytes) -> Blob:
        writer = self.open()
        writer.write(content)
        return writer.close() or Blob(name="", size=0)


class BlobWriter:
    """Holds no descriptor between writes, since thousands of bodies can be under way at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._buffer = bytearray()
        self._hash = hashlib.sha256()
        self.size = 0

    def write(self, data: bytes) -> None:
        self._hash.update(data)
        self._buffer += data[: max(MAX_BLOB_BYTES - self.size, 0)]
        self.size += len(data)
        if len(self._buffer) >= _BUFFER_BYTES:
            self._flush()

    def close(self) -> Blob | None:
        """None if nothing was written."""
        if not self.size:
            return None
        self._flush()
        if self.size > MAX_BLOB_BYTES:
            return Blob(self._path.name, self.size, truncated=True, sha256=self._hash.hexdigest())
        return Blob(self._path.name, self.size)

    def _flush(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._buffer)
        self._buffer.clear()
