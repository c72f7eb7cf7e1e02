"""A trial's log: one JSON object a line, each with the SHA-256 of the line before it.

The first line's `prev` is derived from the plan and the trial's number, so a log fits one place in one run.
"""

from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec

from sandbox.errors import InvalidEvidence
from sandbox.evidence.events import AnyEvent, Event
from sandbox.evidence.manifest import UNREADABLE

MAX_LINE_BYTES = 64 * 2**20
_PREV = slice(len('{"prev":"'), len('{"prev":"') + 64)

encode = msgspec.json.Encoder().encode
decode: Callable[[bytes], Event] = msgspec.json.Decoder(AnyEvent).decode


class Sink(Protocol):
    def emit(self, event: Event) -> None: ...


def first_link(plan_digest: str, trial: int) -> bytes:
    return sha256(f"{plan_digest}/{trial}".encode()).hexdigest().encode()


class LogWriter:
    """The sequencer: the one place where a trial's events get their order."""

    def __init__(self, path: Path, link: bytes, clock_ns: Callable[[], int]) -> None:
        self._file = path.open("xb")
        self._link = link
        self._clock_ns = clock_ns
        self._opened = clock_ns()
        self.count = 0

    def emit(self, event: Event) -> None:
        micros = (self._clock_ns() - self._opened) // 1000
        line = b'{"prev":"%b","seq":%d,"time":%d,%b\n' % (
            self._link,
            self.count + 1,
            micros,
            encode(event)[1:],
        )
        self._file.write(line)
        self._link = sha256(line).hexdigest().encode()
        self.count += 1

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def read_log(file: BinaryIO, link: bytes, name: str) -> Iterator[Event]:
    """A last line without its newline was cut off by a crash. The missing end records show that."""
    number = 0
    while (line := file.readline(MAX_LINE_BYTES)).endswith(b"\n"):
        number += 1
        try:
            event = decode(line)
        except UNREADABLE as error:
            raise InvalidEvidence(f"{name}:{number} is not an event: {error}") from None
        if line[_PREV] != link or event.seq != number:
            raise InvalidEvidence(f"{name}:{number} does not follow from the plan and the events before it")
        link = sha256(line).hexdigest().encode()
        yield event
    if len(line) == MAX_LINE_BYTES:
        raise InvalidEvidence(f"{name}:{number + 1} is longer than any event")
