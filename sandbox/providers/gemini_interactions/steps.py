"""The steps that make up both a request's input and an interaction, and the calls among them.

SDKs before 2.0 have no steps. They list contents, of which a call is one, and group an input's by turn.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, Unreadable, arguments_from, as_record, is_blank

_NAMED_TOOLS = ("function", "mcp_server_tool")
_BUILT_IN_TOOLS = (
    "code_execution",
    "file_search",
    "google_maps",
    "google_search",
    "retrieval",
    "tool_search",
    "url_context",
)
CALLS = {f"{tool}_call" for tool in (*_NAMED_TOOLS, *_BUILT_IN_TOOLS)}
_RESULTS = {f"{tool}_result" for tool in (*_NAMED_TOOLS, *_BUILT_IN_TOOLS)}
INPUTS = ("user_input", "system_input")
# Processing is the server's reading of the media that it was sent, which no model asks for.
_INERT = {
    *INPUTS,
    "model_output",
    "thought",
    "text",
    "image",
    "audio",
    "video",
    "document",
    "processing_call",
    "processing_result",
}
KNOWN = {*CALLS, *_RESULTS, *_INERT}


class InteractionStep(Struct):
    """A step, a content, a turn, or a delta of one."""

    type: str = ""
    role: str = ""
    content: Json = None
    text: str = ""
    annotations: list[dict[str, Json]] = []
    id: str = ""
    name: str = ""
    server_name: str = ""
    arguments: Json = None
    partial_arguments: str = ""
    call_id: str = ""
    result: Json = None
    is_error: bool = False
    added_tools: list[dict[str, Json]] = []
    error: Json = None


def steps_in(value: Json) -> list[InteractionStep]:
    """The steps in a JSON value. Text, or a lone step, stands for a list of one."""
    items = value if isinstance(value, list) else [value]
    given = [
        {"type": "text", "text": item} if isinstance(item, str) else item
        for item in items
        if not is_blank(item)
    ]
    return as_record(given, list[InteractionStep])


def outputs_in(steps: Iterable[InteractionStep]) -> Iterator[InteractionStep]:
    """Each step, and after a model's output its contents."""
    for step in steps:
        yield step
        if step.type == "model_output":
            yield from outputs_in(steps_in(step.content))


def answered_in(steps: Iterable[InteractionStep]) -> set[str]:
    """The ids of the functions whose results come with the reply. Google's own agents run those remotely."""
    asked: set[str] = set()
    answered: set[str] = set()
    for step in steps:
        if step.type == "function_call" and step.id:
            # An id that is used again is open again.
            asked.add(step.id)
            answered.discard(step.id)
        elif step.type == "function_result" and step.call_id in asked:
            answered.add(step.call_id)
    return answered


def calls_in(steps: Sequence[InteractionStep], answered: set[str]) -> list[ToolCall]:
    return [_call(step, answered) for step in steps if step.type in CALLS]


def _call(step: InteractionStep, answered: set[str]) -> ToolCall:
    tool, arguments = step.type.removesuffix("_call"), arguments_from(step.arguments)
    if tool in _BUILT_IN_TOOLS:
        return ToolCall(step.id, tool, arguments, "provider")
    if not step.name:
        raise Unreadable(f"a {step.type} has no name")
    if tool == "function":
        return ToolCall(
            step.id or step.name, step.name, arguments, "provider" if step.id in answered else "agent"
        )
    return ToolCall(step.id, step.name, arguments, "provider", step.server_name)
