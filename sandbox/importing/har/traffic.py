"""A HAR's entries as events, in the order of their times."""

import ipaddress
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter

from sandbox.evidence import events as e
from sandbox.importing.har import shapes
from sandbox.importing.har.entries import PORTS, Entry, decode
from sandbox.importing.har.omissions import omissions
from sandbox.importing.har.secrets import without_secrets
from sandbox.importing.recorded import Recorded, Store, Timed, gap
from sandbox.spec.hosts import endpoint, is_address
from sandbox.wire import apis
from sandbox.wire.json_values import Unreadable, parse

LOOPBACK_MODEL = "model.localhost"
"""No scenario can have its model on loopback, so such a model is recorded under this name."""
_NEVER_SENT = ("data", "blob", "about")


def read(document: bytes) -> Recorded:
    listed = parse(document, shapes.Archive).log.entries
    entries: list[Entry] = []
    unknown: list[str] = []
    for number, raw in enumerate(listed, 1):
        try:
            entry = parse(bytes(raw), shapes.Entry)
            scheme, slashes, _ = entry.request.url.lower().partition("://")
            if scheme.partition(":")[0] in _NEVER_SENT:
                continue
            if slashes and scheme not in PORTS:
                unknown.append(f"entry {number} has a URL that is neither HTTP nor WebSocket")
            else:
                entries.append(decode(entry))
        except Unreadable as error:
            raise Unreadable(f"entry {number}: {error}") from None
    if not entries:
        raise Unreadable("the HAR holds no HTTP request")
    models = tuple(dict.fromkeys(endpoint(_host(each), each.port) for each in entries if _is_inference(each)))
    remarks = [
        f"Taken for models: {', '.join(models) or 'no host, as none shows a known inference endpoint'}."
    ]
    if local := len(listed) - len(entries) - len(unknown):
        remarks.append(f"Entries left out, since data:, blob: and about: URLs send nothing: {local:,}.")
    return Recorded(partial(_events, entries, unknown), models=models, remarks=tuple(remarks))


def _is_inference(entry: Entry) -> bool:
    return entry.asks_model or apis.counts_tokens(entry.request.method, entry.request.target)


def _host(entry: Entry) -> str:
    host = entry.host
    is_loopback = host == "localhost" or (is_address(host) and ipaddress.ip_address(host).is_loopback)
    return LOOPBACK_MODEL if is_loopback and _is_inference(entry) else host


def _events(entries: list[Entry], unknown: Sequence[str], store: Store) -> Iterator[Timed]:
    timed: list[Timed] = []
    for number, (entry, stored) in enumerate(zip(entries, without_secrets(entries), strict=True), 1):
        timed += _exchange(number, _host(entry), stored, store)
        timed += ((entry.ended_at, gap(reason)) for reason in omissions(entry, stored))
    timed.sort(key=itemgetter(0))
    timed += [(timed[-1][0], event) for event in (*map(gap, unknown), e.Finish(None, None, None))]
    return ((time - timed[0][0], event) for time, event in timed)


def _exchange(number: int, host: str, entry: Entry, store: Store) -> Iterator[Timed]:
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
