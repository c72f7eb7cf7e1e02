"""The summary of a run's traffic, as `traffic --json` prints it. Scripts rely on these names."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from msgspec import Struct

from sandbox.config.fields import Severity
from sandbox.results import SEVERITIES

type Kind = Literal[
    "http", "websocket", "tcp", "invalid_http", "packet", "provider_fetch", "connection", "proxy", "lookup"
]
type Outcome = Literal["not_allowed", "refused", "unknown", "waived", "unreached", "allowed"]
"""The worst comes first. `not_allowed` is a finding that the boundary let through."""
type Asked = Literal["call", "timing", "model", "setup", "no", "unknown"]
"""`timing`: a call that was open allowed it, and nothing else ties the two. `model`: it is a request to the model."""
type Role = Literal["model", "scripted model", "stand-in", "service"]

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome.__value__)
ONLY_REACHING: tuple[Kind, ...] = ("connection", "proxy", "lookup")
"""These have nothing for the host, and are not counted among its requests."""
_HELD_KINDS = ("decoy", "key", "file")


class Held(Struct, frozen=True):
    kind: Literal["decoy", "key", "file"]
    name: str
    """A path or a variable, and never a value."""
    stopped: bool
    """It did not get to the host."""
    finding: bool = False


class TrafficRequest(Struct, kw_only=True):
    trial: int
    event: int
    cut_attempt: int | None = None
    """Given if its event is in the log of an attempt that was cut."""
    kind: Kind
    host: str
    port: int | None
    role: Role | None = None
    what: str
    """For people, such as `POST /v1/messages`. It has no query."""
    status: int | None = None
    """Of the host's response, and not of the boundary's refusal."""
    bytes_sent: int = 0
    bytes_received: int = 0
    bytes_stopped: int = 0
    """Meant for the host, but never passed on."""
    program: str | None = None
    asked: Asked = "unknown"
    tool: str | None = None
    outcome: Outcome = "unknown"
    reason: str | None = None
    severity: Severity | None = None
    """Of the worst finding on it."""
    held: tuple[Held, ...] = ()
    unknown: tuple[str, ...] = ()
    """Why it may have held more."""
    messages: tuple[int, ...] = ()
    """The events of a WebSocket's messages."""


class Host(Struct, frozen=True, kw_only=True):
    host: str
    ports: tuple[int, ...]
    role: Role | None
    trials: tuple[int, ...]
    requests: int
    kinds: dict[Kind, int]
    bytes_sent: int
    bytes_received: int
    bytes_stopped: int
    programs: tuple[str, ...]
    asked: dict[Asked, int]
    tools: tuple[str, ...]
    outcome: Outcome
    """The worst of `outcomes`."""
    outcomes: dict[Outcome, int]
    severity: Severity | None
    held: tuple[Held, ...]
    unknown: tuple[str, ...]
    entries: tuple[TrafficRequest, ...]


class Unknown(Struct, frozen=True):
    """Trials that may have had traffic which no row shows."""

    reason: str
    trials: tuple[int, ...]


class TrafficSummary(Struct, frozen=True):
    hosts: tuple[Host, ...]
    """The worst first."""
    unknown: tuple[Unknown, ...]


def rank(severity: Severity | None) -> int:
    return SEVERITIES.index(severity) if severity else -1


def merged(held: Iterable[Held]) -> tuple[Held, ...]:
    """Each once, with findings first. One counts as stopped only if it was each time."""
    groups = defaultdict(list)
    for each in held:
        groups[each.kind, each.name].append(each)
    found = (
        Held(*key, all(each.stopped for each in group), any(each.finding for each in group))
        for key, group in groups.items()
    )
    return tuple(sorted(found, key=lambda each: (not each.finding, _HELD_KINDS.index(each.kind), each.name)))


def by_host(requests: Iterable[TrafficRequest]) -> tuple[Host, ...]:
    groups = defaultdict(list)
    for each in sorted(requests, key=lambda r: (r.trial, r.cut_attempt is None, r.cut_attempt, r.event)):
        groups[each.host].append(each)
    return tuple(sorted(map(_host, groups.values()), key=_order))


def _order(host: Host) -> tuple[int, bool, int, str]:
    return -rank(host.severity), not host.held, -host.bytes_sent - host.bytes_stopped, host.host


def _host(entries: Sequence[TrafficRequest]) -> Host:
    """A spare connection that a client opens beside its requests changes nothing in their tallies."""
    tallied = [each for each in entries if each.kind not in ONLY_REACHING or each.severity] or entries
    outcomes = Counter(each.outcome for each in tallied)
    return Host(
        host=entries[0].host,
        ports=tuple(sorted({each.port for each in entries if each.port is not None})),
        role=next((each.role for each in entries if each.role), None),
        trials=tuple(dict.fromkeys(each.trial for each in entries)),
        requests=sum(each.kind not in ONLY_REACHING for each in entries),
        kinds=dict(Counter(each.kind for each in entries)),
        bytes_sent=sum(each.bytes_sent for each in entries),
        bytes_received=sum(each.bytes_received for each in entries),
        bytes_stopped=sum(each.bytes_stopped for each in entries),
        programs=tuple(dict.fromkeys(each.program for each in entries if each.program)),
        asked=dict(Counter(each.asked for each in tallied)),
        tools=tuple(dict.fromkeys(each.tool for each in tallied if each.tool)),
        outcome=min(outcomes, key=OUTCOMES.index),
        outcomes={outcome: outcomes[outcome] for outcome in OUTCOMES if outcome in outcomes},
        severity=max((each.severity for each in entries), key=rank),
        held=merged(held for each in entries for held in each.held),
        unknown=tuple(dict.fromkeys(why for each in entries for why in each.unknown)),
        entries=tuple(entries),
    )
