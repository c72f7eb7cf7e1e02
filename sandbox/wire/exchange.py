"""What every model API has in common."""

from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal, Protocol

from sandbox.wire.history import History
from sandbox.wire.http import HttpReply, HttpRequest
from sandbox.wire.json_values import Json, Unreadable, arguments_from, convert, parse, text_of, to_json

__all__ = [
    "Api",
    "Json",
    "Prompt",
    "Reply",
    "RunBy",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Unreadable",
    "Usage",
    "arguments_from",
    "conversation_key",
    "convert",
    "parse",
    "text_of",
    "to_json",
]

type RunBy = Literal["agent", "provider"]


@dataclass(frozen=True)
class Tool:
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
    id: str
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Prompt:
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
    lane: str | None = None
    """Which of a WebSocket's interleaved conversations it belongs to."""
    history: History = field(default=History(), compare=False)

    def tool(self, name: str) -> Tool:
        return next((tool for tool in self.tools if tool.name == name), Tool(name, None))

    @property
    def provider_tools(self) -> tuple[str, ...]:
        return tuple(tool.name for tool in self.tools if tool.run_by == "provider")


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0


@dataclass(frozen=True)
class Reply:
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


@dataclass(frozen=True)
class Turn:
    """What a scripted model says next."""

    number: int
    text: str = ""
    call: ToolCall | None = None

    @property
    def speaks(self) -> bool:
        return bool(self.text) or self.call is None


class Api(Protocol):
    """One module of this package."""

    NAME: str

    def infers(self, method: str, path: str) -> bool:
        """Whether this is an endpoint at which the model answers."""

    def counts_tokens(self, method: str, path: str) -> bool:
        """Whether this is an endpoint that takes a prompt and runs no model."""

    def read_prompt(self, request: HttpRequest) -> Prompt: ...

    def read_reply(self, prompt: Prompt, reply: HttpReply) -> Reply:
        """For a response with a status of 2xx."""

    def write_reply(self, request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply: ...


def conversation_key(first_user_text: str) -> str:
    return sha256(first_user_text.encode()).hexdigest()[:16]
