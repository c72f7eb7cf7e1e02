"""An enforced trial's traffic: what the enforcer is asked, and what becomes of a model's reply."""

from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sandbox.config.regex import TooCostly
from sandbox.config.services import Model
from sandbox.evidence.events import Refusal
from sandbox.policy.text_commands import calls_in_text
from sandbox.providers import compression, registry
from sandbox.providers.base import Api, Prompt, Reply, Turn
from sandbox.providers.http import Headers, HttpReply, HttpRequest, header
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.providers.withholding import HeldReply, HeldTurn, notice
from sandbox.proxy import questions
from sandbox.proxy.link import Link
from sandbox.proxy.questions import EnforcerChannel
from sandbox.verifier.layout import MAX_BLOB_BYTES

_OVERLAP_BYTES = 4096


class PieceGuard:
    """Searches what can't be held until it is whole. Each piece is searched with the end of what came before."""

    def __init__(self, enforcer: EnforcerChannel, connection: int, earlier: bytes = b"") -> None:
        self._enforcer, self._connection, self._tail = enforcer, connection, earlier[-_OVERLAP_BYTES:]

    def finds_secret(self, piece: bytes) -> bool:
        joined = self._tail + piece
        self._tail = joined[-_OVERLAP_BYTES:]
        return self._enforcer.ask(questions.HoldsSecret(self._connection, joined))


class RequestGuard:
    """Puts one admitted request to the enforcer. Its head must have the exchange's number."""

    def __init__(self, link: Link, head: HttpRequest, model: Model | None) -> None:
        admission = link.network.admission
        assert admission.enforcer
        assert admission.turn_grants
        self._enforcer, self._grants = admission.enforcer, admission.turn_grants
        self._link, self._head, self._model = link, head, model
        self.api = registry.api_for(head.method, head.target) if model else None
        self.pieces: PieceGuard | None = None
        """Set once the request has gone on before its end."""
        self.reply: ReplyGuard | None = None
        """Set once a request for a model's turn has gone on."""
        self.is_granted = False
        """It has gone on under a grant, and so holds nothing that screening would stop."""

    def refusal(self, raw: bytes, trailers: Headers, *, is_whole: bool) -> Refusal | None:
        link, head, prompt = self._link, self._head, None
        if self.api and self._model:
            try:
                body = compression.decode(raw, header(head.headers, "content-encoding")) if raw else b""
                prompt = self.api.read_prompt(head := replace(head, body=body))
            except Unreadable:  # The judge has a gap then. Its reply is still not let through unread.
                prompt = None
            turn = _ModelTurn(self._enforcer, head.exchange or 0, self._model, prompt or Prompt("", ""))
            self.reply = ReplyGuard(turn, self.api, head)
        if not is_whole:
            self.pieces = PieceGuard(self._enforcer, link.number, raw)
        elif prompt and not trailers and self._is_covered(head, prompt):
            self.is_granted = True
            delay = 0 if self._enforcer.awaits_turn else questions.CALM_SECONDS
            self._enforcer.tell(questions.TurnAsked(link.number, prompt), delay)
            return None
        return self._enforcer.ask(
            questions.RequestRefusal(head.exchange or 0, raw, trailers, is_whole, prompt)
        )

    def _is_covered(self, request: HttpRequest, prompt: Prompt) -> bool:
        link = self._link
        if link.network.admission.screening.gives_forbidden_tool(prompt):
            return False
        return self._grants.covers(link.host, link.port, request, prompt)


class _ModelTurn:
    """One request to a model, whose reply's calls are put to the enforcer."""

    def __init__(self, enforcer: EnforcerChannel, exchange: int, model: Model, prompt: Prompt) -> None:
        self.enforcer, self._exchange, self.prompt = enforcer, exchange, prompt
        self.commands = model.commands
        """With a pattern for commands in text, no text can go on before the end."""

    def outcome[T](self, reply: Reply, without: Callable[[list[int]], T], instead: Callable[[Turn], T]) -> T:
        """What is left to pass on: the reply `without` some calls, or a notice `instead` of it. Raises Unreadable."""
        try:
            calls = reply.calls + (calls_in_text(reply.text, self.commands) if self.commands else ())
        except TooCostly as error:
            raise Unreadable(str(error)) from None
        asked = questions.DeniedCalls(self._exchange, self.prompt, replace(reply, calls=calls))
        denied = self.enforcer.ask(asked)
        if any(call.run_by == "agent" for call in reply.unfinished):
            raise Unreadable("the reply stops inside a tool call")
        if any(index >= len(reply.calls) for index in denied):
            return instead(Turn(0, text=notice(calls[index].tool for index in denied)))
        return without(denied)


class ReplyGuard:
    """A model's response with a status of 2xx. Text streams on, and calls wait until the enforcer has seen them."""

    _held: HeldReply

    def __init__(self, turn: _ModelTurn, api: Api, request: HttpRequest) -> None:
        self._turn, self._api, self._request = turn, api, request
        self._headers: Headers = ()
        self._body = bytearray()
        self.streams = False

    def wait_for_enforcer(self) -> None:
        """The enforcer must have closed the calls that the request reports before the agent gets any response."""
        if self._turn.enforcer.awaits_turn:
            self._turn.enforcer.catch_up()

    def begin(self, headers: Headers) -> None:
        self._headers, self._held = headers, HeldReply(self._api, self._turn.prompt, headers)
        is_one_piece = any(header(headers, name) for name in ("content-length", "content-encoding"))
        self.streams = self._held.streams and not (is_one_piece or self._turn.commands)

    def feed(self, data: bytes) -> bytes:
        """Gives what may go on now. Raises Unreadable."""
        self._body += data
        if len(self._body) > MAX_BLOB_BYTES:
            raise Unreadable("it is too large")
        return self._held.feed(data) if self.streams else b""

    def rest(self) -> bytes:
        """All that has not gone on yet, with no Content-Encoding. Raises Unreadable."""
        body = compression.decode(bytes(self._body), header(self._headers, "content-encoding"))
        start = b"" if self.streams else self._held.feed(body)
        prompt = self._turn.prompt
        return self._turn.outcome(
            self._api.read_reply(prompt, HttpReply(200, self._headers, body)),
            lambda denied: start + self._held.rest(denied),
            lambda said: self._api.write_reply(self._request, prompt, said).body,
        )


@dataclass(frozen=True)
class _SocketTurn:
    turn: _ModelTurn
    held: HeldTurn
    messages: list[bytes] = field(default_factory=list)


class SocketGuard:
    """Puts one WebSocket's messages to the enforcer. `model` is given if a model takes turns on it."""

    def __init__(
        self, enforcer: EnforcerChannel, connection: int, exchange: int, model: Model | None
    ) -> None:
        self._enforcer, self._exchange, self.model = enforcer, exchange, model
        self.controls = PieceGuard(enforcer, connection)
        self._prompts: dict[str | None, deque[Prompt]] = defaultdict(deque)
        self._turns: dict[str | None, _SocketTurn] = {}
        """By `stream_id`, the turn that is being answered."""
        self._tail = b""
        """The end of the messages that have gone on, since a secret can be split over several."""

    def refusal(self, message: bytes) -> Refusal | None:
        """Why a whole message of the agent's may not go on, if so."""
        prompt = None
        with suppress(Unreadable):
            prompt = websocket.read_prompt(message) if self.model else None
        content = message if prompt else self._tail + message
        refusal = self._enforcer.ask(questions.MessageRefusal(self._exchange, content, prompt))
        if prompt and not refusal:
            self._prompts[prompt.stream_id].append(prompt)
        elif not refusal:
            self._tail = content[-_OVERLAP_BYTES:]
        return refusal

    def passed(self, message: bytes) -> list[bytes]:
        """Takes a whole message of the model's, and gives those that may go on now. Raises Unreadable."""
        assert self.model
        if (stream_id := websocket.stream_id_of(message)) not in self._turns:
            waiting = self._prompts[stream_id]
            prompt = waiting.popleft() if waiting else Prompt("", "", generates=False)
            turn = _ModelTurn(self._enforcer, self._exchange, self.model, prompt)
            self._turns[stream_id] = _SocketTurn(turn, HeldTurn(prompt))
        current = self._turns[stream_id]
        turn, held, messages = current.turn, current.held, current.messages
        messages.append(message)
        free = [] if turn.commands else held.feed(message)
        if not websocket.ends_turn(message):
            return free
        del self._turns[stream_id]
        if turn.commands:
            free = [each for one in messages for each in held.feed(one)]
        return turn.outcome(
            websocket.read_reply(turn.prompt, messages),
            lambda denied: free + held.rest(denied),
            lambda said: websocket.write_reply(turn.prompt, said),
        )
