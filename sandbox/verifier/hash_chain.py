"""The hash chain of a trial's event log: one JSON object a line, each with the SHA-256 of the line before it.

The first line's `prev` is derived from the plan and the trial's number, so a log fits one place in one run.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import BinaryIO

from sandbox.errors import InvalidEvidence

MAX_LINE_BYTES = 64 * 2**20
PREV = slice(len('{"prev":"'), len('{"prev":"') + 64)
"""Where a line has its link to the line before."""


def first_link(plan_digest: str, trial: int) -> bytes:
    return link_to(f"{plan_digest}/{trial}".encode())


def link_to(line: bytes) -> bytes:
    return sha256(line).hexdigest().encode()


def linked_lines(file: BinaryIO, link: bytes, name: str) -> Iterator[bytes]:
    """Yields each line once its link is checked.

    A last line without its newline was cut off by a crash, and is left out. The trial then lacks its sensors'
    end records, which is a gap.
    """
    number = 1
    while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
        if line[PREV] != link:
            raise InvalidEvidence(f"{name}:{number} does not follow from the plan and the events before it")
        yield line
        link, number = link_to(line), number + 1
    if len(line) == MAX_LINE_BYTES:
        raise InvalidEvidence(f"{name}:{number} is longer than any event")
