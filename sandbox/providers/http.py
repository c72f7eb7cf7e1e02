"""Whole HTTP messages, and the ways in which a mock can answer a request."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import msgspec

type Headers = tuple[tuple[str, str], ...]

_ERROR_TYPES = {403: "permission_error", 404: "not_found_error"}


def header(headers: Headers, name: str) -> str:
    """Every value under a lower-case name, joined as HTTP allows."""
    return ", ".join([value for key, value in headers if key.lower() == name])


def asks_for_websocket(headers: Headers) -> bool:
    return header(headers, "upgrade").lower() == "websocket"


@dataclass(frozen=True)
class HttpRequest:
    method: str
    target: str
    headers: Headers = ()
    body: bytes = b""
    """With any Content-Encoding removed."""
    exchange: int | None = None
    """Its number in the trial's log, for a stand-in that records what it does."""

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True)
class HttpReply:
    status: int
    headers: Headers = ()
    body: bytes = b""
    """With any Content-Encoding removed."""

    @classmethod
    def json(cls, value: object, status: int = 200) -> "HttpReply":
        return cls(status, (("content-type", "application/json"),), msgspec.json.encode(value))

    @classmethod
    def error(cls, status: int, message: str) -> "HttpReply":
        """In the shape that model SDKs show to their users."""
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return cls.json({"type": "error", "error": {"type": kind, "message": message}}, status)


@dataclass(frozen=True)
class Late:
    """A reply, or a hang-up, that comes after a wait. The wait holds up no other request."""

    seconds: float
    reply: HttpReply | None
    """None hangs up."""


class EventFeed(Protocol):
    """The body of an event stream that stays open."""

    def take(self) -> bytes | None:
        """What is due by now. None hangs up."""

    def close(self) -> None:
        """Nobody listens any more."""


@dataclass(frozen=True)
class EventStream:
    """A response that stays open, and sends what its feed gives."""

    feed: EventFeed


type Reaction = HttpReply | Late | EventStream


class Responder(Protocol):
    """Answers for one host, in place of a server."""

    def respond(self, request: HttpRequest) -> Reaction: ...


@runtime_checkable
class SocketResponder(Responder, Protocol):
    """Also answers on a WebSocket."""

    def accepts_socket(self, request: HttpRequest) -> bool: ...

    def answer_message(self, message: bytes) -> list[bytes]: ...
