"""Copying a trial's evidence to the client while it grows, so that what was seen outlasts either side's death."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sandbox.errors import InternalError
from sandbox.runner.remote.channel import PIECE_BYTES
from sandbox.runner.remote.protocol import FilePiece, Removed

_LOG = "events.jsonl"
_NAME = re.compile(r"events\.jsonl|blobs/\w[\w.-]*", re.ASCII)


class Original:
    """A trial's folder at the site."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sent: dict[str, tuple[int, int]] = {}
        """The length and the checksum of what the client has of each file."""

    def changes(self) -> Iterator[FilePiece | Removed]:
        """What has grown, appeared or gone. No event comes before the blobs that it names."""
        log = self._sizes(_LOG)
        sizes = self._sizes("blobs/*") | log
        for name, size in sizes.items():
            if name not in self._sent or self._sent[name][0] < size:
                with suppress(FileNotFoundError):  # A body has been replaced by its patch.
                    yield from self._pieces(name, size)
        for name in self._sent.keys() - sizes.keys():
            del self._sent[name]
            yield Removed(name)

    def last_changes(self) -> Iterator[FilePiece | Removed]:
        """Once nothing writes any more. A file that did more than grow is sent again."""
        for name, (length, checksum) in list(self._sent.items()):
            with suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
                found = 0
                while content := file.read(min(PIECE_BYTES, length - file.tell())):
                    found = zlib.crc32(content, found)
                if (file.tell(), found) != (length, checksum):
                    del self._sent[name]
        yield from self.changes()

    def _sizes(self, pattern: str) -> dict[str, int]:
        sizes = {}
        for path in self._folder.glob(pattern):
            with suppress(FileNotFoundError):
                sizes[str(path.relative_to(self._folder))] = path.stat().st_size
        return sizes

    def _pieces(self, name: str, size: int) -> Iterator[FilePiece]:
        offset, checksum = self._sent.get(name, (0, 0))
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            while (content := file.read(min(PIECE_BYTES, size - offset))) or name not in self._sent:
                yield FilePiece(name, offset, content)
                offset, checksum = offset + len(content), zlib.crc32(content, checksum)
                self._sent[name] = offset, checksum


def apply(change: FilePiece | Removed, folder: Path) -> None:
    """Makes the change in the client's copy. The site can name only a log or a blob."""
    if not _NAME.fullmatch(change.name):
        raise InternalError(f"the boundary's container sent {change.name[:200]!r}, which no trial holds")
    if isinstance(change, Removed):
        (folder / change.name).unlink(missing_ok=True)
        return
    with (folder / change.name).open("ab" if change.offset else "wb") as file:
        file.write(change.content)
