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

    A head that names neither JSON nor an encoding goes on at once, since its client may wait for the server's head,
    as gRPC's does. A body that is then put in place of the agent's is padded to the length that the head gave.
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
        self._is_json = bool(header(head.headers, "content-encoding")) or declares(head.headers)
        self._length = header(head.headers, "content-length")
        is_one_piece = self._is_json or self._length
        self._may_be_lines = not (is_one_piece or link.network.admission.is_model(link.host, link.port))
        self._head_goes_ahead = not (self._is_json or whole_body is not None or screening.says_json(head))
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
        if self._stop and (rest := self._stop.rest) and is_whole and self._fits(rest.content):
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
        if self._decided or (self._head_goes_ahead and isinstance(event, http.RequestHeaders)):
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
        if (
            stop.substitute
            and self._fits(stop.substitute)
            and isinstance(self._held[-1], http.RequestEndOfMessage)
        ):
            self._replace_body(stop.substitute)
        elif self._child:
            self._held = [event for event in self._held if not isinstance(event, http.RequestData)]
            yield from self._child.handle_event(Withdrawn(stop.reply))
        else:
            self._child = LocalReply(self.context, self._id, self._link, self._record, Fixed(stop.reply))

    def _fits(self, body: bytes) -> bool:
        return not (self._head_goes_ahead and self._length) or len(body) <= int(self._length)

    def _replace_body(self, body: bytes) -> None:
        opening, ending = self._held[0], self._held[-1]
        if isinstance(opening, http.RequestHeaders):
            for name in ("content-encoding", "transfer-encoding"):
                opening.request.headers.pop(name, None)
            opening.request.headers["content-length"] = str(len(body))
            self._held, self._whole_body = [opening, http.RequestData(self._id, body), ending], body
        else:
            self._held = [http.RequestData(self._id, body.ljust(int(self._length or 0))), ending]
