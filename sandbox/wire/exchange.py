"""What every model API has in common."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Literal, Protocol

import msgspec

from sandbox.wire.http import HttpReply, HttpRequest

type Json = Any
type RunBy = Literal["agent", "provider"]


class Unreadable(Exception):
    """The bytes are not what the API defines, so a tool call could be hiding in them."""


@dataclass(frozen=True)
class Tool:
    name: str
    definition: Json
    """As the request gave it."""
    parameters: Json = None
    """The JSON Schema of its arguments, where it has one."""
    run_by: RunBy = "agent"


@dataclass(frozen=True)
class ToolCall:
    id: str
    """Real traffic repeats ids, and leaves them empty."""
    tool: str
    arguments: Json
    """Parsed JSON, or the text as it came if the tool takes text or the model wrote no valid JSON."""
    run_by: RunBy = "agent"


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


@dataclass(frozen=True)
class Turn:
    """What a scripted model says next."""

    number: int
    text: str = ""
    call: ToolCall | None = None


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


def parse[T](content: bytes | str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Unreadable(str(error)) from None


def convert[T](value: Json, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None


def arguments_from(text: str) -> Json:
    try:
        return parse(text, object) if text.strip() else {}
    except Unreadable:
        return text


def to_json(value: Json) -> str:
    return msgspec.json.encode(value).decode()


def text_of(content: Json) -> str:
    """The text of a message's content: a string, or a list of parts of which some hold text."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def conversation_key(first_user_text: str) -> str:
    return sha256(first_user_text.encode()).hexdigest()[:16]
