"""What was said to and by the models in a HAR, as far as that shows commands in text or a lack of replies."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter

from sandbox.importers.har.entries import DecodedEntry
from sandbox.importers.text_commands import Role, TextCommands, TextMessage, TextStep, steps_in
from sandbox.providers import registry
from sandbox.providers.base import Prompt, Reply
from sandbox.providers.json_values import Json, Unreadable, parse, text_of
from sandbox.providers.openai_responses import websocket

_HISTORY_KEYS = ("messages", "input", "contents")
_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
}

type _Turn = tuple[bytes, Prompt, Reply]
"""A request's JSON, what it asks, and the reply."""


class Conversations:
    def __init__(self, entries: Sequence[DecodedEntry]) -> None:
        self.replies: list[Reply] = []
        self._steps: dict[TextStep, None] = {}
        self._instructions: set[str] = set()
        self._has_tools = False
        self._latest: dict[str, Reply] = {}
        """By its own id, and by its conversation."""
        for entry in sorted(entries, key=attrgetter("asked_at")):
            with suppress(Unreadable):  # Judging makes a gap of that.
                for turn in _turns(entry):
                    self._note(*turn)

    def unread(self, commands: TextCommands, *, found_any: bool) -> str | None:
        instructions = () if self._has_tools else self._instructions
        return commands.unread(list(self._steps), instructions, found_any=found_any)

    def _note(self, request: bytes, prompt: Prompt, reply: Reply) -> None:
        messages = list(_history(parse(request, object)))
        earlier = self._latest.get(prompt.continues or prompt.conversation)
        if earlier and prompt.continues and not earlier.calls:
            messages.insert(0, ("assistant", earlier.text))
        steps = [step for step in steps_in(messages) if step.response is not None]
        # Calls are read from the reply itself, which an agent may complete before it repeats it.
        if steps and earlier and earlier.text.strip() and steps[-1].text.startswith(earlier.text.strip()):
            steps[-1] = replace(steps[-1], text=earlier.text)
        self._steps.update(dict.fromkeys(steps[-1:] if earlier else steps))
        if not reply.calls:
            self._steps[TextStep(reply.text)] = None
        self._instructions.add(prompt.system)
        self._has_tools = self._has_tools or bool(prompt.tools or reply.calls)
        self._latest[prompt.conversation] = self._latest[reply.id] = reply
        self.replies.append(reply)


def _turns(entry: DecodedEntry) -> Iterator[_Turn]:
    request = entry.request
    if api := registry.api_for(request.method, request.target):
        if 200 <= entry.reply.status < 300:
            prompt = api.read_prompt(request)
            yield request.body or b"{}", prompt, api.read_reply(prompt, entry.reply)
    elif entry.asks_model:
        yield from _socket_turns(entry)


def _socket_turns(entry: DecodedEntry) -> Iterator[_Turn]:
    turns: list[tuple[bytes, Prompt, list[bytes]]] = []
    latest: dict[str | None, list[bytes]] = {}
    for message in (message for message in entry.messages if message.type != "control"):
        if not message.sent:
            latest.get(websocket.stream_id_of(message.content), []).append(message.content)
        elif prompt := websocket.read_prompt(message.content):
            latest[prompt.stream_id] = []
            turns.append((message.content, prompt, latest[prompt.stream_id]))
    for request, prompt, received in turns:
        if received:
            yield request, prompt, websocket.read_reply(prompt, received)


def _history(request: Json) -> Iterator[TextMessage]:
    """A request's messages. Every API lists them with a role and a content, and any other item belongs to a tool."""
    fields = request if isinstance(request, dict) else {}
    items: Json = next((fields[key] for key in _HISTORY_KEYS if key in fields), [])
    for item in items if isinstance(items, list) else [items]:
        if isinstance(item, str):
            yield "user", item
        elif isinstance(item, dict) and item.get("type") != "reasoning":
            content = item.get("content", item.get("parts"))
            role, text = _ROLES.get(str(item.get("role")), "tool"), text_of(content)
            holds_only_results = role == "user" and not text and not isinstance(content, str)
            yield "tool" if holds_only_results else role, text
