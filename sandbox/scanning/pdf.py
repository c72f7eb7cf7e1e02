"""The text of PDFs: their pages, notes and forms' fields, and the files that are attached to them.

A small PDF can keep its reader busy for hours, or fill the memory. So they are read in a process of their own,
`pdf_main`, which the kernel holds to its limits. One serves a whole trial.
"""

import hashlib
import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

MAX_CPU_SECONDS = 60
"""For all of a trial's PDFs together."""
MAX_MEMORY_BYTES = 2**30
MAX_KEPT_BYTES = 64 * 2**20

FRAME = struct.Struct(">cQ")
"""Of each message in either direction: its kind, and the size of what follows."""
FILE, TEXT, ATTACHMENT, WHOLE, PARTLY = b"F", b"T", b"A", b"W", b"P"


@dataclass
class PdfContent:
    texts: list[bytes] = field(default_factory=list)
    attachments: list[bytes] = field(default_factory=list)
    is_whole: bool = False


class Pdfs:
    """Reads each PDF once, since that is slow."""

    def __init__(self) -> None:
        self._room = MAX_KEPT_BYTES
        self._known: dict[bytes, PdfContent] = {}

    def content_of(self, pdf: bytes) -> PdfContent:
        if (content := self._known.get(digest := hashlib.sha256(pdf).digest())) is None:
            content = self._known[digest] = PdfContent()
            with suppress(BrokenPipeError, struct.error):  # The reader has met a limit.
                self._read(pdf, content)
            # Pages are in streams. With none, there is nothing that the file's bytes don't spell out.
            content.is_whole |= b"stream" not in pdf
        return content

    def close(self) -> None:
        if "_reader" in vars(self):
            with suppress(BrokenPipeError), self._reader as reader:
                reader.kill()

    @cached_property
    def _reader(self) -> subprocess.Popen[bytes]:
        limits = str(MAX_CPU_SECONDS), str(MAX_MEMORY_BYTES)
        command = [sys.executable, "-P", "-m", "sandbox.scanning.pdf_main", *limits]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )

    def _read(self, pdf: bytes, content: PdfContent) -> None:
        requests, answers = self._reader.stdin, self._reader.stdout
        assert requests
        assert answers
        if self._room < 0:
            return
        requests.writelines((FRAME.pack(FILE, len(pdf)), pdf))
        requests.flush()
        while True:
            kind, size = FRAME.unpack(answers.read(FRAME.size))
            self._room -= FRAME.size + size
            if kind in (WHOLE, PARTLY) or self._room < 0:
                content.is_whole = kind == WHOLE
                return
            (content.texts if kind == TEXT else content.attachments).append(answers.read(size))
