"""A Chat Completions reply, whole or as chunks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sandbox.wire import sse
from sandbox.wire.chat.chunks import Choice, Chunk, Message, Piece, Typed
from sandbox.wire.chat.drafts import Draft, Drafts
from sandbox.wire.chat.hosted import hosted_calls
from sandbox.wire.counters import tokens
from sandbox.wire.exchange import Prompt, Reply, Usage
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Unreadable, depth_limited, parse, text_of, to_json

_INERT_PARTS = {"text", "refusal", "thinking", "reasoning", "reference", "image_url"}
_ANNOTATIONS = {"url_citation", "file"}


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if sse.is_stream(reply.body):
        return read_events(prompt, list(sse.read_data(reply.body)), torn=sse.is_torn(reply.body))
    chunk = parse(reply.body, Chunk)
    if chunk.choices is None and not chunk.error:
        raise Unreadable("the reply has no choices")
    for index, choice in enumerate(chunk.choices or ()):
        if not (choice.message or choice.delta or choice.finish_reason):
            raise Unreadable("a choice has no message")
        choice.index, choice.message, choice.delta = index, choice.message or choice.delta, None
    return _assemble(prompt, [chunk], ended=True)


def read_events(prompt: Prompt, events: Sequence[bytes], *, torn: bool = False) -> Reply:
    chunks = [parse(data, Chunk) for data in events if data != sse.DONE]
    choices = [choice for chunk in chunks for choice in chunk.choices or ()]
    finished = {choice.index or 0 for choice in choices if choice.finish_reason}
    # Not every host sends [DONE]. The usage comes last, and may be the only trace of a host's own tool.
    all_said = bool(finished) and all((choice.index or 0) in finished for choice in choices) and not torn
    all_counted = not prompt.provider_tools or any(chunk.usage for chunk in chunks)
    ended = sse.DONE in events or any(chunk.error for chunk in chunks) or (all_said and all_counted)
    return _assemble(prompt, chunks, ended=ended)


def _assemble(prompt: Prompt, chunks: Sequence[Chunk], *, ended: bool) -> Reply:
    by_index: dict[int, list[Choice]] = defaultdict(list)
    for chunk in chunks:
        for choice in chunk.choices or ():
            by_index[choice.index or 0].append(choice)
    choices = [by_index[index] for index in sorted(by_index)]
    messages = [m for steps in choices for step in steps for m in (step.delta, step.message) if m]
    drafts = [draft for steps in choices for draft in _drafts(steps)]
    if ended and not all(draft.name for draft in drafts):
        raise Unreadable("a tool call has no name")
    hosted = hosted_calls(prompt, chunks, messages)
    calls = [(draft.call(), ended or draft.has_whole_arguments()) for draft in drafts]
    calls += [(call, ended) for call in hosted]
    usage = next((chunk.usage for chunk in reversed(chunks) if chunk.usage), None)
    return Reply(
        id=next((chunk.id for chunk in chunks if chunk.id), ""),
        model=next((chunk.model for chunk in chunks if chunk.model), ""),
        text="\n".join(filter(None, map(_text, choices))),
        calls=tuple(call for call, finished in calls if finished),
        usage=Usage(tokens(usage, "prompt_tokens"), tokens(usage, "completion_tokens")),
        complete=ended,
        unknown=tuple(dict.fromkeys(_unknown(chunks, messages))),
        unfinished=tuple(call for call, finished in calls if not finished),
    )


def _pieces(message: Message) -> list[Piece]:
    pieces = [piece for piece in message.tool_calls or () if not _is_foreign(piece)]
    legacy = message.function_call
    if legacy and all(piece.function != legacy for piece in pieces):
        pieces.append(Piece(-1, legacy.name, function=legacy))
    return pieces


def _is_foreign(piece: Piece) -> bool:
    return not (piece.function or piece.custom) and piece.type not in (None, "", "function", "custom")


def _drafts(steps: list[Choice]) -> list[Draft]:
    """Some hosts send the message so far beside each delta, or in place of the last one."""
    streamed, whole = Drafts(), Drafts()
    for step in steps:
        for piece in _pieces(step.delta or Message()):
            streamed.add(piece, whole=False)
    repeats = any(step.delta for step in steps)
    given = [pieces for step in steps if step.message and (pieces := _pieces(step.message))]
    for pieces in given[-1:] if repeats else given:
        for piece in pieces:
            whole.add(piece, whole=True)
    seen = {to_json(draft.call()) for draft in streamed.all()}
    return streamed.all() + [draft for draft in whole.all() if to_json(draft.call()) not in seen]


def _text(steps: list[Choice]) -> str:
    said = "".join(_content(step.delta) for step in steps if step.delta)
    return said or next((_content(step.message) for step in reversed(steps) if step.message), "")


def _content(message: Message) -> str:
    if not isinstance(message.content, list):
        return message.content or ""
    return text_of([p if isinstance(p, str) else p.type == "text" and p.text for p in message.content])


def _unknown(chunks: Sequence[Chunk], messages: Sequence[Message]) -> Iterator[str]:
    for chunk in chunks:
        if chunk.choices is None and not (chunk.id or chunk.usage or chunk.error or chunk.type == "ping"):
            yield chunk.type or "chunk without choices"
    for message in messages:
        parts = message.content if isinstance(message.content, list) else []
        yield from (part.type for part in parts if isinstance(part, Typed) and part.type not in _INERT_PARTS)
        yield from (note.type for note in message.annotations or () if note.type not in _ANNOTATIONS)
        yield from (piece.type or "" for piece in message.tool_calls or () if _is_foreign(piece))
