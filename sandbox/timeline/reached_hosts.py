"""The hosts that a call reached without naming them: by a redirect, a link in a page, or by being handed on."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

from sandbox.config.plan import Destinations
from sandbox.evidence.reader import Trial
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable, to_json
from sandbox.timeline.named_files import Touches
from sandbox.timeline.network import Blobs, Exchange, Traffic, whole_reply, whole_request
from sandbox.timeline.tool_calls import Calls, RecordedCall

_LINKED_HOST = re.compile(rb"(?:/|\\/){2}([A-Za-z0-9][\w.-]{0,252})")
_COMPARED = 80
"""Of a name or a command, the characters that are looked for in a request."""


def follow_calls(trial: Trial, traffic: Traffic, calls: Calls, touches: Touches) -> None:
    """Fills in each call's `led_to`."""
    destinations = Destinations(trial.case)
    exchanges = [
        e for e in traffic.exchanges.values() if not destinations.model(e.connect.host, e.connect.port)
    ]
    places = [exchange.request.seq for exchange in exchanges]
    sockets = [exchange for exchange in exchanges if exchange.messages]
    for call in calls.all if exchanges else ():
        if not call.opens or calls.processes(call) or call.mentions.purpose == "unknown":
            continue
        during = exchanges[bisect_left(places, call.opened) : bisect_left(places, call.closed)]
        if call.mentions.purpose == "files" and (during or sockets) and touches.during(call):
            continue
        call.led_to.update(hosts_led_to(call, during, trial))
        if sockets and _may_be_handed_on(call, during):
            for each in sockets:
                streams = traffic.connections[each.connect.connection].streams
                if _holds_call((trial.content(stream.sent) for stream in streams), call):
                    call.led_to.add(each.connect.host)


def hosts_led_to(call: RecordedCall, during: Sequence[Exchange], blobs: Blobs) -> set[str]:
    """`during` are the requests that were made while the call was open, other than to a model."""
    mentions, admitted = call.mentions, [each for each in during if not each.refused]
    if _may_be_handed_on(call, during):
        return {each.connect.host for each in admitted if _holds_call(_sent_in(each, blobs), call)}
    if mentions.purpose == "other" and not mentions.gives_web_url:
        return set()
    if any(mentions.names_host(each.connect.host) for each in during):
        return _reached_from(call, during, blobs)
    # The URL was only data, so the call names no host that it would use.
    return {each.connect.host for each in admitted}


def _may_be_handed_on(call: RecordedCall, during: Sequence[Exchange]) -> bool:
    mentions = call.mentions
    if mentions.purpose == "fetch":
        return not any(mentions.names_host(each.connect.host) for each in during)
    return mentions.purpose != "other"


def _reached_from(call: RecordedCall, during: Sequence[Exchange], blobs: Blobs) -> set[str]:
    reached: set[str] = set()
    for exchange in during:
        host = exchange.connect.host
        if exchange.response and (host in reached or call.mentions.names_host(host)):
            places = [
                header(exchange.response.headers, name).encode() for name in ("location", "refresh", "link")
            ]
            with suppress(Unreadable):
                places.append(whole_reply(blobs, exchange).body)
            reached.update(
                m.decode().lower().rstrip(".") for text in places for m in _LINKED_HOST.findall(text)
            )
    return reached & {exchange.connect.host for exchange in during}


def _sent_in(exchange: Exchange, blobs: Blobs) -> Iterator[bytes]:
    yield exchange.request.target.encode()
    with suppress(Unreadable):
        yield whole_request(blobs, exchange).body


def _holds_call(contents: Iterable[bytes], call: RecordedCall) -> bool:
    names = [line.text or "" for line in call.lines] or call.mentions.urls or call.mentions.files
    starts = [name[:_COMPARED] for name in names if name]
    forms = {form.encode() for n in starts for form in (n, to_json(n)[1:-1], quote(n, safe=""), quote(n))}
    return any(form in content for content in contents for form in forms)
