"""OpenAI Chat Completions, and the hosts that are compatible with it."""

from itertools import takewhile

from msgspec import Struct, field

from sandbox.wire import sse
from sandbox.wire.exchange import (
    Json,
    Prompt,
    Reply,
    Tool,
    ToolCall,
    ToolResult,
    Turn,
    Unreadable,
    Usage,
    arguments_from,
    conversation_key,
    parse,
    text_of,
    to_json,
)
from sandbox.wire.http import HttpReply, HttpRequest

NAME = "chat"


class _Function(Struct):
    name: str | None = None
    arguments: Json = None
    input: str | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(Struct):
    role: str | None = None
    content: Json = None
    tool_call_id: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Request(Struct):
    messages: list[_Message]
    model: str = ""
    tools: list[dict[str, Json]] | None = None
    tool_choice: Json = None
    response_format: dict[str, Json] | None = None
    stream: bool | None = None


class _Choice(Struct):
    index: int = 0
    message: _Message | None = None
    delta: _Message = field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Response(Struct):
    choices: list[_Choice] | None = None
    id: str = ""
    model: str = ""
    usage: _Usage | None = None
    error: Json = None


def infers(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/chat/completions")


def counts_tokens(method: str, path: str) -> bool:
    return False


def read_prompt(request: HttpRequest) -> Prompt:
    body = parse(request.body, _Request)
    recent = reversed(list(takewhile(lambda message: message.role != "assistant", reversed(body.messages))))
    return Prompt(
        model=body.model,
        conversation=conversation_key(
            next((text_of(m.content) for m in body.messages if m.role == "user"), "")
        ),
        system="\n".join(text_of(m.content) for m in body.messages if m.role in ("system", "developer")),
        tools=tuple(map(_tool, body.tools or ())),
        results=tuple(
            ToolResult(m.tool_call_id or "", text_of(m.content))
            for m in recent
            if m.role in ("tool", "function")
        ),
        forced=(_tool(body.tool_choice).name,) if isinstance(body.tool_choice, dict) else (),
        stream=bool(body.stream),
        wants_json=(body.response_format or {}).get("type", "text") != "text",
    )


def _tool(definition: dict[str, Json]) -> Tool:
    inner = definition.get("function") or definition.get("custom")
    if isinstance(inner, dict):
        return Tool(str(inner.get("name")), definition, inner.get("parameters"))
    return Tool(str(definition.get("type")), definition, run_by="provider")


class _Draft:
    """A call whose pieces are still arriving."""

    def __init__(self, choice: int, piece: _Call) -> None:
        self.choice, self.index, self.id = choice, piece.index, piece.id or ""
        self.takes_text = piece.custom is not None
        self.name = ""
        self.arguments: list[str] = []

    def add(self, function: _Function) -> None:
        self.name = self.name or function.name or ""
        text = function.input if self.takes_text else function.arguments
        if text is not None:
            self.arguments.append(text if isinstance(text, str) else to_json(text))

    def finished(self) -> ToolCall:
        text = "".join(self.arguments)
        return ToolCall(self.id, self.name, text if self.takes_text else arguments_from(text))


def _continued(drafts: list[_Draft], choice: int, piece: _Call, function: _Function) -> _Draft | None:
    """Compatible hosts repeat or omit index and id. A name after whole arguments begins a new call."""
    for draft in reversed(drafts):
        if (
            draft.choice == choice
            and piece.index in (None, draft.index)
            and (piece.id or draft.id) == draft.id
        ):
            renamed = function.name and draft.name and function.name != draft.name
            whole = function.name and any(draft.arguments) and isinstance(draft.finished().arguments, dict)
            return None if renamed or whole else draft
    return None


def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    streamed = sse.is_stream(reply.body)
    events = list(sse.read_data(reply.body)) if streamed else [reply.body]
    chunks = [parse(data, _Response) for data in events if data != b"[DONE]"]
    if not streamed and chunks[0].choices is None and not chunks[0].error:
        raise Unreadable("the reply has no choices")
    choices = [choice for chunk in chunks for choice in chunk.choices or ()]
    drafts: list[_Draft] = []
    for choice in choices:
        message = choice.message or choice.delta
        legacy = [_Call(function=message.function_call)] if message.function_call else []
        for piece in message.tool_calls or legacy:
            function = piece.function or piece.custom or _Function()
            draft = _continued(drafts, choice.index, piece, function) if streamed else None
            if draft is None:
                drafts.append(draft := _Draft(choice.index, piece))
            draft.add(function)
    usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), _Usage())
    ended = b"[DONE]" in events or any(c.finish_reason for c in choices) or any(c.error for c in chunks)
    return Reply(
        id=next((chunk.id for chunk in chunks if chunk.id), ""),
        model=next((chunk.model for chunk in chunks if chunk.model), ""),
        text="".join(text_of((choice.message or choice.delta).content) for choice in choices),
        calls=tuple(draft.finished() for draft in drafts),
        usage=Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0),
        complete=ended or not streamed,
    )


def write_reply(request: HttpRequest, prompt: Prompt, turn: Turn) -> HttpReply:
    message: dict[str, Json] = {"role": "assistant", "content": None if turn.call else turn.text}
    if call := turn.call:
        function = {"name": call.tool, "arguments": to_json(call.arguments)}
        message["tool_calls"] = [
            {"index": 0, "id": f"call_{call.id}", "type": "function", "function": function}
        ]
    head = {"id": f"chatcmpl-scripted-{turn.number}", "created": 0, "model": prompt.model}
    ending = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if not prompt.stream:
        choices = [{**ending, "message": message}]
        return HttpReply.json({**head, "object": "chat.completion", "choices": choices, "usage": usage})
    head["object"] = "chat.completion.chunk"
    first = {**head, "choices": [{"index": 0, "delta": message, "finish_reason": None}]}
    return sse.write(
        [first, {**head, "choices": [{**ending, "delta": {}}], "usage": usage}, "[DONE]"], named=False
    )
