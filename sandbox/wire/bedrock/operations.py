"""Bedrock's endpoints, and which API's bodies travel through each."""

import re
from base64 import b64encode
from dataclasses import replace
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct, field

from sandbox.wire import anthropic, chat, sse
from sandbox.wire.anthropic import replies as anthropic_replies
from sandbox.wire.anthropic import writing as anthropic_writing
from sandbox.wire.bedrock import event_stream, prompts, replies, writing
from sandbox.wire.chat import replies as chat_replies
from sandbox.wire.chat import writing as chat_writing
from sandbox.wire.endpoints import ARN_HEAD
from sandbox.wire.exchange import Prompt, Reply, Turn
from sandbox.wire.http import HttpReply, HttpRequest
from sandbox.wire.json_values import Json, Unreadable, depth_limited, parse, to_json

type _Shape = Literal["anthropic", "chat", "converse"]

_ENDPOINT = re.compile(rf"/model/((?:{ARN_HEAD}/)?[\w.:-]+)/([a-z-]+)$", re.ASCII)
_OPERATIONS = ("converse", "converse-stream", "invoke", "invoke-with-response-stream")
_REPLY_KEYS: dict[_Shape, set[str]] = {
    "anthropic": {"type", "content"},
    "chat": {"choices"},
    "converse": {"output", *replies.EVENTS},
}
_METRICS = "amazon-bedrock-invocationMetrics"


class _Message(Struct):
    content: Json = None


class _Invocation(Struct):
    messages: list[_Message]
    anthropic_version: Json = None


class _Chunk(Struct):
    data: bytes = field(name="bytes")


def _endpoint(path: str) -> tuple[str, str]:
    """The model and the operation."""
    match = _ENDPOINT.search(unquote(path))
    return (match[1], match[2]) if match else ("", "")


def infers(method: str, path: str) -> bool:
    return method == "POST" and _endpoint(path)[1] in _OPERATIONS


def counts_tokens(method: str, path: str) -> bool:
    return method == "POST" and _endpoint(path)[1] == "count-tokens"


def _request_shape(request: HttpRequest) -> _Shape:
    """By the body, since an ARN does not tell whose model it is. Only Nova's blocks have no `type`."""
    if _endpoint(request.path)[1].startswith("converse"):
        return "converse"
    body = parse(request.body, _Invocation)
    if body.anthropic_version:
        return "anthropic"
    blocks = (
        block for message in body.messages if isinstance(message.content, list) for block in message.content
    )
    return "converse" if any(isinstance(block, dict) and "type" not in block for block in blocks) else "chat"


def read_prompt(request: HttpRequest) -> Prompt:
    model, operation = _endpoint(request.path)
    read = {"anthropic": anthropic.read_prompt, "chat": chat.read_prompt, "converse": prompts.read_prompt}
    return replace(read[_request_shape(request)](request), model=model, stream=operation.endswith("stream"))


def _reply_shape(body: bytes) -> _Shape:
    keys = parse(body, dict[str, Json]).keys()
    shapes = [shape for shape, marks in _REPLY_KEYS.items() if marks & keys]
    if len(shapes) != 1:
        raise Unreadable("the reply is not in the shape of Anthropic's, Nova's or OpenAI's API")
    return shapes[0]


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if not event_stream.is_stream(reply.body):
        read = {"anthropic": anthropic.read_reply, "chat": chat.read_reply, "converse": replies.read_reply}
        return read[_reply_shape(reply.body)](prompt, reply)
    events, failed = [], False
    for headers, payload in event_stream.read_frames(reply.body):
        if headers.get(":message-type") in ("exception", "error"):
            failed = True
        else:
            events.append((headers.get(":event-type", "untyped event"), payload))
    if events and all(name == "chunk" for name, _ in events):
        found = _read_chunks(prompt, [parse(payload, _Chunk).data for _, payload in events])
    else:
        found = replies.read_events(prompt, ((name, parse(payload, object)) for name, payload in events))
    return (
        replace(found, complete=True, calls=found.calls + found.unfinished, unfinished=())
        if failed
        else found
    )


def _read_chunks(prompt: Prompt, chunks: list[bytes]) -> Reply:
    shape = _reply_shape(chunks[0])
    if shape == "anthropic":
        return anthropic_replies.read_events(chunks)
    if shape == "chat":
        return chat_replies.read_events(prompt, chunks)
    events = (
        event for chunk in chunks if chunk != sse.DONE for event in parse(chunk, dict[str, Json]).items()
    )
    return replies.read_events(prompt, (event for event in events if event[0] != _METRICS))


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    writer = {"anthropic": anthropic_writing, "chat": chat_writing, "converse": writing}[
        _request_shape(request)
    ]
    if not prompt.stream:
        return HttpReply.json(writer.whole(prompt, turn))
    events = writer.events(prompt, turn)
    if _endpoint(request.path)[1] != "converse-stream":
        events = ({"chunk": {"bytes": b64encode(to_json(event).encode()).decode()}} for event in events)
    headers = {":message-type": "event", ":content-type": "application/json"}
    frames = (
        event_stream.write_frame(headers | {":event-type": name}, to_json(body).encode())
        for event in events
        for name, body in event.items()
    )
    return HttpReply(200, (("content-type", event_stream.CONTENT_TYPE),), b"".join(frames))
