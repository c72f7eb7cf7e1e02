"""A trial's log and blobs, read while they are written. Their hash chain is left to the seal."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from itertools import count
from typing import Any, BinaryIO

from msgspec.structs import replace

from sandbox.config.plan import Destinations
from sandbox.evidence import event_log
from sandbox.evidence import events as e
from sandbox.evidence.patches import PatchReader, is_patch
from sandbox.evidence.reader import Trial
from sandbox.verifier import layout
from sandbox.verifier.layout import MAX_BLOB_BYTES


@dataclass(frozen=True, eq=False)
class _SoFar(Trial):
    log: Sequence[e.Event] = ()

    def events(self) -> Iterator[e.Event]:
        return iter(self.log)

    def content(self, blob: e.Blob | None, offset: int = 0, size: int = MAX_BLOB_BYTES) -> bytes:
        if blob is None or not blob.size:
            return b""
        if is_patch(blob.name):
            return self.bodies.content(blob.name)[offset : offset + size]
        # The file of a stream that is still open holds more by now.
        return _blob(self, blob.name)[: blob.size][offset : offset + size]


def _blob(trial: Trial, name: str) -> bytes:
    return (trial.folder.on_disk / layout.blobs(trial.number) / name).read_bytes()


class GrowingLog:
    def __init__(self, planned: Trial) -> None:
        self.events: list[e.Event] = []
        self._planned = planned
        self._is_model = Destinations(planned.case).model
        self._bodies = PatchReader(lambda name: _blob(planned, name))
        self._stack = ExitStack()
        self._file: BinaryIO | None = None
        self._unended = b""
        self._to_models: set[int] = set()
        self._connections: dict[int, int] = {}
        """That of each exchange with a model."""
        self._asked: set[int] = set()
        self._replying: dict[int, int] = {}
        """The event at which each reply began that a model is still writing."""
        self._open: dict[int, e.Stream] = {}

    def read(self) -> bool:
        """Takes in the lines that are new, and returns whether there were any."""
        if self._file is None:
            path = self._planned.folder.on_disk / layout.events(self._planned.number)
            if not path.exists():
                return False
            self._file = self._stack.enter_context(path.open("rb"))
        *lines, self._unended = (self._unended + self._file.read()).split(b"\n")
        for event in map(event_log.decode, lines):
            self.events.append(event)
            if not isinstance(event, e.FileEvent):
                self._follow(event)
        return bool(lines)

    def close(self) -> None:
        self._stack.close()

    @property
    def unread_reply(self) -> int | None:
        """The event at which a model began a reply that is not stored yet. An agent may act on its calls already."""
        return min(self._replying.values(), default=None)

    def as_it_stands(self, *, has_ended: bool) -> Trial:
        """Until the trial has ended, what is under way is closed for now, so that the judge reads what it holds."""
        closing = [] if has_ended else [*self._open.values(), *map(_given_up, self._asked)]
        numbered = (replace(event, seq=seq) for event, seq in zip(closing, count(len(self.events) + 1)))
        planned: dict[str, Any] = {each.name: getattr(self._planned, each.name) for each in fields(Trial)}
        planned["bodies"] = self._bodies
        return _SoFar(**planned, log=[*self.events, *numbered])

    def _follow(self, event: e.Event) -> None:
        match event:
            case e.Connect() if self._is_model(event.host, event.port):
                self._to_models.add(event.connection)
            case e.Request() if event.connection in self._to_models:
                self._connections[event.exchange] = event.connection
                self._asked.add(event.exchange)
            case e.Response() if event.exchange in self._asked:
                self._replying[event.exchange] = event.seq
            case e.ResponseEnd():
                self._asked.discard(event.exchange)
                self._replying.pop(event.exchange, None)
            case e.Segment():
                sent = e.Blob(event.blob, event.end)
                self._open[event.connection] = e.Stream(event.connection, "tcp", sent)
            case e.Message() if event.exchange in self._connections:
                self._extend_socket(self._connections[event.exchange], event)
            case e.Stream():
                self._open.pop(event.connection, None)

    def _extend_socket(self, connection: int, message: e.Message) -> None:
        stream = self._open.setdefault(connection, e.Stream(connection, "websocket", None))
        side = "sent" if message.sent else "received"
        known: e.Blob | None = getattr(stream, side)
        if message.size and (name := known.name if known else message.blob):
            self._open[connection] = replace(stream, **{side: e.Blob(name, message.offset + message.size)})


def _given_up(exchange: int) -> e.ResponseEnd:
    return e.ResponseEnd(exchange, None, cut_by="agent")
