"""What a program's file has in common with its copies, also with one that was stripped, patched or made longer."""

import hashlib
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

_SAMPLE_BYTES = 2**20
"""Of a script, and of each part of an ELF file. A program waits while its file is read."""
_ELF64 = b"\x7fELF\x02\x01"
_FILE_HEADER = struct.Struct("<32xQ16xH6x")
"""e_phoff and e_phnum."""
_PROGRAM_HEADER = struct.Struct("<I4xQ16xQ16x")
"""p_type, p_offset and p_filesz."""
_MOST_SEGMENTS = 32
_PT_LOAD, _PT_NOTE = 1, 4
_BUILD_ID_NOTE = b"\x03\0\0\0GNU\0"
"""NT_GNU_BUILD_ID and the note's name. The id's length stands before them, and the id after."""
_SHORTEST_BUILD_ID = 8


@dataclass(frozen=True)
class Fingerprint:
    """A file is a copy of another if one of its marks `as_copy` is among the other's `as_original`."""

    as_original: tuple[bytes, ...] = ()
    as_copy: tuple[bytes, ...] = ()


def fingerprint_of(file: BinaryIO) -> Fingerprint:
    size = file.seek(0, os.SEEK_END)

    def read(start: int, length: int) -> bytes:
        file.seek(min(start, size))
        return file.read(min(length, _SAMPLE_BYTES))

    header, segments = read(0, _FILE_HEADER.size), []
    if header.startswith(_ELF64) and len(header) == _FILE_HEADER.size:
        start, count = _FILE_HEADER.unpack(header)
        table = read(start, min(count, _MOST_SEGMENTS) * _PROGRAM_HEADER.size)
        segments = list(_PROGRAM_HEADER.iter_unpack(table[: len(table) - len(table) % _PROGRAM_HEADER.size]))
    if not (loaded := [(start, length) for kind, start, length in segments if kind == _PT_LOAD]):
        text = read(0, size).strip()
        digest = hashlib.sha256(text).digest()
        return Fingerprint((digest,), (digest,)) if text else Fingerprint()

    code = hashlib.sha256()
    for start, length in loaded:
        code.update(read(start, length)[0 if start else _FILE_HEADER.size :])  # `strip` changes the header.
    notes = (read(start, length) for kind, start, length in segments if kind == _PT_NOTE)
    marks = (code.digest(), *(each for note in notes for each in _build_ids(note)))
    # Packers such as PyInstaller put each program behind the same launcher.
    if len(payload := read(max(start + length for start, length in loaded), size)) < _SAMPLE_BYTES:
        return Fingerprint(marks, marks)
    code.update(payload)
    code.update(b"%d" % size)
    return Fingerprint((code.digest(),), (*marks, code.digest()))


def _build_ids(notes: bytes) -> Iterator[bytes]:
    before, found, after = notes.partition(_BUILD_ID_NOTE)
    build_id = after[: int.from_bytes(before[-4:], "little")]
    if found and len(build_id.strip(b"\0")) >= _SHORTEST_BUILD_ID:
        yield build_id
