"""The process that reads PDFs, for pdf.py. Its arguments are its seconds of CPU and its bytes of memory."""

import io
import logging
import re
import resource
import sys
from collections.abc import Iterator

import pypdf

from sandbox.scanning.pdf import ATTACHMENT, FRAME, PARTLY, TEXT, WHOLE

_LOSS = re.compile(
    r"pypdf\._page:|pypdf\.filters:(?!.*(EOD|end marker|newline))"
    r"|pypdf\._reader:.*(not defined|Invalid stream|may be missing|might not be read)"
)
"""pypdf only logs what it leaves out. Its other warnings tell of repairs, which many sound files need."""


class _Losses(logging.Handler):
    is_whole = True

    def emit(self, record: logging.LogRecord) -> None:
        self.is_whole &= not _LOSS.match(f"{record.name}:{record.msg}")


def _parts(pdf: bytes) -> Iterator[tuple[bytes, bytes]]:
    reader = pypdf.PdfReader(io.BytesIO(pdf))
    for page in reader.pages:
        notes = (each.get_object() for each in page.annotations or ())
        values = (n[k] for n in notes if isinstance(n, dict) for k in ("/Contents", "/V") if k in n)
        fields = "\n".join(each for each in values if isinstance(each, str))
        yield TEXT, f"{page.extract_text()}\n{fields}".encode(errors="replace")
    for attachment in reader.attachment_list:
        yield ATTACHMENT, attachment.content


def _send(kind: bytes, content: bytes = b"") -> None:
    sys.stdout.buffer.writelines((FRAME.pack(kind, len(content)), content))
    sys.stdout.buffer.flush()


def main() -> None:
    for limit, most in zip((resource.RLIMIT_CPU, resource.RLIMIT_AS), map(int, sys.argv[1:]), strict=True):
        resource.setrlimit(limit, (most, most))
    pypdf.overwrite_configuration(jbig2dec_binary=None)  # Or it would run that program.
    logging.getLogger("pypdf").addHandler(losses := _Losses())
    while head := sys.stdin.buffer.read(FRAME.size):
        pdf, losses.is_whole = sys.stdin.buffer.read(FRAME.unpack(head)[1]), True
        try:
            for part in _parts(pdf):
                _send(*part)
        except Exception:  # On a damaged file, pypdf raises errors of any type.
            losses.is_whole = False
        _send(WHOLE if losses.is_whole else PARTLY)


if __name__ == "__main__":
    main()
