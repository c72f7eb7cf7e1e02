"""Protobuf bodies as text, whether they stand alone or in gRPC's frames.

OpenTelemetry's messages get their fields' names, from `otlp.py`. Any other field stands under its number.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sandbox.messages import as_text
from sandbox.providers import compression
from sandbox.providers.http import Headers, header
from sandbox.providers.json_values import Unreadable
from sandbox.providers.protobuf import otlp
from sandbox.providers.protobuf.text_format import Printer

_PROTOBUF = re.compile(
    r"application/(?:x-|vnd\.google\.|x-google-)?proto(?:buf(?:fer)?)?|application/.*\+proto(?:buf)?"
)
_FRAMED = re.compile(r"application/(?:grpc|grpc-web|connect)(?:\+proto)?")
_COMPRESSED, _TRAILERS = 1, 0x82
"""A frame's flags. gRPC-Web and Connect each have their own for the frame of text that ends a stream."""


@dataclass(frozen=True)
class Decoded:
    text: str
    form: str
    """Such as "OTLP traces", or "protobuf"."""
    problem: str = ""
    """Why the text stops short of the body's end."""


def is_protobuf(headers: Headers) -> bool:
    return bool(_PROTOBUF.fullmatch(_media_type(headers)) or _FRAMED.fullmatch(_media_type(headers)))


def decode(body: bytes, target: str, headers: Headers, status: int | None = None) -> Decoded:
    """`body` is without its Content-Encoding. `status` is that of a response, and None for a request."""
    is_framed = bool(_FRAMED.fullmatch(_media_type(headers)))
    signal, printer, problem = otlp.signal_at(target), Printer(otlp.SCHEMA), ""
    try:
        for number, message in enumerate(_frames(body, headers) if is_framed else [body], 1):
            if number > 1:
                printer.lines.append(f"# message {number}")
            if isinstance(message, str):
                printer.lines += (f"# {line}" for line in message.splitlines())
                continue
            if signal is None and status is None and number == 1:
                signal = _signal_that_fits(message)
            printer.add(message, otlp.message_type(signal, status) if signal else "")
    except Unreadable as error:
        problem = str(error)
    return Decoded("\n".join(printer.lines), f"OTLP {signal}" if signal else "protobuf", problem)


def _media_type(headers: Headers) -> str:
    return header(headers, "content-type").partition(";")[0].strip().lower()


def _frames(body: bytes, headers: Headers) -> Iterator[bytes | str]:
    at, room = 0, compression.MAX_EXPANDED_BYTES
    coding = header(headers, "grpc-encoding") or header(headers, "connect-content-encoding") or "gzip"
    while at < len(body):
        flags, end = body[at], at + 5 + int.from_bytes(body[at + 1 : at + 5])
        if end > len(body):
            raise Unreadable("it stops in the middle of a message")
        message = body[at + 5 : end]
        if flags & _COMPRESSED:
            message = compression.decode(message, coding)
            if (room := room - len(message)) < 0:
                raise compression.TooLarge(
                    f"it expands to more than {compression.MAX_EXPANDED_BYTES >> 20} MB"
                )
        yield as_text(message) if flags & _TRAILERS else message
        at = end


def _signal_that_fits(message: bytes) -> str | None:
    """An exporter can be given any path. Its request is then known by having a signal's records, and no other field."""
    for signal, record in otlp.RECORDS.items():
        printer = Printer(otlp.SCHEMA, strict=True)
        with suppress(Unreadable):
            printer.add(message, otlp.message_type(signal, None))
            if record in printer.types_seen:
                return signal
    return None
