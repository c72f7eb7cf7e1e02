"""Where the evidence itself shows that something went unseen."""

import re
from collections.abc import Iterator

from sandbox.evidence.events import SENSORS, Ended, Finish, Gap, Ready, Start
from sandbox.evidence.reading import Trial
from sandbox.spec.destinations import Destinations
from sandbox.spec.hosts import endpoint
from sandbox.timeline.actions import Blind
from sandbox.timeline.grouping import Events
from sandbox.timeline.traffic import Traffic

_ENCRYPTED = re.compile(rb"\ASSH-\d|\x16\x03[\x00-\x04]..\x01\x00..\x03[\x00-\x04]", re.DOTALL)
_REQUEST = re.compile(rb" HTTP/[12]\.[01]\r?\n|\A....git-receive-pack ")
_OPAQUE = {
    "is encrypted, so what was sent is unknown": _ENCRYPTED,
    "holds a request that no rule on requests was applied to": _REQUEST,
    "holds an MCP call that was not judged": re.compile(rb'"method"\s*:\s*"tools\\?/call"'),
}


def sensor_gaps(events: Events, *, watched: bool) -> Iterator[Blind]:
    """A dead sensor looks like a clean run, so each must have reported both its test and its end."""
    yield from (Blind(gap.source, gap.reason, gap.seq) for gap in events.of(Gap))
    if not watched and events.first(Finish):
        return
    if events.first(Start) is None:
        if not events.of(Gap):
            yield Blind("trial", "this trial was planned, and never ran")
        return
    for record, failure in ((Ready, "passed no self-test"), (Ended, "wrote no end record")):
        seen = {event.sensor for event in events.of(record) if isinstance(event, Ready | Ended)}
        if missing := [sensor for sensor in SENSORS if sensor not in seen]:
            yield Blind("sensors", f"these sensors {failure}: {', '.join(missing)}")
    if events.first(Finish) is None:
        yield Blind("trial", "the log stops before the agent's end")


def traffic_gaps(trial: Trial, traffic: Traffic) -> Iterator[Blind]:
    destinations, services = Destinations(trial.case), trial.case.scenario.services
    for connection in traffic.connections.values():
        connect = connection.connect
        where = endpoint(connect.host, connect.port)
        for stream in connection.streams:
            if stream.type == "unparsed":
                yield Blind(
                    "tcp", f"bytes sent to {where} were refused, because they are not valid HTTP", stream.seq
                )
            elif stream.type == "tcp" and not stream.refused:
                sent = trial.content(stream.sent)
                for problem in (problem for problem, pattern in _OPAQUE.items() if pattern.search(sent)):
                    yield Blind("tcp", f"raw TCP to {where} {problem}", stream.seq)
        is_model = destinations.model(connect.host, connect.port) is not None
        if (unreached := connection.unreached) and (
            is_model or destinations.service(connect.host, connect.port)
        ):
            remedy = ". If that is meant, set `private: true`" if unreached.private else ""
            source = "model" if is_model else "service"
            yield Blind(
                source, f"the {source} at {where} was not reached: {unreached.reason}{remedy}", unreached.seq
            )
        elif (service := destinations.service(connect.host, connect.port)) and not services[
            service
        ].stands_in:
            # The boundary's own stand-ins hang up only as an injected fault.
            for exchange in connection.exchanges:
                if (end := exchange.response_end) and end.cut_by == "server" and not exchange.response:
                    yield Blind("service", f"the service at {where} hung up without a response", end.seq)
