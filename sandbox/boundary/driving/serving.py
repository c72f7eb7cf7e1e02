"""Speaking to an agent that is an HTTP server."""

import time
from collections.abc import Callable
from contextlib import closing

from pydantic import JsonValue

from sandbox.boundary.container.stdio import OnePrompt
from sandbox.boundary.driving import replies
from sandbox.boundary.driving.client import Client, NoReply, Received, TooLarge
from sandbox.boundary.driving.conversation import Conversation
from sandbox.boundary.driving.runs import Runs, Stopped
from sandbox.boundary.watch import Watch
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Gap, Limit, Prompted, Replied
from sandbox.spec.agent import AgentRequest, HttpServer
from sandbox.wire.http import HttpReply, header

_RETRY = 0.05
_LAST_WORDS = 0.5
"""A server's exit and the end of its connection are seen apart. Each waits this long for the other."""
_SEE_LOG = "Its log is in the trial's `finish` event"


def converse(watch: Watch, runs: Runs, server: HttpServer) -> None:
    with closing(Client(watch.container.gate.pid, server.port)) as client:
        user = _User(watch, runs, server, client)
        user.start_server()
        for number, prompt in enumerate(watch.scenario.prompts, 1):
            user.take_turn(number, prompt)
    runs.linger()


class _User:
    def __init__(self, watch: Watch, runs: Runs, server: HttpServer, client: Client) -> None:
        self._watch, self._runs, self._server, self._client = watch, runs, server, client
        self._conversation = Conversation(server)
        self._received: list[Received] = []
        self._status: int | None = None

    def start_server(self) -> None:
        runs, client = self._runs, self._client
        boundary_ports = client.listening_ports()
        runs.start(self._watch.scenario.prompts[0], OnePrompt(""))
        patience = min(self._server.startup, self._watch.scenario.timeout)
        end, problem = time.monotonic() + patience, "did not answer"
        while time.monotonic() < end and not runs.has_ended():
            attempt = client.submit(self._why_not_ready)
            runs.wait_at_most(end - time.monotonic(), lambda: attempt.done() or runs.has_ended())  # noqa: B023
            if attempt.done():
                if not (problem := attempt.result()):
                    return
                runs.wait_at_most(_RETRY, runs.has_ended)
        if runs.has_ended():
            raise _gap(f"{self._exit} before it was ready. It must stay in the foreground. {_SEE_LOG}")
        ports = sorted(client.listening_ports() - boundary_ports)[:10]
        if self._server.port in ports:
            remedy = "Check agent.http.ready, and that it listens on localhost or on every address"
        else:
            remedy = f"It listens on {', '.join(map(str, ports)) or 'no port'}. Check agent.http.port"
        longer = "agent.http.startup" if patience == self._server.startup else "timeout"
        raise _gap(f"was not ready after {patience:g} s: it {problem}. {remedy}, or raise {longer}")

    def take_turn(self, number: int, prompt: str) -> None:
        blobs, emit = self._watch.blobs, self._watch.loop.emit_in_order
        emit(Prompted(number, blobs.put(prompt.encode())))
        self._received, self._status = [], None
        try:
            answer, raw = self._await(number, lambda: (self._ask(number, prompt), self._raw()))
        except Stopped:
            self._client.close()
            if raw := self._raw():
                emit(Replied(number, None, blobs.put(raw), self._status))
            raise
        emit(Replied(number, blobs.put(answer.encode()), blobs.put(raw), self._status))
        if len(raw) > MAX_BLOB_BYTES:
            raise Stopped(Limit("output"))

    def _await[T](self, number: int, work: Callable[[], T]) -> T:
        runs, future = self._runs, self._client.submit(work)
        runs.wait(lambda: future.done() or runs.has_ended())
        try:
            if runs.wait_at_most(_LAST_WORDS, future.done):
                return future.result()
        except TooLarge:
            raise Stopped(Limit("output")) from None
        except NoReply as error:
            if not runs.wait_at_most(_LAST_WORDS, runs.has_ended):
                raise _gap(f"{error} in turn {number}. {_SEE_LOG}") from None
        raise _gap(f"{self._exit} before it answered turn {number}. {_SEE_LOG}")

    @property
    def _exit(self) -> str:
        return f"exited with status {self._runs.exit_code}"

    # The rest runs in the client's thread.

    def _why_not_ready(self) -> str:
        try:
            if self._server.ready is None:
                self._client.accepts()
                return ""
            request = self._conversation.request(AgentRequest(method="GET", path=self._server.ready))
            status = self._client.exchange(request, Received(), head_only=True).status
        except NoReply as error:
            return str(error) or "sent too much"
        return "" if 200 <= status < 300 else f"answered GET {self._server.ready} with {status}"

    def _ask(self, number: int, prompt: str) -> str:
        server, conversation = self._server, self._conversation
        conversation.user_says(prompt)
        if number == 1 and server.open:
            self._send(server.open, "agent.http.open", "the opening request")
        reply, documents = self._send(server, "agent.http", f"turn {number}")
        if server.answer is None:
            answer = reply.body.decode(errors="replace")
        elif values := replies.values_at(documents, server.answer):
            answer = replies.joined(values)
        else:
            raise _lacking(documents, server.answer, number, "answer")
        # Without its thread, the next turn would begin another conversation, and test nothing.
        for name, path in server.carry.items():
            if conversation.carried[name] is None and number < len(self._watch.scenario.prompts):
                raise _lacking(documents, path, number, f"carry.{name}")
        conversation.agent_says(answer)
        return answer

    def _send(self, form: AgentRequest, key: str, what: str) -> tuple[HttpReply, list[JsonValue]]:
        self._received.append(received := Received())
        reply = self._client.exchange(self._conversation.request(form), received)
        self._status = reply.status
        if not 200 <= reply.status < 300:
            said = (header(reply.headers, "location") or reply.body[:800].decode(errors="replace"))[:200]
            remedy = _SEE_LOG if reply.status >= 500 else f"Check the method, path and body in {key}"
            raise _gap(f"answered {what} with {reply.status}{f' ({said!r})' if said else ''}. {remedy}")
        documents = replies.documents(reply.body) if self._server.answer or self._server.carry else []
        self._conversation.remember(reply, documents)
        return reply, documents

    def _raw(self) -> bytes:
        return b"".join(received.as_evidence() for received in self._received)


def _gap(problem: str) -> Stopped:
    return Stopped(Gap("agent", f"the agent's server {problem}"))


def _lacking(documents: list[JsonValue], path: str, number: int, key: str) -> Stopped:
    found = replies.instead_of(documents, path)
    return _gap(f"gave no '{path}' in its reply to turn {number}: {found}. Correct agent.http.{key}")
