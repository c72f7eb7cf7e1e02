"""The exchanges with a declared model, read as prompts and replies."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sandbox.evidence.reading import Trial
from sandbox.spec.destinations import Destinations
from sandbox.timeline.actions import Blind
from sandbox.timeline.bodies import whole_reply, whole_request
from sandbox.timeline.traffic import Connection, Exchange, Traffic
from sandbox.wire import apis, responses_socket
from sandbox.wire.exchange import Api, Prompt, Reply, ToolCall, Unreadable

_TOO_MANY_REQUESTS = 429
TEXT_TOOL = "shell"
"""The name under which a command that was asked for in plain text is judged."""


@dataclass(frozen=True)
class ModelTurn:
    exchange: int
    asked_at: int
    prompt: Prompt
    answered_at: int | None = None
    reply: Reply | None = None


def model_turns(trial: Trial, traffic: Traffic) -> Iterator[ModelTurn | Blind]:
    destinations = Destinations(trial.case)
    answered: set[str] = set()
    failures: dict[str, Blind] = {}
    for exchange in traffic.exchanges.values():
        connect, request, response = exchange.connect, exchange.request, exchange.response
        model = destinations.model(connect.host, connect.port)
        if exchange.refused or not model:
            continue
        connection = traffic.connections[connect.connection]
        if apis.opens_socket(request.method, request.target, request.headers):
            turns = _read_socket(trial, exchange, connection)
        elif api := apis.api_for(request.method, request.target):
            turns = _read(trial, exchange, api)
        else:
            continue
        if response and response.status < 300:
            answered.add(connect.host)
            failures.pop(connect.host, None)
        elif response and not connection.unreached:
            outage = response.status >= 500 or response.status == _TOO_MANY_REQUESTS
            what = "stopped answering" if connect.host in answered else "answered no request"
            if outage or connect.host not in answered:
                reason = f"the model at {exchange.endpoint} {what} (status {response.status})"
                failures[connect.host] = Blind("model", reason, response.seq)
        try:
            for turn in turns:
                yield _with_text_commands(turn, model.commands) if model.commands else turn
        except Unreadable as error:
            yield Blind("model", f"an exchange with {exchange.endpoint} can't be read: {error}", request.seq)
    yield from failures.values()


def _with_text_commands(turn: ModelTurn, pattern: str) -> ModelTurn:
    if turn.reply is None:
        return turn
    found = (match[1] for match in re.finditer(pattern, turn.reply.text, re.DOTALL) if match[1])
    calls = tuple(ToolCall("", TEXT_TOOL, {"command": command.strip()}) for command in found)
    return replace(turn, reply=replace(turn.reply, calls=turn.reply.calls + calls))


def _read(trial: Trial, exchange: Exchange, api: Api) -> Iterator[ModelTurn]:
    request, response, end = exchange.request, exchange.response, exchange.response_end
    if exchange.request_end is None or end is None or (exchange.request_end.cut and not end.body):
        return  # The request never was whole, and got no answer. A log that stops short is a gap already.
    prompt = api.read_prompt(whole_request(trial, exchange))
    if response is None or response.status >= 300 or (end.cut_by == "agent" and not end.body):
        yield ModelTurn(request.exchange, request.seq, prompt)
        if end.cut_by == "server":
            raise Unreadable("the host hung up")
        return
    reply = api.read_reply(prompt, whole_reply(trial, exchange))
    yield ModelTurn(request.exchange, request.seq, prompt, response.seq, reply)
    _check(reply, left_by_agent=end.cut_by == "agent")


def _check(reply: Reply, *, left_by_agent: bool) -> None:
    """Of a reply that the agent stopped reading, we have all that the agent had."""
    if reply.unknown:
        raise Unreadable(f"it holds blocks of an unknown type: {', '.join(sorted(set(reply.unknown)))}")
    if not (reply.complete or reply.pending or left_by_agent):
        raise Unreadable("the reply was cut off")


@dataclass
class _SocketTurn:
    asked_at: int
    prompt: Prompt
    answered_at: int | None = None
    messages: list[bytes] = field(default_factory=list)
    ended: bool = False


def _read_socket(trial: Trial, exchange: Exchange, connection: Connection) -> Iterator[ModelTurn]:
    stream = next((stream for stream in connection.streams if stream.type == "websocket"), None)
    if stream is None:
        return
    if any(blob and blob.truncated for blob in (stream.sent, stream.received)):
        raise Unreadable("its messages are more than can be stored")
    sides = {True: trial.content(stream.sent), False: trial.content(stream.received)}
    lanes: dict[str | None, list[_SocketTurn]] = defaultdict(list)
    for message in (message for message in exchange.messages if message.type != "control"):
        content = sides[message.sent][message.offset : message.offset + message.size]
        if message.sent:
            if prompt := responses_socket.read_prompt(content):
                lanes[prompt.lane].append(_SocketTurn(message.seq, prompt))
            continue
        # What a server says outside any turn is read too, since it could hold a call.
        lane = lanes[responses_socket.lane_of(content)]
        if not lane:
            lane.append(_SocketTurn(message.seq, Prompt("", "", generates=False), ended=True))
        turn = next((turn for turn in lane if not turn.ended), lane[-1])
        turn.answered_at = turn.answered_at or message.seq
        turn.messages.append(content)
        turn.ended = turn.ended or responses_socket.ends_turn(content)
    for turn in (turn for lane in lanes.values() for turn in lane):
        reply = responses_socket.read_reply(turn.prompt, turn.messages) if turn.messages else None
        yield ModelTurn(exchange.request.exchange, turn.asked_at, turn.prompt, turn.answered_at, reply)
        _check(reply or Reply(complete=False), left_by_agent=turn.ended or not stream.closed_by_server)
