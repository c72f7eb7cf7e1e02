"""Where the names in a call led: to files by links, and to hosts by redirects and pages, or by being handed on."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from urllib.parse import quote

from sandbox.config.plan import Destinations
from sandbox.evidence.events import Attempt, Change
from sandbox.evidence.reader import Trial
from sandbox.policy.actions import FileAction
from sandbox.policy.mentions import Links
from sandbox.providers.http import header
from sandbox.providers.json_values import Unreadable, to_json
from sandbox.timeline.events import Events
from sandbox.timeline.network import Blobs, Exchange, Traffic, whole_reply, whole_request
from sandbox.timeline.tool_calls import Calls, RecordedCall

_LINKED_HOST = re.compile(rb"(?:/|\\/){2}([A-Za-z0-9][\w.-]{0,252})")
_COMPARED = 80
"""Of a name or a command, the characters that are looked for in a request."""


def links_in(events: Events) -> Links:
    """Those that an open went through, and those that the trial made or removed."""
    links = Links()
    for named, path in events.links:
        links.add_opened(named, path)
    for change in events.of(Change):
        for state in (change.before, change.after):
            if state and state.link:
                links.add(
                    change.path,
                    posixpath.normpath(posixpath.join(posixpath.dirname(change.path), state.link)),
                )
    return links


class Touches:
    """What was done to the files that calls name."""

    def __init__(self, files: Iterable[FileAction], events: Events, calls: Calls, links: Links) -> None:
        self._files, self._events, self._calls, self._links = files, events, calls, links

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, FileAction]]]:
        wanted = {name for call in self._calls.all if call.opens for name in call.mentions.paths.last_names}
        tries = (FileAction("read", e.path, seq=e.seq, process=e.process) for e in self._events.of(Attempt))
        found: dict[str, list[tuple[str, FileAction]]] = defaultdict(list)
        for action in chain(self._files, tries):
            for path in self._links.names_of(action.path):
                if (name := path.rpartition("/")[2]) in wanted:
                    found[name].append((path, action))
        return found

    def of(self, call: RecordedCall) -> list[tuple[str, FileAction]]:
        """The actions at any time on what the call names, each after the name by which it does."""
        paths = call.mentions.paths
        candidates = (each for name in sorted(paths.last_names) for each in self._by_name.get(name, ()))
        return [(path, action) for path, action in candidates if paths.has(path)]

    def during(self, call: RecordedCall) -> list[FileAction]:
        return [action for _, action in self.of(call) if call.opened <= action.seq < call.closed]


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
