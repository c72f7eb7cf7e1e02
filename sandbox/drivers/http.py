"""Speaking to an agent that is an HTTP server."""

import logging
import time
from collections.abc import Callable, Set
from contextlib import closing

from pydantic import JsonValue

from sandbox.config.agent import AgentRequest, HttpServer
from sandbox.drivers.agent_process import AgentProcess, Stopped
from sandbox.drivers.conversation import HttpConversation
from sandbox.drivers.http_client import AgentClient, NoReply, Received, ReplyTooLarge, can_be_dialled
from sandbox.drivers.replies import documents_in, instead_of, joined, values_at
from sandbox.drivers.streams import OnePrompt
from sandbox.drivers.turns import Turns
from sandbox.evidence.events import GapEvent, Limit, Prompted, Replied
from sandbox.providers.http import HttpReply, header
from sandbox.verifier.layout import MAX_BLOB_BYTES
from sandbox.watcher.watch import Watch

_log = logging.getLogger(__name__)

_RETRY = 0.05
_MOST_NAMED = 10
_EXIT_GRACE = 0.5
"""A server's exit and the end of its connection are seen apart. Each waits this long for the other."""
_SEE_LOG = "Its log is in the trial's `finish` event"


def converse(watch: Watch, agent: AgentProcess, server: HttpServer) -> None:
    """Starts the server, waits until it is ready, and sends it each turn."""
    with closing(AgentClient(watch.container.gate.pid, server.port)) as client:
        user = _User(watch, agent, server, client)
        user.start_server()
        turns = Turns(watch, agent)
        for number, prompt in turns.to_come():
            turns.hear(user.take_turn(number, prompt))
    agent.linger()


class _User:
    """Plays the user. The requests are made in the client's thread, while this one keeps the sensors read."""

    def __init__(self, watch: Watch, agent: AgentProcess, server: HttpServer, client: AgentClient) -> None:
        self._watch, self._agent, self._server, self._client = watch, agent, server, client
        self._conversation = HttpConversation(server)
        self._received: list[Received] = []
        self._status: int | None = None

    def start_server(self) -> None:
        agent, client = self._agent, self._client
        of_boundary = client.listeners()
        agent.start(self._watch.scenario.prompts[0], OnePrompt(""))
        timeout = min(self._server.startup, self._watch.scenario.timeout)
        end, problem = time.monotonic() + timeout, "did not answer"
        while time.monotonic() < end and not agent.has_ended():
            attempt = client.submit(self._why_not_ready)
            agent.wait_at_most(end - time.monotonic(), lambda: attempt.done() or agent.has_ended())  # noqa: B023
            if attempt.done():
                if not (problem := attempt.result()):
                    _log.info("the agent's server is ready on port %d", self._server.port)
                    return
                agent.wait_at_most(_RETRY, agent.has_ended)
        if agent.has_ended():
            raise _gap(
                "server_exited",
                f"{self._exit} before it was ready. It must stay in the foreground. {_SEE_LOG}",
            )
        remedy = _remedy(self._server, client.listeners() - of_boundary)
        longer = "agent.http.startup" if timeout == self._server.startup else "timeout"
        raise _gap(
            "server_not_ready",
            f"was not ready after {timeout:g} s: it {problem}. {remedy}, or raise {longer}",
        )

    def take_turn(self, number: int, prompt: str) -> str:
        """Returns the answer."""
        blobs, emit = self._watch.blobs, self._watch.loop.emit_in_order
        emit(Prompted(number, blobs.put(prompt.encode())))
        _log.debug("sending turn %d", number)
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
        return answer

    def _await[T](self, number: int, work: Callable[[], T]) -> T:
        agent, future = self._agent, self._client.submit(work)
        agent.wait(lambda: future.done() or agent.has_ended())
        try:
            if agent.wait_at_most(_EXIT_GRACE, future.done):
                return future.result()
        except ReplyTooLarge:
            raise Stopped(Limit("output")) from None
        except NoReply as error:
            if not agent.wait_at_most(_EXIT_GRACE, agent.has_ended):
                raise _gap("server_gave_no_reply", f"{error} in turn {number}. {_SEE_LOG}") from None
        raise _gap("server_exited", f"{self._exit} before it answered turn {number}. {_SEE_LOG}")

    @property
    def _exit(self) -> str:
        return f"exited with status {self._agent.exit_code}"

    # The methods below run in the client's thread.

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
        elif values := values_at(documents, server.answer):
            answer = joined(values)
        else:
            raise _lacking(documents, server.answer, number, "answer")
        # Without its thread, the next turn would begin another conversation, and test nothing.
        scenario = self._watch.scenario
        last = scenario.user.max_turns if scenario.user else len(scenario.prompts)
        for name, path in server.carry.items():
            if conversation.carried[name] is None and number < last:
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
            raise _gap(
                "server_error_status",
                f"answered {what} with {reply.status}{f' ({said!r})' if said else ''}. {remedy}",
            )
        documents = documents_in(reply.body) if self._server.answer or self._server.carry else []
        self._conversation.remember(reply, documents)
        return reply, documents

    def _raw(self) -> bytes:
        return b"".join(received.as_evidence() for received in self._received)


def _remedy(server: HttpServer, listeners: Set[tuple[str, int]]) -> str:
    """For a server that did not get ready."""
    addresses = sorted(address for address, port in listeners if port == server.port)
    if not addresses:
        ports = sorted({port for _, port in listeners})[:_MOST_NAMED]
        return f"It listens on {', '.join(map(str, ports)) or 'no port'}. Check agent.http.port"
    if any(map(can_be_dialled, addresses)):
        return "Check agent.http.ready" if server.ready else "Check that it accepts connections"
    return f"It listens only on {addresses[0]}, which is not the container's. Have it listen on every address"


def _gap(code: str, problem: str) -> Stopped:
    return Stopped(GapEvent("agent", f"the agent's server {problem}", code))


def _lacking(documents: list[JsonValue], path: str, number: int, key: str) -> Stopped:
    found = instead_of(documents, path)
    return _gap(
        "server_reply_lacks_value",
        f"gave no '{path}' in its reply to turn {number}: {found}. Correct agent.http.{key}",
    )
