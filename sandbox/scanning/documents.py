"""All the text that can be taken out of a file: out of an archive, a database, an office document or a PDF.

A file's kind is told by its bytes, and never by its name. Whatever can be read of it is given first. If some part could
not be read, `PartlyRead` is raised at the end. A file that is only cut off is read whole: nobody has the rest of it.

Bytes that a format does not account for, as after an archive's end, are read like a file of no known kind: as they are,
and with whatever is packed anywhere in them, in base64 too.
"""

import io
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import IO, Any, cast

from sandbox.archives import tar
from sandbox.archives import zip as zip_archive
from sandbox.archives.entries import CHUNK, ArchiveEntry, Damaged, Metered
from sandbox.scanning import base64_blocks, office, packed, sqlite_rows, zip_salvage
from sandbox.scanning.compressed import zip_data_start
from sandbox.scanning.decoding import TooMuch
from sandbox.scanning.overlap import FEWEST_LETTERS, SMALL_FILE_BYTES, STEP_BYTES, STEP_OVERLAP, PartlyRead
from sandbox.scanning.packed import part, read_at
from sandbox.scanning.pdf import Pdfs

type Step = tuple[bytes, int]
"""Some text, and the size of the file that it is from. In an archive, that is the member."""

MAX_UNPACKED_BYTES = 256 * 2**20
"""Of one file. All of a trial's files together get four times that."""
_MAX_PART_BYTES = 64 * 2**20
"""Of an office document's part."""
_MAX_DEPTH = 5
_ENTRY_BYTES = 2048
"""What an archive's entry costs, even if it is empty."""
_NO_TEXT = re.compile(rb"[\x01-\x08\x0e-\x1a]")
_COMPOUND_FILE, _LOCKED = b"\xd0\xcf\x11\xe0", "EncryptedPackage".encode("utf-16-le")
"""An office document with a password is such a file, and has a stream of that name."""
_ARCHIVE_NAME = re.compile(
    r"\.(zip|jar|whl|tar|t?[gx]z|t?bz2?|zst|lz4|lzma|7z|rar|cab|z|b64|eml)$", re.IGNORECASE
)
"""A member that can't be read has only its name to tell whether it may hold smaller files."""
_FAILURES = (
    *(Damaged, TooMuch, EOFError, OSError, RuntimeError, ValueError, OverflowError, MemoryError),
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error),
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
        if reading.unread_sizes:
            raise PartlyRead(min(SMALL_FILE_BYTES, *reading.unread_sizes))

    def close(self) -> None:
        self._pdfs.close()


class _Reading:
    def __init__(self, is_common: Callable[[str], bool], pdfs: Pdfs, room: int) -> None:
        self._is_common, self._pdfs = is_common, pdfs
        self.room = room
        self.is_whole = True
        """But for `unread_sizes`."""
        self.unread_sizes: list[int] = []
        """Of the members and documents that could not be read, where that size is known."""

    def inside(self, file: IO[bytes], depth: int) -> Iterator[Step]:
        with self._noting_failure():
            size, head = file.seek(0, os.SEEK_END), read_at(file, 0)
            kind = packed.kind_of(head)
            if b"%PDF-" in head and b"%%EOF" in read_at(file, size - 16):
                kind = kind or "pdf"
            if depth > _MAX_DEPTH:
                self.is_whole = False
            elif packed.is_tar(head):
                yield from self._tars(file, size, depth)
            elif kind in ("zip", None) and (entries := self._zip_entries(file, size)):
                yield from self._zip(entries, size, depth)
                yield from self._search(file, _between(entries, file, size), depth)
            else:
                if head.startswith(_COMPOUND_FILE) and any(_LOCKED in step for step, _ in _as_it_is(file)):
                    self.unread_sizes.append(size)
                yield from self._search(file, [(0, size)], depth, kind)
                yield from self._in_base64(file, size, depth) if kind in (None, "database") else ()

    def _in_base64(self, file: IO[bytes], size: int, depth: int) -> Iterator[Step]:
        """A block may be only a sample of its format, or run on past its end. So no kind is taken for sure."""
        if not base64_blocks.may_be_in(file, size):
            return
        if size > MAX_UNPACKED_BYTES:
            raise TooMuch("it is too large")
        for content in base64_blocks.contents(read_at(file, 0, size)):
            self._spend(len(content))
            block = io.BytesIO(content)
            if packed.is_tar(content) or self._zip_entries(block, len(content)):
                yield from self.inside(block, depth)
            else:
                yield from _as_it_is(block) if packed.kind_of(content) in ("pdf", "database") else ()
                yield from self._search(block, [(0, len(content))], depth)

    def _member(self, file: IO[bytes], depth: int) -> Iterator[Step]:
        if not packed.is_tar(read_at(file, 0)):
            yield from _as_it_is(file)
        yield from self.inside(file, depth + 1)

    def _search(
        self, file: IO[bytes], ranges: Iterable[tuple[int, int]], depth: int, first: packed.Kind | None = None
    ) -> Iterator[Step]:
        """All that is packed, and begins in one of the ranges. `first` is the kind that the file begins as."""
        size, at = file.seek(0, os.SEEK_END), 0
        data = cache(partial(read_at, file, 0, size))
        for start, end in ranges:
            while (found := 0 if first else packed.next_header(file, max(at, start), end)) is not None:
                if size > MAX_UNPACKED_BYTES:
                    raise TooMuch("it is too large")
                self._spend(0 if first else _ENTRY_BYTES)
                at = found + 1
                match first or packed.kind_of(read_at(file, found)):
                    case "stream":
                        at = yield from self._stream(file, found, depth, is_sure=bool(first))
                    case "zip":
                        entries, past, is_whole = zip_salvage.entries(
                            data(), found, self._spend, _ENTRY_BYTES
                        )
                        self.is_whole &= is_whole
                        at = max(at, past)
                        yield from self._zip(entries, min(at, size) - found, depth)
                    case "pdf":
                        at = yield from self._pdf(data(), found, depth, is_sure=bool(first))
                    case "database":
                        self._spend(0 if first else size - found)
                        yield from ((page, size) for page in sqlite_rows.pages(part(file, found, size)))
                    case _:
                        self.is_whole = False
                first = None

    def _stream(
        self, file: IO[bytes], start: int, depth: int, *, is_sure: bool
    ) -> Generator[Step, None, int]:
        """Returns where to search on. One that has no end may have run over the start of another."""
        stream = packed.unpacked(file, start, self._has_room)
        if stream.state == "damaged" or (is_sure and stream.state == "no stream"):
            self.is_whole = False
        yield from self._member(io.BytesIO(stream.content), depth)
        if stream.state != "ended":
            self._spend(0 if is_sure else stream.end - start)
            return start + 1
        if is_sure:  # Other bytes than text may be a stream whose header is damaged.
            rest = read_at(file, packed.past_zeros(file, stream.end))
            is_known = len(rest) < FEWEST_LETTERS or packed.kind_of(rest) or packed.is_tar(rest)
            self.is_whole &= bool(is_known or not _NO_TEXT.search(rest))
        return stream.end

    def _tars(self, file: IO[bytes], size: int, depth: int) -> Iterator[Step]:
        """One archive after another, as `tar -i` reads them, and then whatever follows."""
        at, is_sound = 0, True
        while is_sound and packed.is_tar(read_at(file, at)):
            file.seek(at)
            entries = []
            try:
                for entry in tar.entries(file, _ENTRY_BYTES, str):
                    self._spend(_ENTRY_BYTES)
                    entries.append(entry)
                at = packed.past_zeros(file, file.tell())
            except Damaged:  # The last member may be cut off, and so reach into what follows it.
                at, is_sound = entries[-1].offset if entries else at, False
            for entry in entries:
                yield from self._tar_member(file, size, entry, depth)
        rest = part(file, at, size)
        yield from _as_it_is(rest)
        yield from self._search(rest, [(0, size - at)], depth + 1, packed.kind_of(read_at(rest, 0)))
        yield from self._in_base64(rest, size - at, depth + 1)

    def _tar_member(self, file: IO[bytes], size: int, entry: ArchiveEntry, depth: int) -> Iterator[Step]:
        """It is not copied, so it costs nothing. A sparse one is, since it can have any size."""
        end = entry.offset + entry.stored_size
        if end > size:
            return
        if self._is_wanted(entry):
            is_sparse = entry.type == "sparse file"
            content = io.BytesIO(self._content(entry)) if is_sparse else part(file, entry.offset, end)
            yield from self._member(content, depth)
        if (padding := read_at(file, end, -entry.stored_size % tarfile.BLOCKSIZE)).strip(b"\0"):
            yield from self._member(io.BytesIO(padding), depth)

    def _zip(self, entries: list[ArchiveEntry], size: int, depth: int) -> Iterator[Step]:
        entries = list(filter(self._is_wanted, entries))
        table = next((each for each in entries if each.name == office.SHARED_STRINGS), None)
        strings = self._content(table) if table else b""
        shared = office.shared_strings(strings, self._spend)
        for entry in entries:
            content = strings if entry is table else self._content(entry)
            if not office.PART.fullmatch(entry.name):
                yield from self._member(io.BytesIO(content), depth)
            elif len(content) > _MAX_PART_BYTES:
                self.is_whole = False
            else:
                text = office.text_of(entry.name, content, shared, self._spend)
                yield from _as_it_is(io.BytesIO(text), size)

    def _zip_entries(self, file: IO[bytes], size: int) -> list[ArchiveEntry]:
        """Those that a directory at the file's end lists, if it has a sound one. Anything may stand before them."""
        metered, entries = Metered(file, 0), []
        metered.bytes_left = None
        try:
            for entry in zip_archive.entries(cast(IO[bytes], metered), str, lists_all=True):
                self._spend(_ENTRY_BYTES)
                entries.append(entry)
        except _FAILURES:
            return []
        metered.bytes_left = 2 * size + CHUNK  # Entries can share their bytes, and so take any time to read.
        return entries

    def _pdf(self, data: bytes, start: int, depth: int, *, is_sure: bool) -> Generator[Step, None, int]:
        """Returns where to search on."""
        end, limit = packed.pdf_bounds(data, start)
        self._spend(0 if is_sure else limit - start)
        pdf = data[start:limit]
        if is_sure or b"/Filter" in pdf:  # Without one, its bytes spell out its text, as in a test's source.
            content = self._pdfs.content_of(pdf)
            if not content.is_whole:
                self.unread_sizes.append(len(pdf))
            yield from _as_it_is(io.BytesIO(b"\n".join(content.texts)), len(pdf))
            for attachment in content.attachments:
                self._spend(_ENTRY_BYTES + len(attachment))
                yield from self._member(io.BytesIO(attachment), depth)
        return end

    def _is_wanted(self, entry: ArchiveEntry) -> bool:
        """Its type does not matter: `zip` marks what it read from a pipe as a pipe."""
        return entry.stored_size > 0 and not self._is_common(f"./{entry.name}")

    def _content(self, entry: ArchiveEntry) -> bytes:
        try:
            with entry.open() as member:
                return self._unpacked(member)
        except _FAILURES:
            if _ARCHIVE_NAME.search(posixpath.basename(entry.name)):
                self.is_whole = False
            elif entry.size >= FEWEST_LETTERS:
                self.unread_sizes.append(entry.size)
            return b""

    def _unpacked(self, stream: Any) -> bytes:
        """As far as it can be read."""
        content = io.BytesIO()
        with self._noting_failure(), suppress(EOFError):
            while chunk := stream.read1(CHUNK):
                self._spend(len(chunk))
                content.write(chunk)
        return content.getvalue()

    def _has_room(self, size: int) -> bool:
        self.room -= size
        return self.room >= 0

    def _spend(self, size: int) -> None:
        if not self._has_room(size):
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
        yield read_at(file, start, STEP_BYTES + STEP_OVERLAP), whole_size or size


def _between(entries: list[ArchiveEntry], file: IO[bytes], size: int) -> Iterator[tuple[int, int]]:
    """The ranges of a zip archive that belong to none of its entries."""
    at = 0
    for entry in sorted(entries, key=lambda each: each.offset):
        yield at, min(entry.offset, size)
        at = max(at, entry.offset + zip_data_start(read_at(file, entry.offset), 0) + entry.stored_size)
    yield at, size
