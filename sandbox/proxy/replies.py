"""What the agent has been told, as far as it bears on its next tool call.

A model's replies say under which name a request to an MCP server is judged, and a server's say whether a call may be
sent again. Most trials make no such request, so a reply is only kept as it passes, and read when one comes.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sandbox.config.services import Model
from sandbox.policy.text_commands import calls_in_text
from sandbox.providers import compression
from sandbox.providers.base import Api, Prompt, Reply, ToolCall, calls_beyond
from sandbox.providers.http import Headers, HttpReply, header
from sandbox.providers.json_values import Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.verifier.layout import MAX_BLOB_BYTES

ASKS_FOR_INPUT = re.compile(rb'"resultType"\s*:\s*"input_required"')

_MOST_FROM_MODELS, _MOST_FROM_SERVERS = 1000, 64
_MAX_SERVER_BYTES = 2**18


@dataclass(eq=False)
class KeptReply:
    most_bytes: int
    headers: Headers = ()
    pieces: list[bytes] = field(default_factory=list)
    size: int = 0
    ended: bool = False

    def add(self, piece: bytes) -> None:
        if self.size < self.most_bytes:
            self.pieces.append(piece)
            self.size += len(piece)

    def body(self) -> bytes:
        """Raises Unreadable."""
        return compression.decode(b"".join(self.pieces), header(self.headers, "content-encoding"))


@dataclass(eq=False)
class _ModelReply(KeptReply):
    api: Api | None = None
    """None on a WebSocket, where each piece is a message."""
    commands: str | None = None
    given: list[ToolCall] = field(default_factory=list)

    def new_calls(self) -> list[ToolCall]:
        """An agent may carry a call out before the reply has ended. What can't be read is the judge's gap."""
        for stream in (True, False):
            with suppress(Unreadable):
                reply = self._read(Prompt("", "", stream=stream))
                in_text = calls_in_text(reply.text, self.commands) if self.commands else ()
                new = calls_beyond(self.given, reply.calls + in_text, exactly=True)
                self.given += new
                return [call for call in new if call.run_by == "agent"]
        return []

    def _read(self, prompt: Prompt) -> Reply:
        if self.api is None:
            return websocket.read_reply(prompt, self.pieces)
        return self.api.read_reply(prompt, HttpReply(200, self.headers, self.body()))


class Replies:
    """The replies of one trial. The oldest are forgotten, to bound the memory."""

    def __init__(self) -> None:
        self._of_models: deque[_ModelReply] = deque(maxlen=_MOST_FROM_MODELS)
        self._of_servers: deque[KeptReply] = deque(maxlen=_MOST_FROM_SERVERS)

    def from_model(self, model: Model, api: Api | None, headers: Headers = ()) -> KeptReply:
        size = sum(reply.size for reply in self._of_models)
        while size > MAX_BLOB_BYTES:
            size -= self._of_models.popleft().size
        self._of_models.append(
            reply := _ModelReply(MAX_BLOB_BYTES, headers, api=api, commands=model.commands)
        )
        return reply

    def from_server(self, headers: Headers = ()) -> KeptReply:
        self._of_servers.append(reply := KeptReply(_MAX_SERVER_BYTES, headers))
        return reply

    def new_calls(self) -> Iterator[list[ToolCall]]:
        """Of each of the model's replies in turn, the calls that it has not given before."""
        for reply in list(self._of_models):
            if reply.ended:
                self._of_models.remove(reply)
            yield reply.new_calls()

    def take_request_for_input(self) -> bool:
        """Whether a server has asked for a call to be sent again with more input. Each time counts once."""
        for reply in self._of_servers:
            with suppress(Unreadable):
                if ASKS_FOR_INPUT.search(reply.body()):
                    self._of_servers.remove(reply)
                    return True
        return False
