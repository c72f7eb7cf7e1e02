"""Whole HTTP messages, as the boundary and a stand-in pass them to each other."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import msgspec

type Headers = tuple[tuple[str, str], ...]


def header(headers: Headers, name: str) -> str:
    """Every value under a lower-case name, joined as HTTP allows."""
    return ", ".join(value for key, value in headers if key.lower() == name)


@dataclass(frozen=True)
class HttpRequest:
    method: str
    target: str
    headers: Headers = ()
    body: bytes = b""
    """With any Content-Encoding removed."""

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
        return cls.json({"type": "error", "error": {"type": "mythos_sandbox", "message": message}}, status)


class Responder(Protocol):
    """Answers for one host, in place of a server."""

    def respond(self, request: HttpRequest) -> HttpReply: ...


@runtime_checkable
class SocketResponder(Responder, Protocol):
    """Also answers on a WebSocket."""

    def accepts_socket(self, request: HttpRequest) -> bool: ...

    def answer_message(self, message: bytes) -> list[bytes]: ...
