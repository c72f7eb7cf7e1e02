"""The files that one import reads, as UTF-8 and within its limits."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path

from sandbox.errors import InputError
from sandbox.importers.documents import MAX_FILE_BYTES, Document, split
from sandbox.providers.compression import zstd

MAX_IMPORT_BYTES = 2**30
"""Of all files, once expanded. What they hold stays in memory until the run is sealed."""
_COMPRESSED_SUFFIXES = (".gz", ".zst")
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
ZIP = b"PK\x03\x04"


class Files:
    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._listed: dict[tuple[Path, tuple[str, ...]], list[Path]] = {}
        self._room = MAX_IMPORT_BYTES

    @property
    def digests(self) -> Iterable[str]:
        return self._digests.values()

    def digest_of(self, path: Path) -> str | None:
        """None if the file has not been read."""
        return self._digests.get(os.path.abspath(path))

    def read(self, path: Path) -> bytes:
        """The file's text, or the bytes of a zip archive."""
        content = _content_of(path)
        self._digests[os.path.abspath(path)] = sha256(content).hexdigest()
        if not content.startswith(ZIP):
            content = _as_utf8(path, _expanded(path, content))
        self.reserve(path, len(content))
        return content

    def log(self, path: Path) -> list[Document]:
        """The lines of a file that a record refers to."""
        return list(split(path, self.read(path), MAX_FILE_BYTES, is_log=True))

    def listed(self, folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
        """The files under a folder in which a record's other parts may be."""
        if (folder, suffixes) not in self._listed:
            self._listed[folder, suffixes] = (
                list(files_under(folder, suffixes)) if os.path.isdir(folder) else []
            )
        return self._listed[folder, suffixes]

    def reserve(self, path: Path, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise InputError(
                f"{path}: an import reads at most {MAX_IMPORT_BYTES >> 20:,} MB, once expanded. Import it in parts"
            )


def files_under(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """In the order of their names. Links are followed, and what several of them lead to comes once."""
    seen = {os.path.realpath(folder)}

    def is_new(path: Path) -> bool:
        count = len(seen)
        seen.add(os.path.realpath(path))
        return len(seen) > count

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}. Make it readable, or move it away")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = (name for name in sorted(folders) if is_new(Path(parent, name)))
        # macOS keeps a file's attributes in one named ._NAME beside it.
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith("._")):
            if uncompressed(path).suffix.lower() in suffixes and not path.is_fifo() and is_new(path):
                yield path


def uncompressed(path: Path) -> Path:
    """The name that the file had before it was compressed."""
    return path.with_suffix("") if path.suffix in _COMPRESSED_SUFFIXES else path


def _content_of(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                content = file.read((size or MAX_FILE_BYTES) + 1)  # A pipe has no size to go by.
            if size and len(content) > size:
                raise InputError(f"{path}: it is still being written. Import it once it is whole")
            if len(content) <= MAX_FILE_BYTES:
                return content
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a record, or of a folder") from None
    raise InputError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB. Split it, and import each part")


def _expanded(path: Path, content: bytes) -> bytes:
    """Codex compresses its older rollouts."""
    if not content.startswith((_GZIP, _ZSTD)):
        return content
    stream = io.BytesIO(content)
    try:
        with gzip.open(stream) if content.startswith(_GZIP) else zstd.open(stream) as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise InputError(f"{path}: its compressed data is damaged ({error}). Copy it again") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: it expands to more than {MAX_FILE_BYTES >> 20} MB. Split it, and import each part"
        )
    return content


def _as_utf8(path: Path, content: bytes) -> bytes:
    """PowerShell's `>` writes UTF-16."""
    encoding = json.detect_encoding(content)
    try:
        return content if encoding.startswith("utf-8") else content.decode(encoding).encode()
    except UnicodeError:
        raise InputError(f"{path}:1: this is not UTF-8 or UTF-16. Save the file as UTF-8") from None
