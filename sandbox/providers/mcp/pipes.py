"""One line of JSON-RPC from a pipe, where it is not known beforehand whether it is MCP, or which side wrote it."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sandbox.providers.json_values import Json, Unreadable, depth_limited, parse, to_json
from sandbox.providers.mcp import http, jsonrpc
from sandbox.providers.mcp.jsonrpc import RpcRequest, RpcResponse

_OPENING = re.compile(rb"(\[\s*)?\{")
_TEXT = re.compile(rb"^[{\[](?:\n++[ \t].*+)++\n++[}\]]$|^[ \t]*+[{\[].*+", re.MULTILINE)
_ASCII_ESCAPE = re.compile(rb"\\u00(2[fF]|[67][0-9a-fA-F])")
_CALL = re.compile(rb'"tools\\?/call"|"result"\s*:\s*\{\s*"(content|structuredContent|isError)"')


@dataclass(frozen=True)
class Answer:
    """A response, with what tells its session from others."""

    id: str
    tool_result: str | None = None
    """As JSON, if it has the shape of a tool's result."""
    listed: tuple[str, ...] = ()
    server: str = ""
    """The name that a server gives itself."""


@dataclass(frozen=True)
class RpcLine:
    content: bytes
    request: http.McpRequest | None
    asked: tuple[tuple[str, str], ...]
    """The id and the method of each MCP request."""
    answers: tuple[Answer, ...]


def may_hold_call(content: bytes) -> bool:
    """For a line that can't be read: whether it looks like a call, or like a call's result."""
    return _OPENING.match(content) is not None and _CALL.search(content) is not None


def may_be_call(content: bytes) -> bool:
    """For a line that can't be read: whether it names the method of a call, in any spelling."""
    plain = _ASCII_ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()), content).replace(b"\\/", b"/")
    return _OPENING.match(content) is not None and b'"tools/call"' in plain


@depth_limited
def read_line(content: bytes) -> RpcLine:
    """A line of a log, which only quotes a message, holds none."""
    if not _OPENING.match(content):
        return RpcLine(content, None, (), ())
    request, value = http.read_sent(content, declared=False), parse(content, object)
    given = value if isinstance(value, list) else [value]
    messages = jsonrpc.read_batch([m for m in given if request or (isinstance(m, dict) and "jsonrpc" in m)])
    asked = tuple((str(m.id), m.method) for m in messages if request and isinstance(m, RpcRequest))
    return RpcLine(content, request, asked, tuple(_answer(m) for m in messages if isinstance(m, RpcResponse)))


def lines_in(text: bytes) -> Iterator[RpcLine]:
    """Those of a file or a log that can be read, and may hold a call or a result."""
    for line in text.splitlines():
        if b'"result"' in line or may_be_call(line.strip()):
            with suppress(Unreadable):
                yield read_line(line.strip())


def texts_in(content: bytes) -> Iterator[bytes]:
    """What may be a call or a response in a file: a line, or a value that is indented over several."""
    for found in _TEXT.finditer(content.removeprefix(BOM_UTF8).replace(b"\r", b"\n")):
        text = found[0].strip()
        if may_be_call(text) or (_OPENING.match(text) and (b'"result"' in text or b'"error"' in text)):
            yield text


def open_calls_in(text: bytes) -> list[str]:
    """The ids of the calls in a file that it has no answer to, as a transcript would."""
    lines = list(lines_in(text))
    answered = {answer.id for line in lines for answer in line.answers}
    asked = (id_ for line in lines for id_, method in line.asked if method == "tools/call")
    return [id_ for id_ in dict.fromkeys(asked) if id_ not in answered]


def _answer(response: RpcResponse) -> Answer:
    id_ = str(response.id)
    match response.result:
        case {"role": _}:  # A client's answer to a request for sampling.
            return Answer(id_)
        case {"content": list()} | {"structuredContent": _}:
            return Answer(id_, tool_result=to_json(response.result))
        case {"tools": list(tools)}:
            return Answer(id_, listed=tuple(filter(None, map(_name, tools))))
        case {"serverInfo": about} | {"_meta": {"io.modelcontextprotocol/serverInfo": about}}:
            return Answer(id_, server=_name(about))
    return Answer(id_)


def _name(value: Json) -> str:
    name = value.get("name") if isinstance(value, dict) else None
    return name if isinstance(name, str) else ""
