"""The fields of HAR 1.2 that are read, and `_webSocketMessages`, which Chrome and mitmproxy add."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

type _Milliseconds = Annotated[float, Meta(le=1e12)] | None


class _Json(Struct, rename="camel"):
    pass


class Pair(_Json):
    name: str
    value: str = ""


class Body(_Json):
    mime_type: str | None = None
    text: str | None = None
    encoding: Literal["base64", ""] | None = None
    params: list[Pair] | None = None


class Request(_Json):
    method: Annotated[str, Meta(pattern=r"^[A-Za-z-]+\Z")]
    url: str
    http_version: str | None = None
    headers: list[Pair] = []
    cookies: list[Pair] = []
    post_data: Body | None = None
    body_size: int | None = None


class Response(_Json):
    status: Annotated[int, Meta(ge=-1, le=999)] = 0
    """0 or -1 where none came."""
    headers: list[Pair] = []
    cookies: list[Pair] = []
    content: Body | None = None


class Timings(_Json):
    send: _Milliseconds = None
    wait: _Milliseconds = None
    receive: _Milliseconds = None


class SocketMessage(_Json):
    type: Literal["send", "receive"]
    data: str
    opcode: Literal[1, 2, 8, 9, 10] = 1
    time: Annotated[float, Meta(le=1e15)] = 0


class Entry(_Json):
    request: Request
    started_date_time: str
    response: Response | None = None
    timings: Timings | None = None
    messages: list[SocketMessage] | None = field(name="_webSocketMessages", default=None)


class Log(_Json):
    entries: list[Raw]


class Archive(_Json):
    log: Log
