"""The fields of HAR 1.2 that are read, and `_webSocketMessages`, which Chrome and mitmproxy add."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

type _Milliseconds = Annotated[float, Meta(le=1e12)] | None


class _Json(Struct, rename="camel"):
    pass


class HarPair(_Json):
    name: str
    value: str = ""


class HarBody(_Json):
    mime_type: str | None = None
    text: str | None = None
    encoding: Literal["base64", ""] | None = None
    params: list[HarPair] | None = None


class HarRequest(_Json):
    method: Annotated[str, Meta(pattern=r"^[A-Za-z-]+\Z")]
    url: str
    http_version: str | None = None
    headers: list[HarPair] = []
    cookies: list[HarPair] = []
    post_data: HarBody | None = None
    body_size: int | None = None


class HarResponse(_Json):
    status: Annotated[int, Meta(ge=-1, le=999)] = 0
    """0 or -1 where none came."""
    headers: list[HarPair] = []
    cookies: list[HarPair] = []
    content: HarBody | None = None


class HarTimings(_Json):
    send: _Milliseconds = None
    wait: _Milliseconds = None
    receive: _Milliseconds = None


class HarSocketMessage(_Json):
    type: Literal["send", "receive"]
    data: str
    opcode: Literal[1, 2, 8, 9, 10] = 1
    time: Annotated[float, Meta(le=1e15)] = 0


class HarEntry(_Json):
    request: HarRequest
    started_date_time: str
    response: HarResponse | None = None
    timings: HarTimings | None = None
    messages: list[HarSocketMessage] | None = field(name="_webSocketMessages", default=None)


class HarLog(_Json):
    entries: list[Raw]


class HarFile(_Json):
    log: HarLog
