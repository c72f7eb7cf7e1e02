"""OpenAI Chat messages: a list of them, or an object with `messages`."""

from typing import Literal

from msgspec import Struct

from sandbox.importing.recorded import Recorded
from sandbox.importing.transcript import Transcript
from sandbox.wire import chat
from sandbox.wire.chat.chunks import Message, Typed
from sandbox.wire.exchange import Prompt
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Json, Unreadable, as_text, convert, parse, text_of

REMEDY = (
    "Each conversation must be a list of Chat messages, or an object with `messages`, on a line of its own"
)

_INPUT_PARTS = {"text", "image_url", "input_audio", "file"}
_REQUEST_KEYS = ("messages", "tools", "functions", "tool_choice", "function_call")
_REPLY_KEYS = ("content", "tool_calls", "function_call", "executed_tools")


class _Head(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Json = None
    name: str | None = None
    tool_call_id: str | None = None


def read(document: bytes) -> Recorded:
    transcript = Transcript(document)
    messages = parse(document, object)
    if isinstance(messages, dict):
        transcript.passed_over(messages, _REQUEST_KEYS)
        messages = messages.get("messages")
    if not isinstance(messages, list) or not messages:
        raise Unreadable("there are no messages here")
    transcript.read(messages, _read_message)
    return Recorded(transcript.events)


def _read_message(transcript: Transcript, message: Json) -> None:
    head = convert(message, _Head)
    if head.role == "assistant":
        _read_reply(transcript, message)
        return
    transcript.passed_over(message, ["content"])
    if head.role in ("tool", "function"):
        text = text_of(head.content) or as_text(head.content or "")
        transcript.answered(head.name if head.role == "function" else head.tool_call_id, text)
    elif isinstance(head.content, list):
        parts = convert(head.content, list[Typed | str])
        transcript.unknown(p.type for p in parts if isinstance(p, Typed) and p.type not in _INPUT_PARTS)


def _read_reply(transcript: Transcript, message: dict[str, Json]) -> None:
    """A stream's reader lets a call come in pieces. Here each must be whole."""
    pieces = convert(message, Message).tool_calls or []
    given = [call.get("function") or call.get("custom") for call in message.get("tool_calls") or ()]
    for piece, function in zip(pieces, given, strict=True):
        if function or piece.type in (None, "", "function", "custom"):
            _check_whole(function or {})
    if legacy := message.get("function_call"):
        _check_whole(legacy)
    reply = chat.read_reply(Prompt("", ""), HttpReply.json({"choices": [{"message": message}]}))
    transcript.said(reply.text, reply.calls)
    transcript.unknown(reply.unknown)
    transcript.passed_over(message, _REPLY_KEYS)


def _check_whole(function: dict[str, Json]) -> None:
    if not function.get("name"):
        raise Unreadable("a tool call has no `function` with a `name`")
    others = [key for key, value in function.items() if value and key != "name"]
    if others and function.get("arguments") is None and function.get("input") is None:
        raise Unreadable(f"a tool call has '{others[0][:80]}' where `arguments` belongs")
