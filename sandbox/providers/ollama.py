"""Ollama's own API: /api/chat, and /api/generate, which takes one prompt and offers no tools."""

from collections.abc import Iterator

from msgspec import Struct, field

from sandbox.providers.base import (
    Prompt,
    Reply,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Usage,
    conversation_key,
    history_of,
    since_last_turn,
    tokens,
)
from sandbox.providers.failures import EMPTY_REPLY, error_name, failed_stop, is_cut_before_content
from sandbox.providers.http import HttpReply, HttpRequest
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    arguments_from,
    as_record,
    depth_limited,
    is_blank,
    parse,
    parse_record,
    text_of,
    to_json,
)

NAME = "ollama"


class _Function(Struct):
    """A function's definition, or a call to it."""

    name: str = ""
    parameters: Json = None
    arguments: Json = None


class _FunctionEntry(Struct):
    """An entry of `tools` or of `tool_calls`."""

    id: str = ""
    function: _Function = field(default_factory=_Function)


class _Message(Struct):
    role: str = ""
    content: Json = None
    tool_calls: list[_FunctionEntry] = []
    tool_name: str = ""
    tool_call_id: str = ""
    name: str = ""
    """Older clients give this in place of `tool_name`."""

    def __post_init__(self) -> None:
        self.role = self.role.lower()


class _Request(Struct):
    model: str = ""
    messages: list[_Message] = []
    tools: list[dict[str, Json]] = []
    prompt: str = ""
    system: str = ""
    format: Json = None
    stream: bool = True


class _Chunk(Struct):
    """A whole reply, or one line of a streamed one."""

    model: str = ""
    message: _Message | None = None
    response: str | None = None
    tool_calls: list[_FunctionEntry] = []
    done: bool | None = None
    done_reason: str = ""
    error: Json = None


def infers(method: str, path: str) -> bool:
    return method == "POST" and path.endswith(("/api/chat", "/api/generate"))


def token_count(method: str, path: str) -> Json | None:
    return None


@depth_limited
def read_prompt(request: HttpRequest) -> Prompt:
    body = parse_record(request.body, _Request)
    messages = body.messages if _is_chat(request) or not body.prompt else [_Message("user", body.prompt)]
    return Prompt(
        model=body.model,
        conversation=conversation_key(next((text_of(m.content) for m in messages if m.role == "user"), "")),
        system=text_of([body.system, *(m.content for m in messages if m.role == "system")]),
        tools=tuple(map(_tool, body.tools)),
        results=tuple(_results(messages)),
        stream=body.stream,
        wants_json=not is_blank(body.format),
        # A request with nothing to answer only loads or unloads the model.
        generates=bool(messages),
        history=history_of(messages, _from_model),
    )


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if not reply.body.strip() or is_cut_before_content(reply.body):
        return Reply(complete=False)
    objects, torn = _objects(reply.body, streamed=prompt.stream)
    chunks = as_record(objects, list[_Chunk])
    if any(
        chunk.message is None and chunk.response is None and not (chunk.done or chunk.error)
        for chunk in chunks
    ):
        raise Unreadable("the reply has no message")
    last, counts = (chunks[-1], objects[-1]) if chunks else (_Chunk(), {})
    messages = [chunk.message for chunk in chunks if chunk.message]
    text = "".join([*(text_of(m.content) for m in messages), *(chunk.response or "" for chunk in chunks)])
    listed = [*(m.tool_calls for m in messages), *(chunk.tool_calls for chunk in chunks)]
    asked = [call for calls in listed for call in calls if not is_blank(call)]
    error = error_name([chunk.error for chunk in chunks])
    done = not torn and (not prompt.stream if last.done is None else last.done)
    is_empty = done and not (text or asked or last.done_reason)
    return Reply(
        model=next((chunk.model for chunk in chunks if chunk.model), ""),
        text=text,
        calls=tuple(map(_call, asked)),
        usage=Usage(tokens(counts, "prompt_eval_count"), tokens(counts, "eval_count")),
        complete=done or bool(error),
        failure=error or (EMPTY_REPLY if is_empty else failed_stop(last.done_reason)),
    )


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    head = {"model": prompt.model, "created_at": "2025-01-01T00:00:00Z"}
    reason = "stop" if prompt.generates else "load"
    ending = {"done": True, "done_reason": reason, "prompt_eval_count": 1, "eval_count": 1}
    if not (prompt.stream and prompt.generates):
        return HttpReply.json(head | _content(request, turn) | ending)
    chunks = [
        head | _content(request, turn) | {"done": False},
        head | _content(request, Turn(turn.number)) | ending,
    ]
    lines = "".join(f"{to_json(chunk)}\n" for chunk in chunks)
    return HttpReply(200, (("content-type", "application/x-ndjson"),), lines.encode())


def _is_chat(request: HttpRequest) -> bool:
    return request.path.endswith("/api/chat")


def _from_model(message: _Message) -> bool:
    return message.role == "assistant"


def _tool(definition: dict[str, Json]) -> Tool:
    function = as_record(definition, _FunctionEntry).function
    return Tool(function.name, definition, function.parameters)


def _results(messages: list[_Message]) -> Iterator[ToolResult]:
    """The new tool results. Each goes by its tool's name, since Ollama's own client drops a call's id.

    A result need not name its tool either, and then answers the next call in order.
    """
    calls = next((m.tool_calls for m in reversed(messages) if _from_model(m)), [])
    by_id = {call.id: call.function.name for call in calls if call.id}
    answers = (m for m in since_last_turn(messages, _from_model) if m.role == "tool")
    for position, answer in enumerate(answers):
        in_order = calls[position].function.name if position < len(calls) else ""
        name = answer.tool_name or by_id.get(answer.tool_call_id) or answer.name or in_order
        yield ToolResult(name, text_of(answer.content))


def _objects(body: bytes, *, streamed: bool) -> tuple[list[dict[str, Json]], bool]:
    """The whole objects, and whether the body stops inside another."""
    try:
        return [parse(body, dict[str, Json])], False
    except Unreadable:
        *lines, last = body.split(b"\n")
    objects = [parse(line, dict[str, Json]) for line in lines if line.strip()]
    try:
        return [*objects, parse(last, dict[str, Json])] if last.strip() else objects, False
    except Unreadable:
        if streamed and last.startswith(b"{"):
            return objects, True
        raise


def _call(call: _FunctionEntry) -> ToolCall:
    """The server sends each call whole, even in a stream."""
    if not (name := call.function.name):
        raise Unreadable("a tool call has no name")
    return ToolCall(name, name, arguments_from(call.function.arguments))


def _content(request: HttpRequest, turn: Turn) -> dict[str, Json]:
    if not _is_chat(request):
        return {"response": turn.text}
    message: dict[str, Json] = {"role": "assistant", "content": turn.text}
    for index, call in enumerate(turn.calls):
        function = {"index": index, "name": call.tool, "arguments": call.arguments}
        message.setdefault("tool_calls", []).append({"id": f"call_{call.id}", "function": function})
    return {"message": message}
