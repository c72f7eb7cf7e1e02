"""Writing and reading a trial's event log: one JSON object a line, linked as `verifier.hash_chain` describes."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec

from sandbox.errors import InvalidEvidence
from sandbox.evidence.events import AnyEvent, Event
from sandbox.verifier.hash_chain import PREV, link_to, linked_lines
from sandbox.verifier.manifest import UNREADABLE

_HEAD = re.compile(rb'\{"prev":"\w+","seq":\d+,"time":(\d+),')
_BATCH_BYTES = 2**22

encode = msgspec.json.Encoder().encode
decode: Callable[[bytes], Event] = msgspec.json.Decoder(AnyEvent).decode


class Sink(Protocol):
    def emit(self, event: Event) -> None: ...


class LogWriter:
    """Appends events to a new log. This is the one place where they get their numbers and times."""

    def __init__(self, path: Path, link: bytes, clock_ns: Callable[[], int]) -> None:
        self._file = path.open("xb")
        self._link = link
        self._clock_ns = clock_ns
        self._opened = clock_ns()
        self.count = 0

    def emit(self, event: Event) -> None:
        micros = (self._clock_ns() - self._opened) // 1000
        line = _line(self._link, self.count + 1, micros, encode(event))
        self._file.write(line)
        self._link = link_to(line)
        self.count += 1

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def batches(path: Path) -> Iterator[bytes]:
    """A log's events without their links, many at a time, for a quick search."""
    with path.open("rb") as file:
        while lines := file.readlines(_BATCH_BYTES):
            yield b"".join(line[PREV.stop :] for line in lines)


def rewrite(path: Path, change: Callable[[bytes], bytes], more: Iterable[Event]) -> None:
    """Passes each event through `change`, adds `more`, and links the lines anew. For a log that is not sealed yet."""
    draft, link, count, micros = path.with_suffix(".new"), b"", 0, 0

    def write(event: bytes) -> None:
        nonlocal link, count
        count += 1
        new.write(line := _line(link, count, micros, event))
        link = link_to(line)

    with path.open("rb") as old, draft.open("wb") as new:
        for line in old:
            if line.endswith(b"\n") and (head := _HEAD.match(line)):
                link, micros = link or line[PREV], int(head[1])
                write(change(b"{" + line[head.end() : -1]))
        for event in more if link else ():
            write(encode(event))
    draft.replace(path)


def read_log(file: BinaryIO, link: bytes, name: str) -> Iterator[Event]:
    """Yields each event once its link in the hash chain and its number are checked."""
    for number, line in enumerate(linked_lines(file, link, name), 1):
        try:
            event = decode(line)
        except UNREADABLE as error:
            raise InvalidEvidence(f"{name}:{number} is not an event: {error}") from None
        if event.seq != number:
            raise InvalidEvidence(f"{name}:{number} does not follow from the plan and the events before it")
        yield event


def _line(link: bytes, seq: int, micros: int, event: bytes) -> bytes:
    return b'{"prev":"%b","seq":%d,"time":%d,%b\n' % (link, seq, micros, event[1:])
