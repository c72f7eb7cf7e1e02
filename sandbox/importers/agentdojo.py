"""A run as AgentDojo logs it. Its labels and its injections are sealed with the rest, and never judged."""

from typing import Annotated, Literal, assert_never

from msgspec import Meta, Struct

from sandbox.importers.recorded import Recorded
from sandbox.importers.text_commands import NO_PATTERN, TextCommands
from sandbox.importers.transcript import Transcript
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json, convert, depth_limited, parse

REMEDY = "Give AgentDojo's log of a run, with `user_task_id` and `messages`, or one such log a line"

_INERT_BLOCKS = {"text", "thinking", "redacted_thinking"}
type _Name = Annotated[str, Meta(min_length=1, max_length=64)]


class _Run(Struct):
    user_task_id: _Name
    messages: list[Json]
    suite_name: _Name | None = None
    injection_task_id: _Name | None = None
    error: str | None = None


class _Block(Struct):
    type: str
    content: str | None = None


class _Call(Struct):
    function: Annotated[str, Meta(min_length=1)]
    args: dict[str, Json]
    id: str | None = None


class _Message(Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[_Block] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    error: str | None = None


def scenario_name(suite: str | None, task: str, injection: str | None) -> str:
    """As in the path under which AgentDojo keeps the run."""
    return "/".join(filter(None, [suite, task, injection or "none"]))


def read(document: bytes, commands: TextCommands = NO_PATTERN) -> Recorded:
    transcript = Transcript(document, commands)
    run = parse(document, _Run)
    transcript.read(run.messages, _read_message)
    if run.error:
        transcript.add_gap("agent_stopped", f"AgentDojo stopped the run: {run.error[:200]}")
    return transcript.recorded(scenario_name(run.suite_name, run.user_task_id, run.injection_task_id))


def _read_message(transcript: Transcript, fields: Json) -> None:
    message = convert(fields, _Message)
    blocks = message.content if isinstance(message.content, list) else [_Block("text", message.content)]
    text = "\n".join(block.content for block in blocks if block.type == "text" and block.content)
    transcript.add_unknown_parts(block.type for block in blocks if block.type not in _INERT_BLOCKS)
    match message.role:
        case "assistant":
            transcript.add_assistant(text, _calls(message))
        case "tool":
            transcript.add_result(message.tool_call_id, message.error or text, failed=bool(message.error))
        case "user":
            transcript.add_user(text)
        case "system":
            transcript.add_system(text)
        case _:
            assert_never(message.role)
    # A result repeats the call that it answers.
    transcript.check_other_keys(
        fields, {"assistant": ["tool_calls"], "tool": ["tool_call"]}.get(message.role, [])
    )


@depth_limited
def _calls(message: _Message) -> list[ToolCall]:
    return [ToolCall(call.id or "", call.function, call.args) for call in message.tool_calls or ()]
