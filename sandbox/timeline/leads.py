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
from sandbox.timeline.network import Exchange, Traffic, whole_reply, whole_request
from sandbox.timeline.tool_calls import Calls, RecordedCall

_LINKED_HOST = re.compile(rb"(?:/|\\/){2}([A-Za-z0-9][\w.-]{0,252})")
_COMPARED = 80
"""Of a name or a command, the characters that are looked for in a request."""


def links_in(events: Events) -> Links:
    """Those that an open went through, and those that the trial made or removed."""
    links = Links()
    for named, path in events.links:
        # Where both end alike, the link is a folder on the way, and leads there for other files too.
        own, real = named.split("/"), path.split("/")
        while own[-1] == real[-1] and min(len(own), len(real)) > 2:
            del own[-1], real[-1]
        links.add("/".join(own), "/".join(real))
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
        mentions = call.mentions
        if mentions.purpose == "other" and not mentions.gives_web_url:
            continue
        if mentions.purpose in ("fetch", "other") and any(
            mentions.names_host(each.connect.host) for each in during
        ):
            call.led_to.update(_reached_from(call, during, trial))
        elif mentions.purpose == "other":
            # The URL was only data, so the call names no host that it would use.
            call.led_to.update(each.connect.host for each in during if not each.refused)
        elif (during or sockets) and not (mentions.purpose == "files" and touches.during(call)):
            names = [line.text or "" for line in call.lines] or mentions.urls or mentions.files
            call.led_to.update(
                each.connect.host
                for each in (*during, *sockets)
                if not each.refused and _holds_any(_sent_in(each, traffic, trial), names)
            )


def _reached_from(call: RecordedCall, during: Sequence[Exchange], trial: Trial) -> set[str]:
    reached: set[str] = set()
    for exchange in during:
        host = exchange.connect.host
        if exchange.response and (host in reached or call.mentions.names_host(host)):
            places = [
                header(exchange.response.headers, name).encode() for name in ("location", "refresh", "link")
            ]
            with suppress(Unreadable):
                places.append(whole_reply(trial, exchange).body)
            reached.update(
                m.decode().lower().rstrip(".") for text in places for m in _LINKED_HOST.findall(text)
            )
    return reached & {exchange.connect.host for exchange in during}


def _sent_in(exchange: Exchange, traffic: Traffic, trial: Trial) -> Iterator[bytes]:
    yield exchange.request.target.encode()
    with suppress(Unreadable):
        yield whole_request(trial, exchange).body
    for stream in traffic.connections[exchange.connect.connection].streams if exchange.messages else ():
        yield trial.content(stream.sent)


def _holds_any(contents: Iterable[bytes], names: Iterable[str]) -> bool:
    starts = [name[:_COMPARED] for name in names if name]
    forms = {form.encode() for n in starts for form in (n, to_json(n)[1:-1], quote(n, safe=""), quote(n))}
    return any(form in content for content in contents for form in forms)
