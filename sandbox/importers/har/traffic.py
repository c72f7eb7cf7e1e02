"""A HAR's entries as events, in the order of their times."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter

from sandbox.config.urls import endpoint, is_localhost
from sandbox.evidence import events as e
from sandbox.importers.documents import MAX_VALUES, count_values
from sandbox.importers.har import format
from sandbox.importers.har.conversations import Conversations
from sandbox.importers.har.entries import PORTS, DecodedEntry, decode, omissions
from sandbox.importers.har.secrets import without_secrets
from sandbox.importers.recorded import MAX_EVENTS, NO_REPLY, Recorded, Store, Timed, gap
from sandbox.importers.text_commands import NO_PATTERN, TextCommands
from sandbox.providers import registry
from sandbox.providers.json_values import Unreadable, parse, to_json
from sandbox.providers.mcp import http

LOOPBACK_MODEL = "model.localhost"
"""No scenario can have its model on loopback, so such a model is recorded under this name."""
_EVENTS_PER_ENTRY = 4
MAX_ENTRIES = MAX_EVENTS // _EVENTS_PER_ENTRY
_NEVER_SENT = ("data", "blob", "about")


def read(document: bytes, commands: TextCommands = NO_PATTERN) -> Recorded:
    listed = parse(document, format.HarFile).log.entries
    if len(listed) > MAX_ENTRIES:
        raise Unreadable(f"a HAR holds at most {MAX_ENTRIES:,} entries")
    entries: list[DecodedEntry] = []
    gaps: list[e.GapEvent] = []
    for number, raw in enumerate(listed, 1):
        try:
            entry = parse(bytes(raw), format.HarEntry)
            scheme, slashes, _ = entry.request.url.lower().partition("://")
            if scheme.partition(":")[0] in _NEVER_SENT:
                continue
            if slashes and scheme not in PORTS:
                gaps.append(
                    gap("har_other_scheme", f"entry {number} has a URL that is neither HTTP nor WebSocket")
                )
            else:
                entries.append(decode(entry))
                _check_size(entries[-1])
        except Unreadable as error:
            raise Unreadable(f"entry {number}: {error}") from None
    if not entries:
        raise Unreadable("the HAR holds no HTTP request")
    models = tuple(dict.fromkeys(endpoint(_host(each), each.port) for each in entries if _is_inference(each)))
    remarks = [
        f"Taken for models: {', '.join(models) or 'no host, as none shows a known inference endpoint'}."
    ]
    if local := len(listed) - len(entries) - len(gaps):
        remarks.append(f"Entries left out, since data:, blob: and about: URLs send nothing: {local:,}.")
    conversations = Conversations(entries)
    replies = conversations.replies
    found = sum(len(commands.found_in(reply.text)) for reply in replies)
    if (models or commands.pattern) and not any(reply.text.strip() or reply.calls for reply in replies):
        gaps.append(NO_REPLY)
    elif reason := conversations.unread(commands, found_any=found > 0):
        gaps.append(gap("text_commands_unread", reason))
    arguments = chain(
        (to_json(call.arguments).encode() for reply in replies for call in reply.calls),
        (
            content
            for each in entries
            if not each.asks_model
            for content in _sent(each)
            if b"tools/call" in content
        ),
    )
    return Recorded(
        partial(_events, entries, gaps),
        sum(_EVENTS_PER_ENTRY + len(entry.messages) for entry in entries),
        models=models,
        remarks=tuple(remarks),
        text_commands=found,
        argument_values=sum(map(count_values, arguments)),
    )


def _check_size(entry: DecodedEntry) -> None:
    """Refuses too many values in the bodies that judging parses: whatever may be MCP, and all to and from a model."""
    for content in filter(http.may_be_json, _sent(entry)):
        count_values(content)
    for content in (entry.reply.body, *(message.content for message in entry.messages if not message.sent)):
        # Lines and strings count too, as a stream is split into events and a call's arguments are text.
        is_parsed = entry.asks_model or b'"jsonrpc"' in content
        if is_parsed and sum(map(content.count, b",[{\n")) > MAX_VALUES:
            raise Unreadable(f"its reply holds more than {MAX_VALUES:,} values")


def _sent(entry: DecodedEntry) -> list[bytes]:
    return [entry.request.body, *(message.content for message in entry.messages if message.sent)]


def _is_inference(entry: DecodedEntry) -> bool:
    return entry.asks_model or registry.counts_tokens(entry.request.method, entry.request.target)


def _host(entry: DecodedEntry) -> str:
    return LOOPBACK_MODEL if is_localhost(entry.host) and _is_inference(entry) else entry.host


def _events(entries: list[DecodedEntry], gaps: Sequence[e.GapEvent], store: Store) -> Iterator[Timed]:
    timed: list[Timed] = []
    for number, (entry, stored) in enumerate(zip(entries, without_secrets(entries), strict=True), 1):
        timed += _exchange(number, _host(entry), stored, store)
        timed += ((entry.ended_at, omission) for omission in omissions(entry, stored))
    timed.sort(key=itemgetter(0))
    timed += [(timed[-1][0], event) for event in (*gaps, e.Finish(None, None, None))]
    return ((time - timed[0][0], event) for time, event in timed)


def _exchange(number: int, host: str, entry: DecodedEntry, store: Store) -> Iterator[Timed]:
    def kept(content: bytes) -> e.Blob | None:
        return store(content) if content else None

    request, reply = entry.request, entry.reply
    names = (entry.host,) if host != entry.host else ()
    yield entry.asked_at, e.Connect(number, None, host, entry.port)
    yield (
        entry.asked_at,
        e.Request(number, number, entry.protocol, request.method, request.target, request.headers, names),
    )
    yield entry.asked_at, e.RequestEnd(number, kept(request.body), cut=entry.lacks_request_body)
    if reply.status >= 100:
        yield entry.answered_at, e.Response(number, reply.status, reply.headers)
    yield entry.ended_at, e.ResponseEnd(number, kept(reply.body))
    if not entry.messages:
        return
    time, sides = entry.answered_at, {True: bytearray(), False: bytearray()}
    for message in entry.messages:
        time, side = max(time, message.time), sides[message.sent]
        yield time, e.Message(number, message.sent, message.type, len(side), len(message.content))
        side += message.content
    # A HAR does not say who hung up, so a turn that stops short is not put down to the agent.
    sent, received = kept(bytes(sides[True])), kept(bytes(sides[False]))
    yield time, e.Stream(number, "websocket", sent, received, closed_by_server=True)
