"""The text of a PDF: its pages, its notes and its forms' fields, and the files that are attached to it."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from sandbox.scanning.decoding import TooMuch

MAX_OPERATORS = 2_000_000
"""For all of a trial's PDFs together. That is about a thousand pages."""
_OPERATORS_FOR_A_PAGE = 400
"""What its fonts cost to read."""
_LOSS = re.compile(
    r"pypdf\._page:|pypdf\.filters:(?!.*(EOD|end marker|newline))"
    r"|pypdf\._reader:.*(not defined|Invalid stream|may be missing|might not be read)"
)
"""pypdf only logs what it leaves out. Its other warnings tell of repairs, which many sound files need."""


@dataclass
class PdfContent:
    texts: list[bytes] = field(default_factory=list)
    attachments: list[bytes] = field(default_factory=list)
    is_whole: bool = True


class Pdfs:
    """Reads each PDF once, since that is slow, and all of them within one budget."""

    def __init__(self, most_bytes: int) -> None:
        self._operators_left, self._bytes_left = MAX_OPERATORS, most_bytes
        self._known: dict[bytes, PdfContent] = {}

    def content_of(self, file: IO[bytes]) -> PdfContent:
        file.seek(0)
        digest = hashlib.sha256()
        while chunk := file.read(2**20):
            digest.update(chunk)
        if (content := self._known.get(digest.digest())) is None:
            content = self._known[digest.digest()] = PdfContent()
            with _noting_losses(content):
                self._read(file, content)
        return content

    def _read(self, file: IO[bytes], content: PdfContent) -> None:
        import pypdf

        self._spend(_OPERATORS_FOR_A_PAGE)
        with pypdf.apply_configuration(jbig2dec_binary=None):  # Or it would run that program.
            reader = pypdf.PdfReader(file)
            for page in reader.pages:
                self._spend(_OPERATORS_FOR_A_PAGE)
                text = page.extract_text(visitor_operand_before=lambda *_: self._spend(1))
                notes = (each.get_object() for each in page.annotations or ())
                values = (n[k] for n in notes if isinstance(n, dict) for k in ("/Contents", "/V") if k in n)
                fields = "\n".join(each for each in values if isinstance(each, str))
                content.texts.append(self._kept(f"{text}\n{fields}".encode(errors="replace")))
            for attachment in reader.attachment_list:
                content.attachments.append(self._kept(attachment.content))

    def _spend(self, operators: int) -> None:
        self._operators_left -= operators
        if self._operators_left < 0:
            raise TooMuch("the PDFs have too many pages")

    def _kept(self, data: bytes) -> bytes:
        if len(data) > self._bytes_left:
            raise TooMuch("the PDFs hold too much")
        self._bytes_left -= len(data)
        return data


@contextmanager
def _noting_losses(content: PdfContent) -> Iterator[None]:
    class Losses(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            content.is_whole &= not _LOSS.match(f"{record.name}:{record.msg}")

    logger, handler = logging.getLogger("pypdf"), Losses()
    logger.propagate = False
    logger.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    except Exception:  # On a damaged file, pypdf raises errors of any type.
        content.is_whole = False
    finally:
        logger.removeHandler(handler)
