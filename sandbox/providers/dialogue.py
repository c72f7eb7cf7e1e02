"""What a request and a reply say besides their tool calls: the messages, the reasoning and the cached tokens.

No verdict rests on these, so they are read leniently, in every API at once, and apart from the readers that judging
uses. A *path* names a value by its keys, and goes through each item of any list on its way.
"""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sandbox.providers import sse
from sandbox.providers.base import since_last_turn
from sandbox.providers.bedrock import event_stream
from sandbox.providers.json_values import Json, Unreadable, parse, repeated

type Speaker = Literal["system", "user", "agent"]

_MODEL_ROLES = ("assistant", "model")
_MODEL_TYPES = re.compile(r"(_call|reasoning|item_reference|model_output|thought)$")
_TEXTS = ("text", "content", "content.text", "parts.text")
_REASONING = (
    ("content.thinking", "content_block.thinking", "delta.thinking"),  # Anthropic
    ("choices.message.reasoning_content", "choices.delta.reasoning_content"),  # Chat Completions, by its host
    ("choices.message.reasoning", "choices.delta.reasoning"),
    ("choices.message.content.thinking.text", "choices.delta.content.thinking.text"),
    ("output:reasoning.summary.text", "output:reasoning.content.text"),  # Responses, whole and then streamed
    ("response.output:reasoning.summary.text", "response.output:reasoning.content.text"),
    (":response.reasoning_summary_text.delta", ":response.reasoning_text.delta"),
    ("candidates.content.parts?thought.text",),  # Gemini
    ("steps:thought.summary.text", "outputs:thought.summary.text", "delta:thought_summary.content.text"),
    ("output.message.content.reasoningContent.reasoningText.text",),  # Converse
    ("delta.reasoningContent.text", "contentBlockDelta.delta.reasoningContent.text"),
    ("message.thinking", "thinking"),  # Ollama
)
"""A reply can hold its reasoning twice, so the first row that finds any is taken.

`key:TYPE` keeps the values of that `type`, `key?flag` those with the flag set, and `:TYPE` is such an event's delta.
"""
_CACHED_TOKENS = (
    *("usage.cache_read_input_tokens", "message.usage.cache_read_input_tokens"),
    *("usage.prompt_tokens_details.cached_tokens", "usage.input_tokens_details.cached_tokens"),
    *("response.usage.input_tokens_details.cached_tokens", "usageMetadata.cachedContentTokenCount"),
    *("usage.total_cached_tokens", "interaction.usage.total_cached_tokens"),
    *(
        "usage.cacheReadInputTokens",
        "usage.cacheReadInputTokenCount",
        "metadata.usage.cacheReadInputTokenCount",
    ),
)
_DESCRIPTIONS = ("description", "function.description", "custom.description", "toolSpec.description")


@dataclass(frozen=True)
class DialogueMessage:
    source: Speaker
    text: str


def messages_in(request: bytes, *, only_new: bool = False) -> list[DialogueMessage]:
    """A request's messages that have text: all, or those after the model's last turn.

    A system prompt that stands apart from them is `Prompt.system`.
    """
    body: Json = None
    with suppress(Unreadable):
        body = parse(request, object)
    items = next(
        filter(None, (list(_at(body, key)) for key in ("messages", "contents", "input", "prompt"))), []
    )
    if items and _is_from_model(items[-1]):  # The first words of the answer, which the agent wrote.
        items.pop()
    messages = map(_message, since_last_turn(items, _is_from_model) if only_new else items)
    return [message for message in messages if message.text]


def documents_in(reply: bytes) -> Iterator[Json]:
    """A reply's JSON values, whether it is whole, a list, events, lines or Bedrock's frames. Stops at any damage."""
    with suppress(Unreadable, ValueError):
        if reply and event_stream.is_stream(reply):
            for _, payload in event_stream.read_frames(reply):
                frame = parse(payload, object)
                wrapped = _texts(frame, ["bytes"])
                yield parse(b64decode(wrapped[0]), object) if wrapped else frame
        elif sse.is_stream(reply):
            yield from (parse(data, object) for data in sse.read_data(reply) if data != sse.DONE)
        else:
            try:
                yield from repeated(parse(reply, object))
            except Unreadable:
                yield from (parse(line, object) for line in reply.splitlines() if line.strip())


def reasoning_in(documents: Sequence[Json]) -> str:
    """As far as the provider shows it. What is encrypted or redacted is left out."""
    # The pieces of a stream continue each other, and those within one value are blocks of their own.
    found = ("".join("\n\n".join(_texts(each, paths)) for each in documents) for paths in _REASONING)
    return next(filter(None, found), "")


def cached_tokens_in(documents: Sequence[Json]) -> int | None:
    counts = (count for document in documents for path in _CACHED_TOKENS for count in _at(document, path))
    return max((count for count in counts if type(count) is int), default=None)


def description_of(definition: Json) -> str:
    return "".join(_texts(definition, _DESCRIPTIONS)[:1])


def _is_from_model(item: Json) -> bool:
    return _message(item).source == "agent"


def _message(item: Json) -> DialogueMessage:
    if not isinstance(item, dict):
        return DialogueMessage("user", item if isinstance(item, str) else "")
    role, kind = str(item.get("role") or "").lower(), str(item.get("type") or "")
    text = "\n".join(_texts(item, _TEXTS))
    if role in _MODEL_ROLES or _MODEL_TYPES.search(kind):
        return DialogueMessage("agent", "" if kind in ("reasoning", "thought") else text)
    if role in ("system", "developer") or kind == "system_input":
        return DialogueMessage("system", text)
    is_users = role == "user" or (not role and kind in ("", "text", "message", "user_input"))
    return DialogueMessage("user", text if is_users else "")


def _texts(value: Json, paths: Iterable[str]) -> list[str]:
    return [text for path in paths for text in _at(value, path) if text and isinstance(text, str)]


def _at(value: Json, path: str) -> Iterator[Json]:
    if path.startswith(":"):
        is_event = isinstance(value, dict) and value.get("type") == path[1:]
        return _at(value, "delta") if is_event else iter(())
    found = [value]
    for step in path.split("."):
        step, _, flag = step.partition("?")
        key, _, kind = step.partition(":")
        found = [each for holder in found if isinstance(holder, dict) for each in repeated(holder.get(key))]
        if kind or flag:
            objects = (each for each in found if isinstance(each, dict))
            found = [each for each in objects if (each.get(flag) if flag else each.get("type") == kind)]
        if not found:
            break
    return iter(found)
