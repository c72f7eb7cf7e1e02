"""A reply on its way to the agent.

No editor is trusted. What the agent gets, from the first byte to the last, is read again by the API's reader, and
must hold exactly the calls that were not denied.
"""

from collections.abc import Collection, Iterable, Sequence

from sandbox.providers.base import Api, Prompt, Reply
from sandbox.providers.http import Headers, HttpReply, header
from sandbox.providers.json_values import BOM, Unreadable, depth_limited
from sandbox.providers.openai_responses import websocket
from sandbox.providers.withholding import (
    anthropic,
    converse,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)
from sandbox.providers.withholding.editing import Denial, Editor, Event
from sandbox.providers.withholding.framing import STREAM_TYPES, ReplyFraming, framing_of, split

_EDITORS: dict[str, tuple[Editor, ...]] = {
    "anthropic": (anthropic,),
    "chat": (openai_chat,),
    "responses": (openai_responses,),
    "gemini": (gemini,),
    "interactions": (gemini_interactions,),
    "bedrock": (converse, anthropic, openai_chat),
    "ollama": (ollama,),
}
"""By `Api.NAME`. Bedrock carries the bodies of three APIs."""


def notice(tools: Iterable[str]) -> str:
    """What the agent is told in place of the calls to these tools."""
    return f"Permission denied: {', '.join(dict.fromkeys(tools))}"


class HeldReply:
    """One 2xx response of a model, not compressed."""

    def __init__(self, api: Api, prompt: Prompt, headers: Headers) -> None:
        self.streams = prompt.stream or header(headers, "content-type").lower().startswith(STREAM_TYPES)
        """False if nothing is let through before the end."""
        self._api, self._prompt, self._headers = api, prompt, headers
        self._editors = _EDITORS[api.NAME]
        self._framing: ReplyFraming | None = None
        self._body = bytearray()
        self._passed = 0
        self._holding = not self.streams

    def feed(self, data: bytes) -> bytes:
        """Takes the next piece, split anywhere. Gives the whole events that may go to the agent now, unchanged."""
        self._body += data
        if not (self._holding or self._framing) and data.strip(BOM + b" \t\r\n"):
            self._framing = framing_of(self._api, bytes(self._body))
        start, framing = self._passed, self._framing
        while framing and not self._holding and (end := framing.end(self._body, self._passed)):
            frame = bytes(self._body[self._passed : end])
            self._holding = _must_hold(self._editors, self._prompt, framing, frame)
            if not self._holding:
                self._passed = end
        return bytes(self._body[start : self._passed])

    def rest(self, denied: Collection[int] = ()) -> bytes:
        """What is still held at the end, without the calls at these indexes of `Reply.calls`. Raises Unreadable.

        With nothing denied it is given as it came, and is not read.
        """
        body = bytes(self._body)
        if not denied:
            return body[self._passed :]
        denial = _denial(self._prompt, self._read(body), denied)
        edited = b"".join(_edited(self._editors, *split(self._api, body), denial))
        _check(denial, self._read(edited), keeps_start=edited.startswith(body[: self._passed]))
        return edited[self._passed :]

    def _read(self, body: bytes) -> Reply:
        return self._api.read_reply(self._prompt, HttpReply(200, self._headers, body))


class HeldTurn:
    """One turn on the Responses API's WebSocket (one `stream_id`), message by message. Otherwise like `HeldReply`."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._passed: list[bytes] = []
        self._held: list[bytes] = []

    def feed(self, message: bytes) -> list[bytes]:
        if self._held or _must_hold(_EDITORS["responses"], self._prompt, ReplyFraming(), message):
            self._held.append(message)
            return []
        self._passed.append(message)
        return [message]

    def rest(self, denied: Collection[int] = ()) -> list[bytes]:
        if not denied:
            return list(self._held)
        messages, start = self._passed + self._held, len(self._passed)
        denial = _denial(self._prompt, websocket.read_reply(self._prompt, messages), denied)
        edited = _edited(_EDITORS["responses"], ReplyFraming(), messages, denial)
        _check(denial, websocket.read_reply(self._prompt, edited), keeps_start=edited[:start] == self._passed)
        return edited[start:]


def _must_hold(editors: Sequence[Editor], prompt: Prompt, framing: ReplyFraming, frame: bytes) -> bool:
    """Whether the frame holds part of a call for the agent. One that can't be read might."""
    try:
        event = framing.read(frame)
        return event is not None and any(editor.holds_call(prompt, event) for editor in editors)
    except (Unreadable, RecursionError):
        return True


def _denial(prompt: Prompt, reply: Reply, denied: Collection[int]) -> Denial:
    if not set(denied) <= {at for at, call in enumerate(reply.calls) if call.run_by == "agent"}:
        raise Unreadable("what is denied is no call for the agent in this reply")
    if any(call.run_by == "agent" for call in reply.unfinished):
        raise Unreadable("the reply stops inside a tool call")
    text = notice(reply.calls[at].tool for at in sorted(denied))
    # Clients join the texts of a reply with nothing between them.
    return Denial(prompt, reply, frozenset(denied), f"\n\n{text}" if reply.text else text)


@depth_limited
def _edited(
    editors: Sequence[Editor], framing: ReplyFraming, frames: list[bytes], denial: Denial
) -> list[bytes]:
    """The frames without the denied calls. A frame whose event is not changed keeps its bytes."""
    events = [framing.read(frame) or {} for frame in frames]
    frame_of = {id(event): frame for event, frame in zip(events, frames, strict=True)}

    def written(event: Event) -> bytes:
        frame = frame_of.get(id(event), b"")
        return frame if frame and event == (framing.read(frame) or {}) else framing.write(event, frame)

    for first, event in enumerate(events):
        for editor in editors:
            if editor.holds_call(denial.prompt, event):
                return list(map(written, editor.withhold(events, first, denial)))
    raise Unreadable("a denied call is in no place where calls are expected")


def _check(denial: Denial, edited: Reply, *, keeps_start: bool) -> None:
    if not keeps_start:
        raise Unreadable("part of a denied call has already gone to the agent")
    if edited.calls != denial.kept or any(call.run_by == "agent" for call in edited.unfinished):
        raise Unreadable("the denied calls can't be taken out of a reply of this shape")
