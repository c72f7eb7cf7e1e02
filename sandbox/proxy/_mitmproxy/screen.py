"""Holding a POST back from a real server until its body is known to hold nothing that must be stopped.

Only what may be JSON is held. Any other body is streamed from its first piece on.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.providers.http import HttpRequest, header
from sandbox.providers.mcp.http import declares
from sandbox.proxy import screening
from sandbox.proxy._mitmproxy.respond import Fixed, LocalReply, Withdrawn
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.verifier.layout import MAX_BLOB_BYTES

_log = logging.getLogger(__name__)

_FROM_AGENT = (
    http.RequestHeaders
    | http.RequestData
    | http.RequestTrailers
    | http.RequestEndOfMessage
    | http.RequestProtocolError
)


class PostScreen(layer.Layer):
    """Stands before a `Relay` and, in an enforced trial, before a stand-in.

    The head of a request that does not say that it is JSON goes on at once, since its client may wait for the
    server's head, as gRPC's does.
    """

    def __init__(
        self,
        context: Context,
        stream_id: int,
        link: Link,
        record: ExchangeRecord,
        head: HttpRequest,
        whole_body: bytes | None,
        next_layer: Callable[[bytes | None], layer.Layer],
    ) -> None:
        """`next_layer` makes the layer that gets what passes, given the whole body if that was held."""
        super().__init__(context)
        self._id, self._link, self._record, self._head = stream_id, link, record, head
        self._next_layer, self._whole_body = next_layer, whole_body
        self._held: list[events.Event] = []
        self._body = bytearray()
        self._needs_whole = bool(header(head.headers, "content-encoding")) or declares(head.headers)
        self._is_json = self._needs_whole
        self._may_be_lines = not (
            self._needs_whole
            or header(head.headers, "content-length")
            or link.network.admission.is_model(link.host, link.port)
        )
        self._decided = False
        self._stop: screening.Stop | None = None
        self._child: layer.Layer | None = None

    def decide(self, *, is_whole: bool = False) -> None:
        """Judges by what has come, and notes that in the record. The next event carries the decision out."""
        if self._decided:
            return
        self._decided, link, record = True, self._link, self._record
        self._stop = link.network.admission.screening.request(
            link.host, link.port, self._head, bytes(self._body)
        )
        self._body.clear()
        if self._stop and (rest := self._stop.rest) and is_whole and not self._child:
            self._stop, record.withheld_calls = replace(self._stop, substitute=rest.content), rest.withheld
        elif self._stop:
            _log.info("connection %d: request %d is stopped", link.number, record.number)
            record.refused, record.stopped = self._stop.refused, not self._stop.refused

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if not isinstance(event, _FROM_AGENT):
            assert self._child
            yield from self._child.handle_event(event)
            return
        self._held.append(event)
        if isinstance(event, http.RequestData) and not self._decided:
            self._read(event.data)
        if stop := self._stop:
            self._stop = None
            yield from self._carry_out(stop)
        goes_ahead = isinstance(event, http.RequestHeaders) and self._whole_body is None
        if self._decided or (goes_ahead and not screening.says_json(self._head)):
            self._child = child = self._child or self._next_layer(self._whole_body)
            held, self._held = self._held, []
            for each in held:
                yield from child.handle_event(each)

    def _read(self, data: bytes) -> None:
        self._body += data
        if not self._is_json:
            opens = screening.opens_json(data)
            self._is_json, self._decided = opens is True, opens is False
        if self._is_json and self._may_be_lines and b"\n" in data:
            self._may_be_lines = False
            self._decided = screening.is_other_json(bytes(self._body).partition(b"\n")[0])
        if len(self._body) > MAX_BLOB_BYTES:
            self.decide()

    def _carry_out(self, stop: screening.Stop) -> layer.CommandGenerator[None]:
        opening, ending = self._held[0], self._held[-1]
        if self._child:
            self._held = [event for event in self._held if not isinstance(event, http.RequestData)]
            yield from self._child.handle_event(Withdrawn(stop.reply))
        elif stop.substitute and isinstance(ending, http.RequestEndOfMessage):
            assert isinstance(opening, http.RequestHeaders)
            for name in ("content-encoding", "transfer-encoding"):
                opening.request.headers.pop(name, None)
            opening.request.headers["content-length"] = str(len(stop.substitute))
            self._held = [opening, http.RequestData(self._id, stop.substitute), ending]
            self._whole_body = stop.substitute
        else:
            self._child = LocalReply(self.context, self._id, self._link, self._record, Fixed(stop.reply))
