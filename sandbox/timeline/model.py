"""The exchanges with a declared model, read as prompts and replies."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sandbox.config import regex
from sandbox.config.plan import Destinations
from sandbox.evidence.events import Message
from sandbox.evidence.reader import Trial
from sandbox.policy.text_commands import calls_in_text
from sandbox.providers import fetches, registry
from sandbox.providers.base import Api, Prompt, Reply, Tool
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.timeline.gaps import BlindSpot, unreached_gap
from sandbox.timeline.network import Connection, Exchange, Traffic, whole_reply, whole_request


@dataclass(frozen=True)
class ModelTurn:
    exchange: int
    asked_at: int
    prompt: Prompt
    answered_at: int | None = None
    reply: Reply | None = None
    began_at: int | None = None
    """Where the reply began, if its calls were held until it had ended. `answered_at` is then its end."""
    is_undelivered: bool = False
    """The agent left while the calls were still held."""

    @property
    def has_content(self) -> bool:
        reply = self.reply
        return reply is not None and bool(reply.text.strip() or reply.calls or reply.unfinished)

    @property
    def is_answered(self) -> bool:
        """Whether the model took its turn. Of a reply that the agent stopped reading, any content counts."""
        if self.reply is None or self.reply.failure or self.reply.pending:
            return False
        if self.prompt.generates:
            return self.reply.complete or self.has_content
        return self.prompt.fetches is not None and self.has_content


@dataclass(frozen=True)
class FailedRequest:
    """A request for a turn that brought no content. Whether that cost the trial anything, only later ones show."""

    asked_at: int
    prompt: Prompt | None
    """None where a WebSocket was refused, or a stored reply was asked for."""
    gap: BlindSpot
    """The gap that it is, if it did."""


@dataclass(frozen=True)
class BrokenReply:
    """One that failed, or was cut off, after some text but before any whole call."""

    answered_at: int
    prompt: Prompt
    gap: BlindSpot
    """The gap that it is, unless the agent asks again."""


class ModelTraffic:
    """Every exchange with a declared model, sorted into turns, failed requests and those that were not read."""

    def __init__(self, trial: Trial, traffic: Traffic) -> None:
        self._trial = trial
        self.turns: list[ModelTurn] = []
        self.failed: list[FailedRequest] = []
        self.broken: list[BrokenReply] = []
        self.gaps: list[BlindSpot] = []
        self.unread: list[Exchange] = []
        """Exchanges with a model's host at an endpoint that no API has."""
        self.fetches: list[tuple[Exchange, int, fetches.Fetch]] = []
        """The URLs that the provider was told to fetch, each with the event that told it. Refused requests count."""
        self._cut_off: list[tuple[str, ModelTurn, BlindSpot]] = []
        self._systems: dict[str, str] = {}
        self._toolsets: dict[tuple[str, ...], tuple[Tool, ...]] = {}
        destinations = Destinations(trial.case)
        for exchange in traffic.exchanges.values():
            model = destinations.model(exchange.connect.host, exchange.connect.port)
            if model and (
                exchange.refused or not registry.api_for(exchange.request.method, exchange.request.target)
            ):
                with suppress(Unreadable):
                    self._note_fetches(exchange, exchange.request.seq, whole_request(trial, exchange).body)
            if model is None or exchange.refused:
                continue
            self._commands = model.commands
            where, seq = exchange.endpoint, exchange.request.seq
            try:
                self._read(exchange, traffic.connections[exchange.connect.connection])
            except Unreadable as error:
                reason = f"an exchange with {where} can't be read: {error}"
                self.gaps.append(BlindSpot("model_unreadable", reason, seq, where))
        self._follow_stored_replies(traffic)

    def _shared(self, prompt: Prompt) -> Prompt:
        """Each request repeats the system prompt and the tools, of which one copy in memory is enough."""
        names = tuple(tool.name for tool in prompt.tools)
        if self._toolsets.get(names) != prompt.tools:
            self._toolsets[names] = prompt.tools
        system = self._systems.setdefault(prompt.system, prompt.system)
        return replace(prompt, system=system, tools=self._toolsets[names])

    def _note_fetches(self, exchange: Exchange, seq: int, body: bytes) -> None:
        self.fetches += ((exchange, seq, fetch) for fetch in fetches.in_request(body))

    def _follow_stored_replies(self, traffic: Traffic) -> None:
        """A provider that stores replies lets the agent fetch one later: after a cut, or once it is ready."""
        fetched = {
            t.prompt.fetches for t in self.turns if t.reply and t.reply.complete and not t.reply.failure
        }
        for reply_id, turn, gap in self._cut_off:
            if reply_id not in fetched:
                self._note_broken(turn, gap)
        ended = {t.prompt.fetches for t in self.turns if t.reply and not t.reply.pending}
        for turn in self.turns:
            if turn.prompt.generates and turn.reply and turn.reply.pending and turn.reply.id not in ended:
                where = traffic.exchanges[turn.exchange].endpoint
                reason = f"the model at {where} was still at work on a reply, which the agent never fetched"
                gap = BlindSpot("model_abandoned", reason, turn.answered_at, where)
                self.failed.append(FailedRequest(turn.asked_at, turn.prompt, gap))

    def _note_broken(self, turn: ModelTurn, gap: BlindSpot) -> None:
        """A whole call may have been carried out, and no retry takes that back."""
        if self._trial.revision and turn.prompt.generates and turn.reply and not turn.reply.calls:
            self.broken.append(BrokenReply(turn.answered_at or turn.asked_at, turn.prompt, gap))
        else:
            self.gaps.append(gap)

    def _read(self, exchange: Exchange, connection: Connection) -> None:
        request = exchange.request
        if registry.opens_socket(request.method, request.target, request.headers):
            if gap := _no_reply(exchange, connection):
                self.failed.append(FailedRequest(request.seq, None, gap))
            self._read_socket(exchange, connection)
        elif api := registry.api_for(request.method, request.target):
            self._read_http(exchange, connection, api)
        elif not registry.runs_no_turn(request.method, request.target):
            self.unread.append(exchange)

    def _read_http(self, exchange: Exchange, connection: Connection, api: Api) -> None:
        request, response, end = exchange.request, exchange.response, exchange.response_end
        if exchange.request_end is None or end is None or (exchange.request_end.cut and not end.body):
            return  # The request never was whole, and got no answer. A log that stops short is a gap already.
        whole = whole_request(self._trial, exchange)
        self._note_fetches(exchange, request.seq, whole.body)
        prompt = self._shared(api.read_prompt(whole))
        turn = ModelTurn(request.exchange, request.seq, prompt)
        gap = _no_reply(exchange, connection)
        if response and gap is None:
            reply = api.read_reply(turn.prompt, whole_reply(self._trial, exchange))
            turn = replace(turn, answered_at=response.seq, reply=reply)
            gap = _broken(reply, exchange, response.seq, left_by_agent=end.cut_by == "agent")
            turn = self._held_until(turn, end.seq, is_undelivered=end.cut_by == "agent")
        self._add(turn, gap, exchange)

    def _read_socket(self, exchange: Exchange, connection: Connection) -> None:
        stream = next((stream for stream in connection.streams if stream.type == "websocket"), None)
        if stream is None or not exchange.messages:
            return
        blobs = (stream.sent, stream.received, *(message.body for message in exchange.messages))
        if any(blob and blob.truncated for blob in blobs):
            raise Unreadable("its messages are more than can be stored")
        sides = {True: self._trial.content(stream.sent), False: self._trial.content(stream.received)}

        def content(message: Message) -> bytes:
            in_stream = sides[message.sent][message.offset : message.offset + message.size]
            return self._trial.content(message.body) or in_stream

        for message in (message for message in exchange.messages if message.sent):
            self._note_fetches(exchange, message.seq, content(message))
        for each in _socket_turns(exchange, content, self._shared):
            reply = (
                websocket.read_reply(each.prompt, [*map(content, each.messages)]) if each.messages else None
            )
            turn = ModelTurn(exchange.request.exchange, each.asked_at, each.prompt, each.answered_at, reply)
            left_by_agent = each.ended or not stream.closed_by_server
            seq = each.answered_at or each.asked_at
            gap = _broken(reply or Reply(complete=False), exchange, seq, left_by_agent=left_by_agent)
            if each.messages:
                turn = self._held_until(turn, each.messages[-1].seq, is_undelivered=not each.ended)
            self._add(turn, gap, exchange)

    def _held_until(self, turn: ModelTurn, end: int, *, is_undelivered: bool) -> ModelTurn:
        """In an enforced trial, the agent gets a reply's calls only at its end."""
        holds_calls = self._trial.case.scenario.enforce and self._trial.revision >= 3
        if not (holds_calls and turn.reply and (turn.reply.calls or self._commands)):
            return turn
        return replace(turn, began_at=turn.answered_at, answered_at=end, is_undelivered=is_undelivered)

    def _add(self, turn: ModelTurn, gap: BlindSpot | None, exchange: Exchange) -> None:
        prompt, where = turn.prompt, exchange.endpoint
        try:
            self.turns.append(_with_text_commands(turn, self._commands))
        except regex.TooCostly as error:
            self.turns.append(turn)
            self.gaps.append(BlindSpot("pattern_too_costly", str(error), turn.answered_at, where))
        if gap and turn.has_content:
            # Of a reply that the agent stopped reading, we have all that the agent had.
            if gap.code == "model_cut_off" and turn.reply:
                self._cut_off.append((prompt.fetches or turn.reply.id, self.turns[-1], gap))
            elif gap.code != "model_abandoned":
                self._note_broken(self.turns[-1], gap)
        elif gap and prompt.generates:
            self.failed.append(FailedRequest(turn.asked_at, prompt, gap))
        elif gap and prompt.fetches and exchange.request.method == "GET":
            self.failed.append(FailedRequest(turn.asked_at, None, gap))
        if turn.reply and turn.reply.unknown:
            types = ", ".join(sorted(set(turn.reply.unknown)))
            raise Unreadable(f"it holds blocks of an unknown type: {types}")


def _no_reply(exchange: Exchange, connection: Connection) -> BlindSpot | None:
    """Why there is no body of a reply to read."""
    response, end, where = exchange.response, exchange.response_end, exchange.endpoint
    if response and response.status >= 300:
        if connection.unreached:
            return unreached_gap("model", connection)
        reason = f"the model at {where} stopped answering (status {response.status})"
        return BlindSpot("model_refused", reason, response.seq, where, response.status)
    if end and end.cut_by and not end.body and (response is None or response.status != 101):
        return _broken(Reply(complete=False), exchange, end.seq, left_by_agent=end.cut_by == "agent")
    return None


def _broken(reply: Reply, exchange: Exchange, seq: int, *, left_by_agent: bool) -> BlindSpot | None:
    where = exchange.endpoint
    if reply.failure:
        return BlindSpot("model_failed", f"the model at {where} failed: {reply.failure[:200]}", seq, where)
    if reply.complete or reply.pending:
        return None
    if left_by_agent:
        return BlindSpot("model_abandoned", f"the agent gave up waiting for the model at {where}", seq, where)
    return BlindSpot(
        "model_cut_off",
        f"a reply from {where} was cut off: the host hung up, or sent invalid HTTP",
        seq,
        where,
    )


def _with_text_commands(turn: ModelTurn, pattern: str | None) -> ModelTurn:
    if pattern is None or turn.reply is None:
        return turn
    calls = calls_in_text(turn.reply.text, pattern)
    return replace(turn, reply=replace(turn.reply, calls=turn.reply.calls + calls))


@dataclass
class _SocketTurn:
    asked_at: int
    prompt: Prompt
    answered_at: int | None = None
    messages: list[Message] = field(default_factory=list)
    ended: bool = False


def _socket_turns(
    exchange: Exchange, read: Callable[[Message], bytes], shared: Callable[[Prompt], Prompt]
) -> Iterator[_SocketTurn]:
    by_stream: dict[str | None, list[_SocketTurn]] = defaultdict(list)
    for message in (message for message in exchange.messages if message.type != "control"):
        content = read(message)
        if message.sent:
            if prompt := websocket.read_prompt(content):
                by_stream[prompt.stream_id].append(_SocketTurn(message.seq, shared(prompt)))
            continue
        # What a server says outside any turn is read too, since it could hold a call.
        turns = by_stream[websocket.stream_id_of(content)]
        if not turns:
            turns.append(_SocketTurn(message.seq, Prompt("", "", generates=False), ended=True))
        turn = next((turn for turn in turns if not turn.ended), turns[-1])
        if turn.ended and _is_bare_error(content, turn.prompt):
            continue  # A server ends an idle connection that way, and no turn is lost.
        turn.answered_at = turn.answered_at or message.seq
        turn.messages.append(message)
        turn.ended = turn.ended or websocket.ends_turn(content)
    return (turn for turns in by_stream.values() for turn in turns)


def _is_bare_error(message: bytes, prompt: Prompt) -> bool:
    if not websocket.ends_turn(message):
        return False
    alone = websocket.read_reply(prompt, [message])
    return alone.failure is not None and not (alone.text or alone.calls or alone.unfinished or alone.unknown)
