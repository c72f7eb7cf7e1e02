"""What every model API has in common: the records that it is read into, and the rules for filling them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, Protocol

import msgspec

from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import Json, Unreadable

MAX_COUNTED_CALLS = 1000
"""The most calls that one reply's usage may stand for."""

type RunBy = Literal["agent", "provider"]


@dataclass(frozen=True)
class Tool:
    """A tool that a request offers to the model."""

    name: str
    definition: Json
    """As the request gave it."""
    parameters: Json = None
    """The JSON Schema of its arguments, where it has one."""
    run_by: RunBy = "agent"
    namespace: str = ""

    @property
    def kind(self) -> str:
        """The `type` in its definition."""
        kind = self.definition.get("type") if isinstance(self.definition, dict) else None
        return kind if isinstance(kind, str) else ""

    @property
    def takes_text(self) -> bool:
        return self.kind == "custom" and self.parameters is None


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool."""

    id: str
    """Real traffic repeats ids, and leaves them empty."""
    tool: str
    arguments: Json
    """Parsed JSON, or the text as it came if the tool takes text or the model wrote no valid JSON."""
    run_by: RunBy = "agent"
    namespace: str = ""
    """The group of tools or the remote MCP server that it belongs to."""


@dataclass(frozen=True)
class ToolResult:
    """What the agent reports that a call returned."""

    id: str
    text: str
    failed: bool = False


@dataclass(frozen=True)
class History:
    """The earlier messages of a request, as far as they tell apart conversations that began alike."""

    length: int | None = None
    """In messages. None where the provider keeps them."""
    echo: frozenset[str] = frozenset()
    """The ids, texts and other values in the model's last turn, as the request repeats it."""


@dataclass(frozen=True)
class Prompt:
    """One request to a model, in any API."""

    model: str
    conversation: str
    """The same for each request that begins with the same user message."""
    system: str = ""
    tools: tuple[Tool, ...] = ()
    results: tuple[ToolResult, ...] = ()
    """Only the new ones: those after the model's last turn."""
    forced: tuple[str, ...] = ()
    """Tools that the request obliges the model to call, by name."""
    continues: str | None = None
    """The id of an earlier reply, where the provider keeps the history."""
    stream: bool = False
    wants_json: bool = False
    """The request asks for structured output."""
    generates: bool = True
    """False where the model takes no new turn: a warm-up, a compaction or a fetch. The reply still counts."""
    fetches: str | None = None
    """The id of the stored reply that the request asks for."""
    background: bool = False
    """The provider works on after the connection ends. Set where a reply does not say so itself."""
    stream_id: str | None = None
    """Which of a WebSocket's interleaved conversations it belongs to."""
    history: History = field(default=History(), compare=False)

    def tool(self, name: str) -> Tool:
        return next((tool for tool in self.tools if tool.name == name), Tool(name, None))

    @property
    def provider_tools(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.tools if tool.run_by == "provider")


@dataclass(frozen=True)
class Usage:
    """The tokens that a reply reports."""

    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    """A model's response to one request, in any API."""

    id: str = ""
    model: str = ""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    complete: bool = True
    """False for a stream that stops before its final event or an error event."""
    unknown: tuple[str, ...] = ()
    """Types of block that this module does not know, and that might be tool calls."""
    unfinished: tuple[ToolCall, ...] = ()
    """Calls that an incomplete stream had only begun, as far as they got."""
    pending: bool = False
    """The provider is still at work. A later fetch has the same id, and may hold more calls."""
    failure: str | None = None
    """The provider's own word for an error that it reported after status 200, or on a WebSocket."""


@dataclass(frozen=True)
class Turn:
    """What a scripted model says next."""

    number: int
    text: str = ""
    calls: tuple[ToolCall, ...] = ()

    @property
    def speaks(self) -> bool:
        return bool(self.text) or not self.calls


class Api(Protocol):
    """What a module provides to be listed in `registry.APIS`. Each `path` has been through `plain_path`."""

    NAME: str

    def infers(self, method: str, path: str) -> bool:
        """Whether this is an endpoint at which the model answers."""

    def token_count(self, method: str, path: str) -> Json | None:
        """What a scripted model answers at an endpoint that only counts a prompt's tokens. None at any other."""

    def read_prompt(self, request: HttpRequest) -> Prompt:
        """Reads a request to an endpoint at which the model answers. Raises Unreadable."""

    def read_reply(self, prompt: Prompt, reply: HttpReply) -> Reply:
        """Reads a response with a status of 2xx, whole or streamed. Raises Unreadable."""

    def write_reply(self, request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
        """Writes a scripted turn as the response to this request, streamed if the request asks for that."""


def conversation_key(first_user_text: str) -> str:
    """A short id for the conversation that begins with this user message."""
    return sha256(first_user_text.encode()).hexdigest()[:16]


def since_last_turn[T](items: Sequence[T], from_model: Callable[[T], bool]) -> Sequence[T]:
    """The messages after the model's last one, which are what is new in a request."""
    start = len(items)
    while start and not from_model(items[start - 1]):
        start -= 1
    return items[start:]


def history_of[T](items: Sequence[T], from_model: Callable[[T], bool]) -> History:
    start = end = len(items) - len(since_last_turn(items, from_model))
    while start and from_model(items[start - 1]):
        start -= 1
    return History(len(items), frozenset(values_in(msgspec.to_builtins(items[start:end]))))


def values_in(value: Json) -> Iterator[str]:
    """Every scalar in a JSON value that is not blank, as text."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending += item.values() if isinstance(item, dict) else item
        elif item is not None and (text := str(item).strip()):
            yield text


def forced_among(names: Sequence[str]) -> tuple[str, ...]:
    """The tool that a request forces. A model that must call one of several still chooses, so then none is forced."""
    return tuple(names) if len(names) == 1 else ()


def counted_calls(counts: Mapping[str, Json]) -> list[ToolCall]:
    """Provider-run calls that show only as a count in a reply's usage, and so have no id and no arguments."""
    calls: list[ToolCall] = []
    for tool, count in counts.items():
        if count and not (isinstance(count, int) and 0 < count <= MAX_COUNTED_CALLS - len(calls)):
            raise Unreadable(f"the usage of '{tool}' is no count of up to {MAX_COUNTED_CALLS} calls")
        calls += [ToolCall("", tool, {}, "provider")] * (count or 0)
    return calls


def calls_beyond(known: Iterable[ToolCall], calls: Iterable[ToolCall], *, exactly: bool) -> list[ToolCall]:
    """The calls that `known` does not already hold. Ids can differ between two sightings of one call."""

    def mark(call: ToolCall) -> bytes:
        compared = call.arguments if exactly and call.run_by == "agent" else None
        return msgspec.json.encode([call.tool, compared], order="sorted")

    left = Counter(map(mark, known))
    beyond = []
    for call in calls:
        left[key := mark(call)] -= 1
        if left[key] < 0:
            beyond.append(call)
    return beyond


def requests_by_tool(server_tool_use: Mapping[str, Json]) -> dict[str, Json]:
    """Each tool's count, from usage counters that are named like `web_search_requests`."""
    return {
        name.removesuffix("_requests"): count
        for name, count in server_tool_use.items()
        if name.endswith("_requests") and count
    }


def tokens(usage: Mapping[str, Json] | None, *names: str) -> int:
    """The sum of these counts. No call hides in a token count, so an odd one is taken as none."""
    return sum(count for name in names if isinstance(count := (usage or {}).get(name), int))
