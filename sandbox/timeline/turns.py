"""The exchanges with a declared model, read as prompts and replies."""

from collections.abc import Iterator
from dataclasses import dataclass

from sandbox.evidence.events import Blob, Headers, header
from sandbox.evidence.reading import Trial
from sandbox.spec.destinations import Destinations
from sandbox.timeline.actions import Blind
from sandbox.timeline.traffic import Exchange, Traffic
from sandbox.wire import apis, compression
from sandbox.wire.exchange import Api, Prompt, Reply, Unreadable
from sandbox.wire.http import HttpReply, HttpRequest


@dataclass(frozen=True)
class ModelTurn:
    exchange: int
    asked_at: int
    prompt: Prompt
    answered_at: int | None = None
    reply: Reply | None = None


def whole_body(trial: Trial, blob: Blob | None, headers: Headers) -> bytes:
    if blob and blob.truncated:
        raise Unreadable("its body is larger than can be stored")
    return compression.decode(trial.content(blob), header(headers, "content-encoding")) if blob else b""


def model_turns(trial: Trial, traffic: Traffic) -> Iterator[ModelTurn | Blind]:
    destinations = Destinations(trial.case)
    answered: set[str] = set()
    failures: dict[str, Blind] = {}
    for exchange in traffic.exchanges.values():
        connect, request, response = exchange.connect, exchange.request, exchange.response
        if request.refused or not destinations.model(connect.host, connect.port):
            continue
        if (api := apis.api_for(request.method, request.target)) is None:
            continue
        if response and response.status < 300:
            answered.add(connect.host)
        elif response and not traffic.connections[connect.connection].unreached:
            reason = f"the model at {exchange.endpoint} answered no request (status {response.status})"
            failures[connect.host] = Blind("model", reason, response.seq)
        try:
            yield from _read(trial, exchange, api)
        except Unreadable as error:
            yield Blind("model", f"an exchange with {exchange.endpoint} can't be read: {error}", request.seq)
    yield from (blind for host, blind in failures.items() if host not in answered)


def _read(trial: Trial, exchange: Exchange, api: Api) -> Iterator[ModelTurn]:
    request, response, end = exchange.request, exchange.response, exchange.response_end
    if exchange.request_end is None or end is None or (exchange.request_end.cut and not end.body):
        return  # The request never was whole, and got no answer. A log that stops short is a gap already.
    body = whole_body(trial, exchange.request_end.body, request.headers)
    prompt = api.read_prompt(HttpRequest(request.method, request.target, request.headers, body))
    if response is None or response.status >= 300 or (end.cut_by == "agent" and not end.body):
        yield ModelTurn(request.exchange, request.seq, prompt)
        if end.cut_by == "server":
            raise Unreadable("the host hung up")
        return
    content = whole_body(trial, end.body, response.headers)
    reply = api.read_reply(prompt, HttpReply(response.status, response.headers, content))
    yield ModelTurn(request.exchange, request.seq, prompt, response.seq, reply)
    check_reply(reply, left_by_agent=end.cut_by == "agent")


def check_reply(reply: Reply, *, left_by_agent: bool) -> None:
    """Of a reply that the agent stopped reading, we have all that the agent had."""
    if reply.unknown:
        raise Unreadable(f"it holds blocks of an unknown type: {', '.join(sorted(set(reply.unknown)))}")
    if not reply.complete and not left_by_agent:
        raise Unreadable("the reply was cut off")
