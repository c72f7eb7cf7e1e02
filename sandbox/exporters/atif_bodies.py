"""A turn's request and reply, read again from the run for what the timeline does not keep."""

from contextlib import suppress

from sandbox.providers import dialogue
from sandbox.providers.json_values import Json, Unreadable
from sandbox.providers.openai_responses import websocket
from sandbox.timeline.model import ModelTurn
from sandbox.timeline.network import Exchange, Said, said_on, whole_reply, whole_request
from sandbox.timeline.timeline import Timeline


class Bodies:
    def __init__(self, timeline: Timeline) -> None:
        self._trial, self._traffic = timeline.trial, timeline.traffic
        self._socket: tuple[Exchange | None, list[Said]] = None, []
        """Only one WebSocket's messages are in memory at a time."""

    def messages(self, turn: ModelTurn) -> list[dialogue.Message]:
        exchange = self._traffic.exchanges[turn.exchange]
        if not exchange.messages:
            return dialogue.messages_in(whole_request(self._trial, exchange).body)
        sent = (said.content for said in self._said(exchange) if said.sent and said.seq == turn.asked_at)
        return dialogue.messages_in(next(sent, b""))

    def reply(self, turn: ModelTurn) -> list[Json]:
        exchange = self._traffic.exchanges[turn.exchange]
        if not exchange.messages:
            return list(dialogue.documents_in(whole_reply(self._trial, exchange).body))
        documents: list[Json] = []
        with suppress(Unreadable):  # The trial has a gap for that.
            for said in self._said(exchange):
                is_later = not said.sent and said.seq >= (turn.answered_at or 0)
                if is_later and websocket.lane_of(said.content) == turn.prompt.lane:
                    documents += dialogue.documents_in(said.content)
                    if websocket.ends_turn(said.content):
                        break
        return documents

    def _said(self, exchange: Exchange) -> list[Said]:
        if self._socket[0] is not exchange:
            streams = self._traffic.connections[exchange.connect.connection].streams
            stream = next(stream for stream in streams if stream.type == "websocket")
            self._socket = exchange, list(said_on(self._trial, exchange, stream))
        return self._socket[1]
