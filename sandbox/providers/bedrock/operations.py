"""Bedrock's endpoints, and which API's bodies travel through each: Converse's, Anthropic's or OpenAI's."""

import re
from dataclasses import replace
from itertools import chain
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct, field

from sandbox.providers import anthropic, embeddings, openai_chat, sse
from sandbox.providers.base import Prompt, Reply, Turn
from sandbox.providers.bedrock import converse
from sandbox.providers.bedrock.event_stream import (
    CONTENT_TYPE,
    as_chunk,
    is_stream,
    read_frames,
    write_event,
)
from sandbox.providers.endpoints import ARN_HEAD
from sandbox.providers.failures import error_name, is_cut_before_content
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    depth_limited,
    members_in_use,
    parse,
    parse_record,
)
from sandbox.providers.openai_chat import replies as chat_replies
from sandbox.providers.openai_chat import scripted as chat_scripted

_ENDPOINT = re.compile(rf"/model/((?:{ARN_HEAD}/)?[\w.:-]+)/([a-z-]+)$", re.ASCII)
_OPERATIONS = ("converse", "converse-stream", "invoke", "invoke-with-response-stream")

type _Shape = Literal["anthropic", "chat", "converse"]
_REPLY_KEYS: dict[_Shape, set[str]] = {
    "anthropic": {"type", "content"},
    "chat": {"choices"},
    "converse": {"output", *converse.EVENTS},
}
_EMBEDDING_INPUTS = {"inputText", "inputImage", "input_type", "singleEmbeddingParams"}
_EMBEDDING_OUTPUTS = {"embedding", "embeddings", "embeddingsByType"}
_METRICS = "amazon-bedrock-invocationMetrics"


class _Message(Struct):
    content: Json = None


class _Invocation(Struct):
    messages: list[_Message]
    anthropic_version: Json = None


class _Chunk(Struct):
    data: bytes = field(name="bytes")


def infers(method: str, path: str) -> bool:
    return method == "POST" and _endpoint(path)[1] in _OPERATIONS


def token_count(method: str, path: str) -> Json | None:
    return {"inputTokens": 1} if method == "POST" and _endpoint(path)[1] == "count-tokens" else None


def read_prompt(request: HttpRequest) -> Prompt:
    model, operation = _endpoint(request.path)
    if _embeds(request):
        return Prompt("", "", generates=False)
    read = {
        "anthropic": anthropic.read_prompt,
        "chat": openai_chat.read_prompt,
        "converse": converse.read_prompt,
    }
    return replace(read[_request_shape(request)](request), model=model, stream=operation.endswith("stream"))


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if is_stream(reply.body):
        return _read_stream(prompt, reply.body)
    if is_cut_before_content(reply.body):
        return Reply(complete=False)
    if failure := _bare_error(reply.body):
        return Reply(model=prompt.model, failure=failure)
    if not prompt.generates and _EMBEDDING_OUTPUTS & parse(reply.body, dict[str, Json]).keys():
        return Reply()
    read = {
        "anthropic": anthropic.read_reply,
        "chat": openai_chat.read_reply,
        "converse": converse.read_reply,
    }
    return read[_reply_shape(reply.body)](prompt, reply)


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    if not prompt.generates:
        return HttpReply.json(embeddings.bedrock_reply(request.path, parse(request.body, dict[str, Json])))
    writer = {"anthropic": anthropic, "chat": chat_scripted, "converse": converse}[_request_shape(request)]
    if not prompt.stream:
        return HttpReply.json(writer.whole(prompt, turn))
    events = writer.events(prompt, turn)
    if _endpoint(request.path)[1] != "converse-stream":
        events = map(as_chunk, events)
    frames = (write_event(name, body) for event in events for name, body in event.items())
    return HttpReply(200, (("content-type", CONTENT_TYPE),), b"".join(frames))


def _endpoint(path: str) -> tuple[str, str]:
    """The model and the operation."""
    match = _ENDPOINT.search(unquote(path))
    return (match[1], match[2]) if match else ("", "")


def _request_shape(request: HttpRequest) -> _Shape:
    """Which API's body the request has. An ARN does not tell whose model it is. Only Nova's blocks have no `type`."""
    if _endpoint(request.path)[1].startswith("converse"):
        return "converse"
    body = parse_record(request.body, _Invocation)
    if body.anthropic_version:
        return "anthropic"
    blocks = (
        block for message in body.messages if isinstance(message.content, list) for block in message.content
    )
    return (
        "converse" if any(isinstance(block, dict) and not block.get("type") for block in blocks) else "chat"
    )


def _embeds(request: HttpRequest) -> bool:
    if _endpoint(request.path)[1] != "invoke":
        return False
    keys = members_in_use(parse(request.body, dict[str, Json])).keys()
    return bool(keys & _EMBEDDING_INPUTS) and not keys & {"messages", "textGenerationConfig"}


def _reply_shape(body: bytes) -> _Shape:
    fields = parse(body, dict[str, Json])
    keys = members_in_use(fields).keys() or fields.keys()
    shapes = [shape for shape, marks in _REPLY_KEYS.items() if marks & keys]
    if len(shapes) != 1:
        raise Unreadable("the reply is not in the shape of Anthropic's, Nova's or OpenAI's API")
    return shapes[0]


def _bare_error(body: bytes) -> str | None:
    """The error in a model's body or chunk that holds nothing else."""
    fields = {} if body == sse.DONE else members_in_use(parse(body, dict[str, Json]))
    if any(marks & fields.keys() for marks in _REPLY_KEYS.values()):
        return None
    return error_name(fields.get("error")) or next(filter(_is_exception, fields), None)


def _is_exception(name: str) -> bool:
    return name.endswith("Exception")


def _read_stream(prompt: Prompt, body: bytes) -> Reply:
    events: list[tuple[str, bytes]] = []
    failures: list[str] = []
    for headers, payload in read_frames(body):
        name = headers.get(":event-type", "untyped event")
        if (kind := headers.get(":message-type", "")) in ("exception", "error"):
            failures.append(headers.get(":exception-type") or headers.get(":error-code") or kind)
        elif _is_exception(name):
            failures.append(name)
        elif name != "chunk":
            events.append((name, payload))
        elif failure := _bare_error(data := parse_record(payload, _Chunk).data):
            failures.append(failure)
        else:
            events.append((name, data))
    if events and all(name == "chunk" for name, _ in events):
        found = _read_chunks(prompt, [data for _, data in events])
    else:
        found = converse.read_events(prompt, ((name, parse(payload, object)) for name, payload in events))
    if not failures:
        return found
    calls = found.calls + found.unfinished
    return replace(found, complete=True, calls=calls, unfinished=(), failure=error_name(failures))


def _read_chunks(prompt: Prompt, chunks: list[bytes]) -> Reply:
    shape = _reply_shape(chunks[0])
    if shape == "anthropic":
        return anthropic.read_events(chunks)
    if shape == "chat":
        return chat_replies.read_events(prompt, chunks)
    unions = (parse(chunk, dict[str, Json]) for chunk in chunks if chunk != sse.DONE)
    events = (members_in_use(union | {_METRICS: None}).items() for union in unions)
    return converse.read_events(prompt, chain.from_iterable(events))
