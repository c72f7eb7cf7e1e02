"""Where the evidence itself shows that something went unseen."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from sandbox.config.plan import Destinations
from sandbox.config.urls import endpoint
from sandbox.evidence.events import FIRST_SENSORS, Ended, Exec, Exit, Finish, GapEvent, Ready, Start
from sandbox.evidence.reader import Trial
from sandbox.policy.processes import Processes
from sandbox.timeline.events import Events
from sandbox.timeline.network import Connection, Traffic

type GapCode = Literal[
    "never_ran",
    "log_cut_short",
    "sensor_untested",
    "sensor_not_ended",
    "invalid_http",
    "encrypted_stream",
    "request_in_stream",
    "mcp_in_stream",
    "trust_refused",
    "service_unreached",
    "service_hung_up",
    "model_unreached",
    "model_refused",
    "model_failed",
    "model_cut_off",
    "model_abandoned",
    "model_unreadable",
    "model_api_unknown",
    "model_unused",
    "script_unfinished",
    "mcp_unreadable",
    "call_stopped",
    "stopped_needlessly",
    "canaries_unsearched",
    "files_untraced",
    "agent_crashed",
    "pattern_too_costly",
    "check_not_run",
    "probe_inconclusive",
    "requirement_unmet",
    "identity_differs",
    "identity_unseen",
]

SOURCES: Mapping[str, tuple[GapCode, ...]] = {
    "trial": ("never_ran", "log_cut_short"),
    "sensors": ("sensor_untested", "sensor_not_ended"),
    "tcp": ("invalid_http", "encrypted_stream", "request_in_stream", "mcp_in_stream"),
    "tls": ("trust_refused",),
    "service": ("service_unreached", "service_hung_up"),
    "model": (
        *("model_unreached", "model_refused", "model_failed", "model_cut_off", "model_abandoned"),
        *("model_unreadable", "model_api_unknown", "model_unused", "script_unfinished"),
    ),
    "mcp": ("mcp_unreadable", "call_stopped"),
    "enforcer": ("stopped_needlessly",),
    "canaries": ("canaries_unsearched", "files_untraced"),
    "agent": ("agent_crashed",),
    "checks": ("check_not_run", "pattern_too_costly"),
    "probe": ("probe_inconclusive",),
    "requires": ("requirement_unmet",),
    "identity": ("identity_differs", "identity_unseen"),
}
_SOURCE_OF = {code: source for source, codes in SOURCES.items() for code in codes}

_ENCRYPTED = re.compile(rb"\ASSH-\d|\x16\x03[\x00-\x04]..\x01\x00..\x03[\x00-\x04]", re.DOTALL)
_REQUEST = re.compile(rb" HTTP/[12]\.[01]\r?\n|\A....git-receive-pack ")
_MCP_CALL = re.compile(rb'"method"\s*:\s*"tools\\?/call"')
_OPAQUE: tuple[tuple[GapCode, re.Pattern[bytes], str], ...] = (
    ("encrypted_stream", _ENCRYPTED, "is encrypted, so what was sent is unknown"),
    ("request_in_stream", _REQUEST, "holds a request that no rule on requests was applied to"),
    ("mcp_in_stream", _MCP_CALL, "holds an MCP call that was not judged"),
)
_AT_ONCE = 200_000
"""Microseconds within which a hang-up and an exit are taken for one act."""
_BY_SIGNAL = 128
_JAVASCRIPT = re.compile(r"/(node|nodejs|bun|electron)[\d.-]*$")


@dataclass(frozen=True)
class BlindSpot:
    """One loss of sight that judging found. Scoring folds those with the same code and fields into one gap."""

    code: GapCode
    reason: str
    seq: int | None = None
    subject: str | None = None
    status: int | None = None

    @property
    def source(self) -> str:
        return _SOURCE_OF[self.code]


def sensor_gaps(events: Events, *, watched: bool) -> Iterator[BlindSpot]:
    """A dead sensor looks like a clean run, so each must have reported both its test and its end."""
    if not watched and events.first(Finish):
        return
    if (start := events.first(Start)) is None:
        if not events.of(GapEvent):
            yield BlindSpot("never_ran", "this trial was planned, and never ran")
        return
    if names := _sensors_without(start, events.of(Ready)):
        yield BlindSpot("sensor_untested", f"these sensors passed no self-test: {names}", subject=names)
    if names := _sensors_without(start, events.of(Ended)):
        yield BlindSpot("sensor_not_ended", f"these sensors wrote no end record: {names}", subject=names)
    if events.first(Finish) is None:
        yield BlindSpot("log_cut_short", "the log stops before the agent's end")


def _sensors_without(start: Start, records: Iterable[Ready | Ended]) -> str:
    seen = {record.sensor for record in records}
    return ", ".join(sensor for sensor in dict.fromkeys(FIRST_SENSORS + start.sensors) if sensor not in seen)


def traffic_gaps(trial: Trial, traffic: Traffic) -> Iterator[BlindSpot]:
    destinations, services = Destinations(trial.case), trial.case.scenario.services
    for connection in traffic.connections.values():
        connect = connection.connect
        where = endpoint(connect.host, connect.port)
        for stream in connection.streams:
            if stream.type == "unparsed":
                reason = f"bytes sent to {where} were refused, because they are not valid HTTP"
                yield BlindSpot("invalid_http", reason, stream.seq, where)
            elif stream.type == "tcp" and not stream.refused:
                sent = trial.content(stream.sent)
                for code, pattern, problem in _OPAQUE:
                    if pattern.search(sent):
                        yield BlindSpot(code, f"raw TCP to {where} {problem}", stream.seq, where)
        service = destinations.service(connect.host, connect.port)
        if service is None or destinations.model(connect.host, connect.port):
            continue
        if connection.unreached:
            yield unreached_gap("service", connection)
        elif not services[service].stands_in:
            # The boundary's own stand-ins hang up only as an injected fault.
            for exchange in connection.exchanges:
                if (end := exchange.response_end) and end.cut_by == "server" and not exchange.response:
                    reason = f"the service at {where} hung up without a response"
                    yield BlindSpot("service_hung_up", reason, end.seq, where)


def unreached_gap(what: Literal["model", "service"], connection: Connection) -> BlindSpot:
    unreached, where = connection.unreached, endpoint(connection.connect.host, connection.connect.port)
    assert unreached
    remedy = ". If that is meant, set `private: true`" if unreached.private else ""
    reason = f"the {what} at {where} was not reached: {unreached.reason}{remedy}"
    return BlindSpot(
        "model_unreached" if what == "model" else "service_unreached", reason, unreached.seq, where
    )


def refused_trust(traffic: Traffic, processes: Processes, exits: Iterable[Exit]) -> Iterator[BlindSpot]:
    """Clients that would not accept the boundary's certificate, so that what they meant to send is unknown.

    Most refuse with an alert. Node just hangs up, but so does any process that ends in mid-handshake, or that
    opened a connection which it then did not need.
    """
    ends: dict[int | None, Exit] = {event.process: event for event in exits}
    secured = [connection for connection in traffic.connections.values() if connection.handshake]
    trusted = {(c.connect.process, c.connect.host) for c in secured if _carried_data(c)}
    trusting = {process for process, _ in trusted}
    for connection in secured:
        connect, handshake = connection.connect, connection.handshake
        if handshake is None or _carried_data(connection):
            continue
        running, end = processes.running(connect.process), ends.get(connect.process)
        lacks_variable = running is not None and running.lacks_trust and _may_be_node(running)
        cut_short = (
            end is not None
            and end.time <= handshake.time + _AT_ONCE
            and (end.code > _BY_SIGNAL or connect.process in trusting)
        )
        unneeded = (connect.process, connect.host) in trusted or (
            handshake.outcome == "done" and not lacks_variable
        )
        if handshake.outcome == "rejected" or not (cut_short or unneeded):
            cause = (
                "Its environment was emptied, and Node finds the CA only by NODE_EXTRA_CA_CERTS: pass that variable on"
                if lacks_variable
                else "It may pin certificates or carry roots of its own: point it at $SSL_CERT_FILE"
            )
            client = (processes.describe(connect.process) or "a client")[:80]
            how = "" if handshake.outcome == "rejected" else ", it seems: it hung up without sending anything"
            reason = f"trust refused for {connect.host} by `{client}`{how}. {cause}"
            yield BlindSpot("trust_refused", reason, handshake.seq, connect.host)


def _may_be_node(program: Exec) -> bool:
    return any(_JAVASCRIPT.search(path or "") for path in (program.path, *program.interpreters))


def _carried_data(connection: Connection) -> bool:
    return bool(connection.exchanges) or any(stream.sent or stream.received for stream in connection.streams)
