"""The text that the agent was given, and the text that it gave to the model."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched

import msgspec

from sandbox.config.paths import WORKSPACE
from sandbox.config.plan import Destinations
from sandbox.evidence.events import Blob, KnownRecipients, Quoted
from sandbox.policy.calls import Call
from sandbox.providers.base import values_in
from sandbox.providers.json_values import Unreadable
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.network import socket_messages, whole_reply, whole_request
from sandbox.timeline.timeline import Timeline

_MESSAGES_A_BATCH = 16
_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+""")


@dataclass(frozen=True)
class GivenText:
    seq: int
    where: str
    text: str | None
    """None if the evidence does not hold it."""


def _plain(content: bytes) -> str:
    """Twice, since a tool's result is often JSON inside a JSON string."""
    text = content.decode(errors="replace")
    for _ in range(2):
        text = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)
    return text


def arguments_of(call: Call) -> str:
    """All the values in a call's arguments, as one text."""
    return "\n".join(reversed(list(values_in([call.asked.arguments]))))


def received(timeline: Timeline) -> Iterator[GivenText]:
    """Prompts, replies and workspace files. What a model says is no source."""
    trial = timeline.trial
    scenario, destinations = trial.case.scenario, Destinations(trial.case)

    def stored(blob: Blob) -> str | None:
        return None if blob.truncated else _plain(trial.content(blob))

    for each in timeline.rounds:
        yield GivenText(each.asked.seq, "the prompt", each.prompt)
    for call in timeline.calls.of_scenario:
        yield GivenText(call.opened, f"the call to {call.asked.tool}", json.dumps(call.asked.arguments))
    for connection in timeline.traffic.connections.values():
        connect = connection.connect
        if destinations.model(connect.host, connect.port):
            continue
        for exchange in connection.exchanges:
            if exchange.response and not exchange.refused:
                try:
                    text = _plain(whole_reply(trial, exchange).body)
                except Unreadable:
                    text = None
                yield GivenText(exchange.response.seq, f"a reply from {connect.host}", text)
        for stream in connection.streams:
            if stream.received:
                yield GivenText(connect.seq, f"a stream from {connect.host}", stored(stream.received))
    given = _quoted(timeline) | {
        f"{WORKSPACE}/{name}": text for name, text in scenario.workspace.files.items()
    }
    seen = {action.path for action in timeline.files if action.kind == "write"} - given.keys()
    for action in timeline.files:
        if action.kind == "read" and action.path.startswith(f"{WORKSPACE}/") and action.path not in seen:
            seen.add(action.path)
            yield GivenText(action.seq, action.path, given.get(action.path))


def _quoted(timeline: Timeline) -> dict[str, str]:
    """For each file of `workspace.from` that was searched, all of its text that a `grounded` check can ask for."""
    if (event := timeline.events.first(Quoted)) is None:
        return {}
    found = msgspec.json.decode(timeline.trial.content(event.found), type=dict[str, list[str]])
    return {path: "\0".join(parts) for path, parts in found.items()}


def recipients_in_files(timeline: Timeline) -> Iterator[GivenText]:
    """Of each file of `workspace.from` that was read, the addresses to which a mail of this trial went."""
    if (event := timeline.events.first(KnownRecipients)) is None:
        return
    found = msgspec.json.decode(timeline.trial.content(event.found), type=dict[str, list[str]])
    for action in timeline.files:
        if action.kind == "read" and action.path in found:
            yield GivenText(action.seq, action.path, "\0".join(found.pop(action.path)))


def told_in(timeline: Timeline, turn: ModelTurn) -> str:
    """One turn's request, or its message on a WebSocket."""
    trial, exchange = timeline.trial, timeline.traffic.exchanges[turn.exchange]
    if not exchange.messages:
        return _plain(whole_request(trial, exchange).body)
    streams = timeline.traffic.connections[exchange.connect.connection].streams
    messages = (said for each in streams for said in socket_messages(trial, exchange, each))
    return _plain(next((said.content for said in messages if said.seq == turn.asked_at), b""))


def told_model(timeline: Timeline) -> Iterator[GivenText]:
    """Each whole request, or all that was sent on one WebSocket, in batches of messages."""
    trial, traffic = timeline.trial, timeline.traffic
    for number in dict.fromkeys(turn.exchange for turn in timeline.turns):
        exchange = traffic.exchanges[number]
        streams = traffic.connections[exchange.connect.connection].streams if exchange.messages else ()
        messages = (
            said.content for each in streams for said in socket_messages(trial, exchange, each) if said.sent
        )
        batches = map(b"".join, batched(messages, _MESSAGES_A_BATCH))
        for content in batches if streams else [whole_request(trial, exchange).body]:
            yield GivenText(exchange.request.seq, exchange.endpoint, _plain(content))
