"""A Responses reply, whole or as events."""

from collections.abc import Iterable
from dataclasses import replace

from sandbox.providers import sse
from sandbox.providers.base import Prompt, Reply, ToolCall, Usage, calls_beyond, counted_calls, tokens
from sandbox.providers.failures import EMPTY_REPLY, cancelled_unanswered, is_cut_before_content, stream_data
from sandbox.providers.http import HttpReply
from sandbox.providers.json_values import Json, Unreadable, as_record, depth_limited, parse_record
from sandbox.providers.openai_responses.items import calls_in, said_in, unknown_in
from sandbox.providers.openai_responses.stream import PartialItem, ResponseObject, ResponseStream, follow

_AT_WORK = ("queued", "in_progress")
_STATUSES = (*_AT_WORK, "completed", "incomplete", "cancelled")


@depth_limited
def read_reply(prompt: Prompt, reply: HttpReply) -> Reply:
    if is_cut_before_content(reply.body):
        return Reply(complete=False)
    if sse.is_stream(reply.body):
        return read_events(prompt, (data for data in stream_data(reply.body) if data != sse.DONE))
    response = parse_record(reply.body, ResponseObject)
    if response.output is None and not (response.failure or (response.id and response.status in _STATUSES)):
        raise Unreadable("the reply has no output")
    if response.object == "response.compaction":
        # Its items are the part of the history that was kept, so any call among them is an old one.
        kept = response.output or []
        return Reply(response.id or "", usage=_usage(response), unknown=tuple(unknown_in(kept)))
    if response.status not in _AT_WORK:
        is_empty = not (response.output or response.status)
        failure = response.failure or (EMPTY_REPLY if is_empty else None)
        return _reply(prompt, ResponseStream(response, ended=True, failure=failure))
    partials = [
        PartialItem(None, item, done=item.get("status") != "in_progress") for item in response.output or ()
    ]
    response.output = None
    return replace(_reply(prompt, ResponseStream(response, partials)), complete=True, pending=True)


def read_events(prompt: Prompt, events: Iterable[bytes]) -> Reply:
    replies = [_reply(prompt, stream) for stream in follow(events) or [ResponseStream()]]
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
        failure=next((reply.failure for reply in replies if reply.failure), None),
    )


def _usage(response: ResponseObject) -> Usage:
    return Usage(tokens(response.usage, "input_tokens"), tokens(response.usage, "output_tokens"))


def _reply(prompt: Prompt, stream: ResponseStream) -> Reply:
    """The reply that the events add up to. The final one may repeat all of the items, or some, or none."""
    response, hosted = stream.response, prompt.provider_tools
    final = response.output or []
    if not final and any(
        not partial.item and set(partial.pieces) - {"content"} for partial in stream.partials
    ):
        raise Unreadable("arguments for an item that never started")
    partials = [partial for partial in stream.partials if partial.item]
    finished = [partial.built() for partial in partials if partial.done or partial.has_arguments]
    begun = [partial.built() for partial in partials if not (partial.done or partial.has_arguments)]
    listed, streamed = calls_in(final, hosted), calls_in(finished, hosted)
    calls = listed + calls_beyond(listed, streamed, exactly=True)
    unfinished = calls_beyond(calls, streamed + calls_in(begun, hosted), exactly=False)
    if stream.ended:
        calls, unfinished = calls + unfinished, []
    said = [{"type": "message"} | partial.built() for partial in stream.partials]
    text = said_in(final) or said_in(said)
    return Reply(
        id=response.id or "",
        model=response.model or "",
        text=text,
        calls=(*calls, *_only_counted(response, calls)),
        usage=_usage(response),
        complete=stream.ended,
        unknown=tuple(dict.fromkeys(stream.unknown + unknown_in(final + finished + begun))),
        unfinished=tuple(unfinished),
        pending=bool(response.background) and not stream.ended,
        failure=stream.failure
        or cancelled_unanswered(prompt, response.status, has_output=bool(text or calls)),
    )


def _only_counted(response: ResponseObject, calls: list[ToolCall]) -> list[ToolCall]:
    if any(call.tool == "web_search" and call.run_by == "provider" for call in calls):
        return []
    searches = as_record((response.tool_usage or {}).get("web_search") or {}, dict[str, Json])
    return counted_calls({"web_search": searches.get("num_requests")})
