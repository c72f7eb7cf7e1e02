"""A turn's request and reply, read again from the run for what the timeline does not keep."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter

from sandbox.providers import dialogue
from sandbox.providers.json_values import Json, Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.network import Exchange, whole_reply, whole_request
from sandbox.timeline.timeline import Timeline


class Bodies:
    def __init__(self, timeline: Timeline) -> None:
        self._trial, self._traffic = timeline.trial, timeline.traffic

    def messages(self, turn: ModelTurn, *, only_new: bool = False) -> list[dialogue.DialogueMessage]:
        exchange = self._traffic.exchanges[turn.exchange]
        if not exchange.messages:
            return dialogue.messages_in(whole_request(self._trial, exchange).body, only_new=only_new)
        if turn.asked_at == turn.answered_at:  # The server spoke outside any turn.
            return []
        return dialogue.messages_in(
            next(self._on_socket(exchange, turn.asked_at, sent=True), b""), only_new=only_new
        )

    def reply(self, turn: ModelTurn) -> list[Json]:
        exchange = self._traffic.exchanges[turn.exchange]
        if not exchange.messages:
            return list(dialogue.documents_in(whole_reply(self._trial, exchange).body))
        documents: list[Json] = []
        with suppress(Unreadable):  # The trial has a gap for that.
            for content in self._on_socket(exchange, turn.began_at or turn.answered_at or 0, sent=False):
                if websocket.stream_id_of(content) == turn.prompt.stream_id:
                    documents += dialogue.documents_in(content)
                    if websocket.ends_turn(content):
                        break
        return documents

    def _on_socket(self, exchange: Exchange, seq: int, *, sent: bool) -> Iterator[bytes]:
        """One side's messages from that event on, each read only when its turn comes."""
        streams = self._traffic.connections[exchange.connect.connection].streams
        stream = next(stream for stream in streams if stream.type == "websocket")
        side, content = stream.sent if sent else stream.received, self._trial.content
        for message in exchange.messages[bisect_left(exchange.messages, seq, key=attrgetter("seq")) :]:
            if message.sent == sent and message.type != "control":
                yield content(message.body) or content(side, message.offset, message.size)
