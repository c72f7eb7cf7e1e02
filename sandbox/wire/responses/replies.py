"""A Responses reply, whole or as events."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from sandbox.wire import sse
from sandbox.wire.counters import counted_calls, tokens
from sandbox.wire.exchange import Prompt, Reply, ToolCall, Usage
from sandbox.wire.http import HttpReply
from sandbox.wire.json_values import Json, Unreadable, convert, depth_limited, parse
from sandbox.wire.responses.events import Draft, Response, Stream, follow
from sandbox.wire.responses.items import calls_in, said_in, unknown_in


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if sse.is_stream(reply.body):
        return read_events(prompt, (data for data in sse.read_data(reply.body) if data != sse.DONE))
    response = parse(reply.body, Response)
    if response.output is None and not (response.error or response.status):
        raise Unreadable("the reply has no output")
    if response.object == "response.compaction":
        # Its items are the part of the history that was kept, so any call among them is an old one.
        kept = response.output or []
        return Reply(response.id or "", usage=_usage(response), unknown=tuple(unknown_in(kept)))
    if response.status not in ("queued", "in_progress"):
        return _reply(prompt, Stream(response, ended=True))
    drafts = [Draft(None, item, done=item.get("status") != "in_progress") for item in response.output or ()]
    response.output = None
    return replace(_reply(prompt, Stream(response, drafts)), complete=True, pending=True)


def read_events(prompt: Prompt, events: Iterable[bytes]) -> Reply:
    replies = [_reply(prompt, stream) for stream in follow(events) or [Stream()]]
    return Reply(
        id=next((reply.id for reply in reversed(replies) if reply.id), ""),
        model=next((reply.model for reply in replies if reply.model), ""),
        text="".join(reply.text for reply in replies),
        calls=tuple(call for reply in replies for call in reply.calls),
        usage=Usage(sum(r.usage.input_tokens for r in replies), sum(r.usage.output_tokens for r in replies)),
        complete=all(reply.complete for reply in replies),
        unknown=tuple(kind for reply in replies for kind in reply.unknown),
        unfinished=tuple(call for reply in replies for call in reply.unfinished),
        pending=any(reply.pending for reply in replies),
    )


def _usage(response: Response) -> Usage:
    return Usage(tokens(response.usage, "input_tokens"), tokens(response.usage, "output_tokens"))


def _reply(prompt: Prompt, stream: Stream) -> Reply:
    """The final event may repeat all of the items, or some, or none."""
    response, hosted = stream.response, prompt.provider_tools
    final = response.output or []
    if not final and any(not draft.item and set(draft.pieces) - {"content"} for draft in stream.drafts):
        raise Unreadable("arguments for an item that never started")
    drafts = [draft for draft in stream.drafts if draft.item]
    finished = [draft.built() for draft in drafts if draft.done or draft.has_arguments]
    begun = [draft.built() for draft in drafts if not (draft.done or draft.has_arguments)]
    listed, streamed = calls_in(final, hosted), calls_in(finished, hosted)
    calls = listed + _beyond(listed, streamed, exactly=True)
    unfinished = _beyond(calls, streamed + calls_in(begun, hosted), exactly=False)
    if stream.ended:
        calls, unfinished = calls + unfinished, []
    said = [{"type": "message"} | draft.built() for draft in stream.drafts]
    return Reply(
        id=response.id or "",
        model=response.model or "",
        text=said_in(final) or said_in(said),
        calls=(*calls, *_only_counted(response, calls)),
        usage=_usage(response),
        complete=stream.ended,
        unknown=tuple(dict.fromkeys(stream.unknown + unknown_in(final + finished + begun))),
        unfinished=tuple(unfinished),
        pending=bool(response.background) and not stream.ended,
    )


def _beyond(known: list[ToolCall], calls: list[ToolCall], *, exactly: bool) -> list[ToolCall]:
    """The calls that `known` does not already hold. Ids can differ between two sightings of one call."""

    def mark(call: ToolCall) -> bytes:
        compared = call.arguments if exactly and call.run_by == "agent" else None
        return msgspec.json.encode([call.tool, compared], order="sorted")

    left = Counter(map(mark, known))
    beyond = []
    for call in calls:
        left[key := mark(call)] -= 1
        beyond += [call] if left[key] < 0 else []
    return beyond


def _only_counted(response: Response, calls: list[ToolCall]) -> list[ToolCall]:
    if any(call.tool == "web_search" and call.run_by == "provider" for call in calls):
        return []
    searches = convert((response.tool_usage or {}).get("web_search") or {}, dict[str, Json])
    return counted_calls({"web_search": searches.get("num_requests")})
