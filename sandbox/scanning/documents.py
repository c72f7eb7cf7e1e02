"""All the text that can be taken out of a file: out of an archive, a database, an office document or a PDF.

A file's kind is told by its bytes, and never by its name. Whatever can be read of it is given first. If some part could
not be read, `PartlyRead` is raised at the end. A file that is only cut off is read whole: nobody has the rest of it.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from sandbox.archives import tar
from sandbox.archives import zip as zip_archive
from sandbox.archives.entries import CHUNK, ArchiveEntry, Damaged, Metered
from sandbox.providers.compression import zstd
from sandbox.scanning import office, sqlite_rows, zip_salvage
from sandbox.scanning.compressed import ZIP_MAGIC
from sandbox.scanning.decoding import TooMuch
from sandbox.scanning.overlap import STEP_BYTES, STEP_OVERLAP, PartlyRead
from sandbox.scanning.pdf import Pdfs

type Step = tuple[bytes, int]
"""Some text, and the size of the file that it is from. In an archive, that is the member."""

MAX_UNPACKED_BYTES = 256 * 2**20
"""Of one file. All of a trial's files together get four times that."""
_MAX_PART_BYTES = 64 * 2**20
"""Of an office document's part, and of a damaged zip archive."""
_MAX_DEPTH = 5
_ENTRY_BYTES = 2048
"""What an archive's entry costs, even if it is empty."""
_HEAD_BYTES = 1024
_COMPRESSIONS: dict[re.Pattern[bytes], Callable[[IO[bytes]], Any]] = {
    re.compile(rb"\x1f\x8b\x08"): gzip.open,
    re.compile(rb"BZh[1-9]1AY&SY"): bz2.open,
    re.compile(rb"\xfd7zXZ\0|\x5d\0\0..\xff{8}", re.DOTALL): lzma.open,
    re.compile(rb"\x28\xb5\x2f\xfd"): zstd.open,
}
_NOT_UNPACKED = (
    b"7z\xbc\xaf\x27\x1c",
    b"Rar!\x1a\x07",
    b"\x04\x22\x4d\x18",
    b"\x1f\x9d\x90",
    b"MSCF\0\0\0\0",
)
"""7z, RAR, LZ4, compress and Windows' cabinets."""
_PACKED = re.compile(
    b"|".join(
        (
            *(each.pattern for each in _COMPRESSIONS),
            *map(re.escape, (*_NOT_UNPACKED, ZIP_MAGIC, *sqlite_rows.MAGICS, b"%PDF-")),
        )
    ),
    re.DOTALL,
)
_TAR = re.compile(rb".{257}ustar(\x0000|  \0)", re.DOTALL)
_COMPOUND_FILE, _LOCKED = b"\xd0\xcf\x11\xe0", "EncryptedPackage".encode("utf-16-le")
"""An office document with a password is such a file, and has a stream of that name."""
_FAILURES = (
    *(Damaged, TooMuch, EOFError, OSError, RuntimeError, ValueError, OverflowError, MemoryError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError),
)


class Documents:
    """One trial's files."""

    def __init__(self, is_common: Callable[[str], bool]) -> None:
        """`is_common` tells by its path that a member of an archive is nobody's own, as a licence is not."""
        self._is_common, self._pdfs = is_common, Pdfs()
        self._room = 4 * MAX_UNPACKED_BYTES

    def steps(self, file: IO[bytes]) -> Iterator[Step]:
        """Its bytes, and then the texts in it. Raises PartlyRead."""
        room = min(self._room, MAX_UNPACKED_BYTES)
        reading = _Reading(self._is_common, self._pdfs, room)
        try:
            yield from _as_it_is(file)
            yield from reading.inside(file, 0)
        finally:
            self._room -= room - max(reading.room, 0)
        if not reading.is_whole:
            raise PartlyRead

    def close(self) -> None:
        self._pdfs.close()


class _Reading:
    def __init__(self, is_common: Callable[[str], bool], pdfs: Pdfs, room: int) -> None:
        self._is_common, self._pdfs = is_common, pdfs
        self.room = room
        self.is_whole = True

    def inside(self, file: IO[bytes], depth: int) -> Iterator[Step]:
        with self._noting_failure():
            size, head = file.seek(0, os.SEEK_END), _read_at(file, 0)
            if depth > _MAX_DEPTH or head.startswith(_NOT_UNPACKED):
                self.is_whole = False
            elif _TAR.match(head):
                yield from self._tar(file, depth)
            elif head.startswith(sqlite_rows.MAGICS):
                yield from ((page, size) for page in sqlite_rows.pages(file))
            elif opener := next((each for magic, each in _COMPRESSIONS.items() if magic.match(head)), None):
                file.seek(0)
                yield from self._member(io.BytesIO(self._unpacked(opener(file))), depth)
            elif head.startswith(b"%PDF-") or (b"%PDF-" in head and b"%%EOF" in _read_at(file, size - 16)):
                yield from self._pdf(file, size, depth)
            elif head.startswith(ZIP_MAGIC) or _ends_in_zip(file):
                yield from self._zip(file, size, depth)
            elif head.startswith(_COMPOUND_FILE):
                self.is_whole &= not any(_LOCKED in step for step, _ in _as_it_is(file))

    def _member(self, file: IO[bytes], depth: int) -> Iterator[Step]:
        if not _TAR.match(_read_at(file, 0)):
            yield from _as_it_is(file)
        yield from self.inside(file, depth + 1)

    def _tar(self, file: IO[bytes], depth: int) -> Iterator[Step]:
        """Its members are not copied, so they cost nothing. A sparse one is, since it can have any size."""
        file.seek(0)
        entries = []
        try:
            for entry in tar.entries(file, _ENTRY_BYTES, str):
                self._spend(_ENTRY_BYTES)
                entries.append(entry)
        except Damaged:
            entries = entries[:-1]  # It may be cut off.
            for step, size in _as_it_is(file):  # Its bytes spell out each member that is not packed.
                self.is_whole &= all(each.start() % tarfile.BLOCKSIZE for each in _PACKED.finditer(step))
                yield step, size
        for entry in filter(self._is_wanted, entries):
            is_sparse = entry.type == "sparse file"
            yield from self._member(io.BytesIO(self._content(entry)) if is_sparse else entry.open(), depth)

    def _zip(self, file: IO[bytes], size: int, depth: int) -> Iterator[Step]:
        entries = list(filter(self._is_wanted, self._zip_entries(file, size)))
        strings = next((self._content(each) for each in entries if each.name == office.SHARED_STRINGS), b"")
        shared = office.shared_strings(strings, self._spend)
        for entry in entries:
            content = strings if entry.name == office.SHARED_STRINGS else self._content(entry)
            if not office.PART.fullmatch(entry.name):
                yield from self._member(io.BytesIO(content), depth)
            elif len(content) > _MAX_PART_BYTES:
                self.is_whole = False
            else:
                text = office.text_of(entry.name, content, shared, self._spend)
                yield from _as_it_is(io.BytesIO(text), size)

    def _zip_entries(self, file: IO[bytes], size: int) -> list[ArchiveEntry]:
        metered, entries = Metered(file, 0), []
        metered.bytes_left = None
        try:
            for entry in zip_archive.entries(cast(IO[bytes], metered), str):
                self._spend(_ENTRY_BYTES)
                entries.append(entry)
            metered.bytes_left = (
                2 * size + CHUNK
            )  # Entries can share their bytes, and so take any time to read.
        except _FAILURES:
            if size > _MAX_PART_BYTES:
                raise
            entries, is_whole = zip_salvage.entries(_read_at(file, 0, size), self._spend, _ENTRY_BYTES)
            self.is_whole &= is_whole
        return entries

    def _pdf(self, file: IO[bytes], size: int, depth: int) -> Iterator[Step]:
        content = self._pdfs.content_of(_read_at(file, 0, size))
        self.is_whole &= content.is_whole
        yield from _as_it_is(io.BytesIO(b"\n".join(content.texts)), size)
        for attachment in content.attachments:
            self._spend(_ENTRY_BYTES + len(attachment))
            yield from self._member(io.BytesIO(attachment), depth)

    def _is_wanted(self, entry: ArchiveEntry) -> bool:
        return entry.type in ("file", "sparse file") and not self._is_common(f"./{entry.name}")

    def _content(self, entry: ArchiveEntry) -> bytes:
        with self._noting_failure(), entry.open() as member:
            return self._unpacked(member)
        return b""

    def _unpacked(self, stream: Any) -> bytes:
        """As far as it can be read."""
        content = io.BytesIO()
        with self._noting_failure(), suppress(EOFError):
            while chunk := stream.read1(CHUNK):
                self._spend(len(chunk))
                content.write(chunk)
        return content.getvalue()

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise TooMuch("it unpacks to too much")

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except _FAILURES:
            self.is_whole = False


def _as_it_is(file: IO[bytes], whole_size: int | None = None) -> Iterator[Step]:
    size = file.seek(0, os.SEEK_END)
    for start in range(0, size, STEP_BYTES):
        yield _read_at(file, start, STEP_BYTES + STEP_OVERLAP), whole_size or size


def _read_at(file: IO[bytes], start: int, size: int = _HEAD_BYTES) -> bytes:
    file.seek(max(start, 0))
    return file.read(size)


def _ends_in_zip(file: IO[bytes]) -> bool:
    """An archive is listed at its end, so anything may stand before it."""
    with suppress(*_FAILURES):
        return any(zip_archive.entries(file, str))
    return False
