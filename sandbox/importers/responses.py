"""OpenAI Responses items: a list of them, or an object such as a request or a response that holds them."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from sandbox.importers.documents import count_values, value_of
from sandbox.importers.recorded import Recorded
from sandbox.importers.text_commands import NO_PATTERN, TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, Unreadable, as_record, convert, text_of
from sandbox.providers.openai_responses.items import Head, Item, calls_in, tools_in, unknown_in
from sandbox.providers.openai_responses.requests import result_in

REMEDY = "Each conversation must be a list of Responses items, or an object with `input` or `output`"

_LISTS = ("input", "messages", "items", "output")
_INERT_ITEMS = ("compaction_trigger", "context_compaction", "ghost_snapshot")
_PARTS = {
    "text",
    "input_text",
    "output_text",
    "refusal",
    "input_image",
    "input_file",
    "input_audio",
    "input_video_reference",
}


class _Part(Struct):
    type: str


class _Message(Struct):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[_Part] | None = None


def read(document: bytes, commands: TextCommands = NO_PATTERN) -> Recorded:
    transcript = Transcript(document, commands)
    items = value_of(document)
    if isinstance(items, dict):
        items = _read_envelope(transcript, items)
    if not isinstance(items, list) or not items:
        raise Unreadable("there are no items here")
    transcript.read(items, _read_listed)
    return transcript.recorded()


def calls_of(item: Item) -> list[ToolCall]:
    """The call that the item is, if it is one."""
    if isinstance(arguments := item.get("arguments"), str):
        count_values(arguments.encode())
    return calls_in([item], ())


def read_item(transcript: Transcript, item: Item, calls: Collection[ToolCall]) -> None:
    kind = as_record(item, Head).type or ("message" if "role" in item else "")
    if calls:
        transcript.add_assistant("", calls)
    elif kind == "message":
        _read_message(transcript, item)
    elif kind not in _INERT_ITEMS and (unknown := unknown_in([item])):
        transcript.add_unknown_parts(unknown)
    elif kind.endswith("_output") and (item.get("call_id") or item.get("execution") != "server"):
        result = result_in(item)
        transcript.add_result_once(result.id, result.text, failed=result.failed)


def _read_envelope(transcript: Transcript, fields: dict[str, Json]) -> list[Json]:
    transcript.check_other_keys(fields, (*_LISTS, "tools", "tool_choice"))
    transcript.has_tools = bool(list(tools_in(fields.get("tools"))))
    transcript.add_system(text_of(fields.get("instructions")))
    if fields.get("previous_response_id") or fields.get("conversation"):
        transcript.add_gap("part_missing", "the provider keeps the earlier turns, and the record lacks them")
    if fields.get("object") == "response" and fields.get("status") not in (None, "completed"):
        transcript.add_gap("agent_stopped", f"the response's status is {str(fields['status'])[:80]}")
    items: list[Json] = []
    for key in _LISTS:
        if isinstance(given := fields.get(key), str):
            given = [{"role": "assistant" if key == "output" else "user", "content": given}]
        items += convert(given or [], list[Json])
    return items


def _read_listed(transcript: Transcript, item: Json) -> None:
    if not isinstance(item, dict):
        raise Unreadable("it is not an object. Save the SDK's items with model_dump()")
    calls = calls_of(item)
    read_item(transcript, item, calls)
    if "role" in item and not calls:
        transcript.check_other_keys(item, ("content", "tools"))


def _read_message(transcript: Transcript, item: Item) -> None:
    message, text = convert(item, _Message), text_of(item.get("content"))
    if message.role == "assistant":
        transcript.add_assistant(text, ())
    elif message.role == "user":
        transcript.add_user(text)
    else:
        transcript.add_system(text)
    if isinstance(message.content, list):
        transcript.add_unknown_parts(part.type for part in message.content if part.type not in _PARTS)
