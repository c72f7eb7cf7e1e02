"""Anthropic messages: a list of them, or an object with `messages`."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from sandbox.importers.documents import value_of
from sandbox.importers.recorded import Recorded
from sandbox.importers.text_commands import NO_PATTERN, TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers import anthropic
from sandbox.providers.base import Prompt, Reply, ToolResult
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Json, Unreadable, as_record, convert, text_of

REMEDY = "Each conversation must be a list of Anthropic messages, or an object with `messages`"

_INPUT_BLOCKS = {
    "text",
    "image",
    "document",
    "search_result",
    "container_upload",
    "tool_reference",
    "tool_addition",
    "tool_removal",
}


class _Block(Struct):
    type: str
    text: str | None = None
    tool_use_id: str | None = None
    content: Json = None
    is_error: bool | None = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: Json = None
    usage: Json = None


@dataclass(frozen=True)
class AnthropicUserTurn:
    text: str
    results: list[ToolResult]
    unknown: list[str]


def read(document: bytes, commands: TextCommands = NO_PATTERN) -> Recorded:
    transcript = Transcript(document, commands)
    messages = value_of(document)
    if isinstance(messages, dict):
        transcript.check_other_keys(messages, ("messages", "tools", "tool_choice"))
        transcript.has_tools = bool(messages.get("tools"))
        transcript.add_system(text_of(messages.get("system")))
        messages = messages.get("messages")
    if not isinstance(messages, list) or not messages:
        raise Unreadable("there are no messages here")
    transcript.read(messages, _read_message)
    return transcript.recorded()


def reply_in(content: Json, usage: Json = None) -> Reply:
    """What the content of an assistant's message says, and asks for."""
    message = {"content": _blocks(content), "usage": usage}
    return anthropic.read_reply(Prompt("", ""), HttpReply.json(message))


def user_turn_in(content: Json) -> AnthropicUserTurn:
    blocks = as_record(_blocks(content), list[_Block])
    results = [block for block in blocks if _is_result(block)]
    return AnthropicUserTurn(
        "\n".join(block.text for block in blocks if block.text),
        [
            ToolResult(block.tool_use_id or "", text_of(block.content), bool(block.is_error))
            for block in results
        ],
        [block.type for block in blocks if block.type not in _INPUT_BLOCKS and not _is_result(block)],
    )


def _is_result(block: _Block) -> bool:
    return block.type.endswith("_tool_result") or (block.type == "tool_result" and bool(block.tool_use_id))


def _blocks(content: Json) -> list[Json]:
    blocks = [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise Unreadable(
            "its content is neither text nor a list of objects. Save the SDK's blocks with model_dump()"
        )
    return blocks


def _read_message(transcript: Transcript, fields: Json) -> None:
    message = convert(fields, _Message)
    turn = user_turn_in(message.content)
    if message.role == "assistant":
        reply = reply_in(message.content, message.usage)
        transcript.add_assistant(reply.text, reply.calls)
        transcript.add_unknown_parts(reply.unknown)
        for result in turn.results:
            transcript.add_result_once(result.id, result.text, failed=result.failed)
    else:
        for result in turn.results:
            transcript.add_result(result.id, result.text, failed=result.failed)
        if message.role == "system":
            transcript.add_system(turn.text)
        elif turn.text or not turn.results:
            transcript.add_user(turn.text)
        transcript.add_unknown_parts(turn.unknown)
    transcript.check_other_keys(fields, ("content", "usage"))
