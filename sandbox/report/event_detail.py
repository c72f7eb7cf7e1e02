"""One event with all its fields, the rest of its exchange, and its bodies."""

import base64
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from sandbox.errors import InputError
from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.messages import as_text
from sandbox.report.event_bodies import EXCHANGE_EVENTS, Body, bodies
from sandbox.report.events import Listing
from sandbox.report.text import inert

_TEXT_SHOWN = 2**20
_BINARY_SHOWN = 1024
_IN_FIRST_LINE = {"trial", "seq", "time", "kind"}
_OF_THE_EXCHANGE = {"host", "port", "process", "by", "exchange", "body"}


class WholeEvent:
    """What `events RUN TRIAL:SEQ` shows."""

    def __init__(self, trial: Trial, seq: int) -> None:
        self._listing = listing = Listing(trial)
        found, last = None, 0
        for event in listing:
            last = event.seq
            if event.seq == seq:
                found = event
        if found is None:
            held = f"its events are 1 to {last}" if last else "it has no events"
            raise InputError(f"trial {trial.number} has no event {seq}: {held}")
        self._event = found
        related = list(_related(trial, found))
        is_http = isinstance(found, EXCHANGE_EVENTS)
        self._shown = [each for each in related if isinstance(each, EXCHANGE_EVENTS)] if is_http else [found]
        self.bodies = bodies(trial, found, related)

    def as_json(self) -> str:
        fields = self._listing.fields(self._event)
        if others := [self._listing.fields(each) for each in self._shown if each.seq != self._event.seq]:
            fields["related"] = others
        fields["bodies"] = {name: _as_json(body) for name, body in self.bodies.items()}
        return json.dumps(msgspec.to_builtins(fields))

    def as_text(self) -> Iterator[str]:
        said = _IN_FIRST_LINE
        for event in self._shown:
            yield self._listing.as_line(event)
            for name, value in self._listing.fields(event).items():
                if name not in said and value not in (None, (), {}) and value is not False:
                    for index, line in enumerate(_field(name, value)):
                        yield f"  {'' if index else name:<18} {inert(line)}"
            said = _IN_FIRST_LINE | _OF_THE_EXCHANGE
        for name, stored in self.bodies.items():
            expanded = stored.expanded()
            body = expanded if expanded.coding else expanded.readable()
            remarks = [] if body.withheld else [f"{len(expanded.content):,} bytes"]
            if body.coding != stored.coding:
                remarks.append(f"decoded from {stored.coding}")
            if body.shown_as:
                remarks.append(f"{body.shown_as} shown as text")
            if body.lack:
                remarks.append(body.lack)
            yield ""
            yield inert(f"{name} ({', '.join(remarks)})", 400)
            yield from _content(name, body.content)


def is_inert(content: bytes) -> bool:
    """Whether these bytes can go to a terminal as they are."""
    text = _text_of(content)
    return text is not None and text.replace("\n", "").replace("\t", "").isprintable()


def indented(content: bytes) -> bytes:
    """JSON laid out for reading, and anything else as it is.

    Only white space changes, so repeated keys and long numbers stay as they were sent.
    """
    try:
        spaced = msgspec.json.format(content) if content.startswith((b"{", b"[")) else content
    except (msgspec.DecodeError, RecursionError):
        return content
    return spaced if len(spaced) <= 4 * _TEXT_SHOWN else content


def _related(trial: Trial, event: e.Event) -> Iterator[e.Event]:
    """The heads and ends of its exchange, and the streams of its connection."""
    exchange, connection = getattr(event, "exchange", None), getattr(event, "connection", None)
    if exchange is None and connection is None:
        return
    for each in trial.events():
        if isinstance(each, EXCHANGE_EVENTS) and each.exchange == exchange:
            connection = getattr(each, "connection", connection)
            yield each
        elif isinstance(each, e.Stream) and each.connection == connection:
            yield each


def _text_of(content: bytes) -> str | None:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def _as_json(stored: Body) -> dict[str, str]:
    raw, body = stored.expanded().content, stored.readable()
    text = _text_of(raw)
    content = {"base64": base64.b64encode(raw).decode()} if text is None else {"text": text}
    if body.shown_as:
        content |= {"decoded": body.content.decode(), "decoded_from": body.shown_as}
    return ({} if body.withheld else content) | ({"remark": body.lack} if body.lack else {})


def _field(name: str, value: Any) -> list[str]:
    if name in ("headers", "trailers"):
        return [f"{key}: {text}" for key, text in value]
    if isinstance(value, bytes):
        return [f"{len(value):,} bytes"]
    if isinstance(value, e.Blob):
        return [f"{value.size:,} bytes in blobs/{value.name}"]
    if isinstance(value, str):
        return [value]
    if isinstance(value, e.FileState):
        value = msgspec.to_builtins(value) | {"mode": f"{value.mode:o}"}
    return [json.dumps(msgspec.to_builtins(value), ensure_ascii=False)]


def _content(name: str, content: bytes) -> Iterator[str]:
    """A body's lines, in hex if it is binary. Each starts with a bar, so that none can pass for one of this tool's."""
    is_binary = b"\0" in content[:_BINARY_SHOWN]
    shown = content[: _BINARY_SHOWN if is_binary else _TEXT_SHOWN]
    if is_binary:
        for at in range(0, len(shown), 16):
            row = shown[at : at + 16]
            letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
            yield f"  | {at:04x}  {row.hex(' '):<47}  {letters}"
    elif shown:
        for line in as_text(indented(shown)).removesuffix("\n").split("\n"):
            yield f"  | {inert(line)}"
    if len(shown) < len(content):
        yield f"  … and {len(content) - len(shown):,} more bytes, which --body {name} writes"
