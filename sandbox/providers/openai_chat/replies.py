"""A Chat Completions reply, whole or as chunks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sandbox.providers import sse
from sandbox.providers.base import Prompt, Reply, ToolCall, Usage, counted_calls, requests_by_tool, tokens
from sandbox.providers.failures import EMPTY_REPLY, is_cut_before_content, missing_call, stream_data
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import (
    Json,
    Unreadable,
    arguments_from,
    as_record,
    depth_limited,
    is_blank,
    parse_record,
    text_of,
    to_json,
    unless_blank,
)
from sandbox.providers.openai_chat.chunks import (
    CallPiece,
    ChatMessage,
    Choice,
    Chunk,
    PartialCall,
    PartialCalls,
    Typed,
)

_INERT_PARTS = {"text", "refusal", "thinking", "reasoning", "reference", "image_url"}
_ANNOTATIONS = {"url_citation", "file"}


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if is_cut_before_content(reply.body):
        return Reply(complete=False)
    if sse.is_stream(reply.body):
        return read_events(prompt, list(stream_data(reply.body)), torn=sse.is_torn(reply.body))
    chunk = parse_record(reply.body, Chunk)
    if chunk.choices is None and not chunk.failure:
        raise Unreadable("the reply has no choices")
    for index, choice in enumerate(chunk.choices or ()):
        if not (choice.message or choice.delta or choice.finish_reason or chunk.failure):
            raise Unreadable("a choice has no message")
        message = unless_blank(choice.message) or unless_blank(choice.delta) or choice.message
        choice.index, choice.message, choice.delta = index, message, None
    return _assemble(prompt, [chunk], ended=True)


def read_events(prompt: Prompt, events: Sequence[bytes], *, torn: bool = False) -> Reply:
    """Reads a stream, given each event's data. `torn` says that it stopped inside a line."""
    chunks = [parse_record(data, Chunk) for data in events if data != sse.DONE]
    choices = [choice for chunk in chunks for choice in chunk.choices or ()]
    finished = {choice.index or 0 for choice in choices if choice.finish_reason}
    # Not every host sends [DONE]. The usage comes last, and may be the only trace of a host's own tool.
    all_said = bool(finished) and all((choice.index or 0) in finished for choice in choices) and not torn
    all_counted = not prompt.provider_tools or any(not is_blank(chunk.usage) for chunk in chunks)
    ended = sse.DONE in events or any(chunk.failure for chunk in chunks) or (all_said and all_counted)
    return _assemble(prompt, chunks, ended=ended)


def _assemble(prompt: Prompt, chunks: Sequence[Chunk], *, ended: bool) -> Reply:
    by_index: dict[int, list[Choice]] = defaultdict(list)
    for chunk in chunks:
        for choice in chunk.choices or ():
            by_index[choice.index or 0].append(choice)
    choices = [by_index[index] for index in sorted(by_index)]
    messages = [m for steps in choices for step in steps for m in (step.delta, step.message) if m]
    partials = [partial for steps in choices for partial in _calls_of(steps)]
    if ended and not all(partial.name for partial in partials):
        raise Unreadable("a tool call has no name")
    hosted = _provider_calls(prompt, chunks, messages)
    calls = [(partial.call(), ended or partial.has_whole_arguments()) for partial in partials]
    calls += [(call, ended) for call in hosted]
    usage = next((chunk.usage for chunk in reversed(chunks) if not is_blank(chunk.usage)), None)
    failure = next(filter(None, (chunk.failure for chunk in chunks)), None)
    if ended and is_blank(messages) and not any(step.finish_reason for steps in choices for step in steps):
        failure = failure or EMPTY_REPLY
    for step in (step for steps in choices for step in steps):
        failure = failure or missing_call(step.finish_reason, has_calls=bool(calls))
    return Reply(
        id=next((chunk.id for chunk in chunks if chunk.id), ""),
        model=next((chunk.model for chunk in chunks if chunk.model), ""),
        text="\n".join(filter(None, map(_text, choices))),
        calls=tuple(call for call, finished in calls if finished),
        usage=Usage(tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens")),
        complete=ended,
        unknown=tuple(dict.fromkeys(_unknown(chunks, messages))),
        unfinished=tuple(call for call, finished in calls if not finished),
        failure=failure,
    )


def pieces_of(message: ChatMessage) -> list[CallPiece]:
    pieces = [piece for piece in message.tool_calls or () if not (is_blank(piece) or _is_foreign(piece))]
    legacy = unless_blank(message.function_call)
    if legacy and all(piece.function != legacy for piece in pieces):
        pieces.append(CallPiece(-1, legacy.name, function=legacy))
    return pieces


def _is_foreign(piece: CallPiece) -> bool:
    is_known = (piece.type or "function").endswith(("function", "custom"))
    return not is_known and is_blank([piece.function, piece.custom])


def _calls_of(steps: list[Choice]) -> list[PartialCall]:
    """The calls of one choice. Some hosts send the message so far beside each delta, or in place of the last one."""
    streamed, whole = PartialCalls(), PartialCalls()
    for step in steps:
        for piece in pieces_of(step.delta or ChatMessage()):
            streamed.add(piece, whole=False)
    repeats = any(step.delta for step in steps)
    given = [pieces for step in steps if step.message and (pieces := pieces_of(step.message))]
    for pieces in given[-1:] if repeats else given:
        for piece in pieces:
            whole.add(piece, whole=True)
    seen = {to_json(partial.call()) for partial in streamed.all()}
    return streamed.all() + [partial for partial in whole.all() if to_json(partial.call()) not in seen]


def _text(steps: list[Choice]) -> str:
    said = "".join(_content(step.delta) for step in steps if step.delta)
    return said or next(
        (_content(step.message) for step in reversed(steps) if step.message and step.message.content), ""
    )


def _content(message: ChatMessage) -> str:
    if not isinstance(message.content, list):
        return message.content or ""
    return text_of([p if isinstance(p, str) else p.type == "text" and p.text for p in message.content])


def _unknown(chunks: Sequence[Chunk], messages: Sequence[ChatMessage]) -> Iterator[str]:
    for chunk in chunks:
        if chunk.choices is None and not (chunk.id or chunk.usage or chunk.failure or chunk.type == "ping"):
            yield chunk.type or "chunk without choices"
    for message in messages:
        parts = filter(unless_blank, message.content) if isinstance(message.content, list) else ()
        notes = filter(unless_blank, message.annotations or ())
        yield from (part.type for part in parts if isinstance(part, Typed) and part.type not in _INERT_PARTS)
        yield from (note.type for note in notes if note.type not in _ANNOTATIONS)
        yield from (piece.type or "" for piece in message.tool_calls or () if _is_foreign(piece))


def _provider_calls(
    prompt: Prompt, chunks: Sequence[Chunk], messages: Sequence[ChatMessage]
) -> list[ToolCall]:
    """The tools that a compatible host ran itself.

    The API has no place for them, so their traces vary. One use can leave several, and the most exact kind is taken.
    """
    calls = _executed(messages) or _counted(prompt, chunks)
    cites = any(not is_blank([chunk.citations, chunk.search_results]) for chunk in chunks) or any(
        note.type == "url_citation" for message in messages for note in message.annotations or ()
    )
    if cites and not calls:
        calls = counted_calls({_offered_name(prompt, "web_search"): 1})
    retrieved = any(isinstance(m.context, dict) and m.context.get("citations") is not None for m in messages)
    return calls + counted_calls({"data_sources": int(retrieved)})


def _executed(messages: Sequence[ChatMessage]) -> list[ToolCall]:
    """The calls in Groq's `executed_tools`. A stream gives each twice: as it starts, and with its output."""
    tools = (tool for message in messages for tool in message.executed_tools or () if not is_blank(tool))
    latest = {(tool.type, ~at if tool.index is None else tool.index): tool for at, tool in enumerate(tools)}
    return [ToolCall("", tool.type, arguments_from(tool.arguments), "provider") for tool in latest.values()]


def _counted(prompt: Prompt, chunks: Sequence[Chunk]) -> list[ToolCall]:
    """The calls that only the usage shows."""
    usage = {name: n for chunk in chunks for name, n in (chunk.usage or {}).items() if not is_blank(n)}
    counters: dict[str, Json] = {"web_search_requests": usage.get("num_search_queries")}
    for name in ("server_tool_use", "server_tool_use_details"):
        counters |= as_record(usage.get(name, {}), dict[str, Json])
    named = {_offered_name(prompt, tool): count for tool, count in requests_by_tool(counters).items()}
    others = [tool for tool in prompt.provider_tools if tool not in named]
    unnamed = others[0] if len(others) == 1 else "server_tool"
    calls = counted_calls(named)
    return calls + counted_calls({unnamed: counters.get("tool_calls_executed")})[len(calls) :]


def _offered_name(prompt: Prompt, tool: str) -> str:
    """The name under which the request offered the tool. A host may add a prefix, as in `openrouter:web_search`."""
    return next((name for name in prompt.provider_tools if name.endswith(f":{tool}")), tool)
