"""The shape of a whole reply, and of one chunk of a streamed one."""

from msgspec import Struct

from sandbox.wire.json_values import Json


class Function(Struct):
    name: str | None = None
    arguments: Json = None
    input: str | None = None


class Piece(Struct):
    """A tool call, or part of one."""

    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: Function | None = None
    custom: Function | None = None


class Typed(Struct):
    type: str = "text"
    text: Json = None


class ExecutedTool(Struct):
    type: str
    index: int | None = None
    arguments: Json = None


class Message(Struct):
    content: str | list[Typed | str] | None = None
    tool_calls: list[Piece] | None = None
    function_call: Function | None = None
    annotations: list[Typed] | None = None
    executed_tools: list[ExecutedTool] | None = None
    """Groq's record of the tools that it ran."""
    context: Json = None
    """What Azure retrieved from the request's `data_sources`."""


class Choice(Struct):
    index: int | None = None
    message: Message | None = None
    delta: Message | None = None
    finish_reason: str | None = None


class Chunk(Struct):
    choices: list[Choice] | None = None
    id: str | None = None
    model: str | None = None
    type: str | None = None
    usage: dict[str, Json] | None = None
    error: Json = None
    citations: Json = None
    search_results: Json = None
