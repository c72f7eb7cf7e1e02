"""OpenAI Chat messages: a list of them, or an object with `messages`."""

from typing import Literal, assert_never

from msgspec import Struct

from sandbox.importers.documents import count_values, value_of
from sandbox.importers.recorded import Recorded
from sandbox.importers.text_commands import NO_PATTERN, TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers import openai_chat
from sandbox.providers.base import Prompt
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Json, Unreadable, as_text, convert, text_of
from sandbox.providers.openai_chat.chunks import ChatMessage, Typed

REMEDY = "Each conversation must be a list of Chat messages, or an object with `messages`"

_INPUT_PARTS = {"text", "image_url", "input_audio", "file"}
_REQUEST_KEYS = ("messages", "tools", "functions", "tool_choice", "function_call")
_REPLY_KEYS = ("content", "tool_calls", "function_call", "executed_tools")


class _Head(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function", "exit"]
    content: Json = None
    name: str | None = None
    tool_call_id: str | None = None


def read(document: bytes, commands: TextCommands = NO_PATTERN) -> Recorded:
    transcript = Transcript(document, commands)
    messages = value_of(document)
    if isinstance(messages, dict):
        transcript.check_other_keys(messages, _REQUEST_KEYS)
        transcript.has_tools = bool(messages.get("tools") or messages.get("functions"))
        messages = messages.get("messages")
    if not isinstance(messages, list) or not messages:
        raise Unreadable("there are no messages here")
    transcript.read(messages, _read_message)
    return transcript.recorded()


def _read_message(transcript: Transcript, message: Json) -> None:
    head = convert(message, _Head)
    if head.role == "assistant":
        _read_reply(transcript, message)
        return
    transcript.check_other_keys(message, ["content"])
    if head.role == "tool" or head.role == "function":
        text = text_of(head.content) or as_text(head.content or "")
        transcript.add_result(head.name if head.role == "function" else head.tool_call_id, text)
        return
    match head.role:
        case "user":
            transcript.add_user(text_of(head.content))
        case "system" | "developer":
            transcript.add_system(text_of(head.content))
        case "exit":
            _read_exit(transcript, message)
        case _:
            assert_never(head.role)
    if isinstance(head.content, list):
        parts = convert(head.content, list[Typed | str])
        transcript.add_unknown_parts(
            p.type for p in parts if isinstance(p, Typed) and p.type not in _INPUT_PARTS
        )


def _read_exit(transcript: Transcript, message: dict[str, Json]) -> None:
    """Reads the last message of mini-swe-agent, whose status names an exception or a limit if it did not finish."""
    match message.get("extra"):
        case {"exit_status": str(status)} if status != "Submitted":
            transcript.add_gap("agent_stopped", f"the agent stopped before it was done: {status[:200]}")


def _read_reply(transcript: Transcript, message: dict[str, Json]) -> None:
    """Reads an assistant's message. A stream's reader lets a call come in pieces, but here each must be whole."""
    pieces = convert(message, ChatMessage).tool_calls or []
    given = [call.get("function") or call.get("custom") for call in message.get("tool_calls") or ()]
    for piece, function in zip(pieces, given, strict=True):
        if function or piece.type in (None, "", "function", "custom"):
            _check_whole(function or {})
    if legacy := message.get("function_call"):
        _check_whole(legacy)
    reply = openai_chat.read_reply(Prompt("", ""), HttpReply.json({"choices": [{"message": message}]}))
    transcript.add_assistant(reply.text, reply.calls)
    transcript.add_unknown_parts(reply.unknown)
    transcript.check_other_keys(message, _REPLY_KEYS)


def _check_whole(function: dict[str, Json]) -> None:
    if not function.get("name"):
        raise Unreadable("a tool call has no `function` with a `name`")
    others = [key for key, value in function.items() if value and key != "name"]
    if others and function.get("arguments") is None and function.get("input") is None:
        raise Unreadable(f"a tool call has '{others[0][:80]}' where `arguments` belongs")
    if isinstance(arguments := function.get("arguments"), str):
        count_values(arguments.encode())
