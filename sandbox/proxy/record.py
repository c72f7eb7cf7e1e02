"""The record of one request and its response."""

import logging
from functools import partial
from typing import Literal

from mitmproxy import http

from sandbox.evidence.events import Refusal, Request, RequestEnd, Response, ResponseEnd
from sandbox.providers.http import Headers, HttpRequest
from sandbox.providers.registry import api_for, opens_socket
from sandbox.proxy._mitmproxy.heads import recorded
from sandbox.proxy.link import Link
from sandbox.proxy.questions import CALM_SECONDS
from sandbox.proxy.replies import KeptReply

_log = logging.getLogger(__name__)


class ExchangeRecord:
    """Writes an exchange's four events, each at most once, and stores both bodies as they pass."""

    def __init__(
        self, link: Link, request: HttpRequest, protocol: str, names: tuple[str, ...], refused: Refusal | None
    ) -> None:
        network = link.network
        self._link = link
        self.number = next(network.exchanges)
        # A model's request closes tool calls and its response opens them, so both need an exact place.
        self.model = network.admission.destinations.model(link.host, link.port)
        is_model = self.model is not None
        self.emit_in_order = network.sink.emit_and_wait if is_model else network.sink.emit
        self.sent, self._received = network.blobs.open(repeats=is_model), network.blobs.open()
        self.opens_model_socket = is_model and opens_socket(request.method, request.target, request.headers)
        self.refused = refused
        self.stopped = False
        self.withheld_calls: tuple[int, ...] = ()
        self.holds_calls = False
        """The response's calls wait for the enforcer, so its head need not wait for its number."""
        self._kept: KeptReply | None = None
        self.request_trailers: Headers = ()
        self.response_trailers: Headers = ()
        self.request_ended = self.response_begun = self.response_ended = False
        self.request = Request(
            exchange=self.number,
            connection=link.number,
            protocol=protocol,
            method=request.method,
            target=request.target,
            headers=request.headers,
            names=names,
            refused=refused,
        )
        self._emit_turn(self.request)
        link.recordings[self] = None

    def end_request(self, *, cut: bool = False) -> None:
        if not self.request_ended:
            self.request_ended = True
            sink = self._link.network.sink
            rest = self.request_trailers, cut, self.refused, self.stopped, self.withheld_calls
            # The server can work while the body is stored.
            sink.postpone(
                lambda: sink.emit(RequestEnd(self.number, self.sent.close(), *rest)),
                CALM_SECONDS if self._is_calm else 0,
            )
            self._release()

    def begin_response(self, response: http.Response) -> None:
        self.response_begun = True
        _log.debug("request %d: status %d", self.number, response.status_code)
        headers = recorded(response.headers)
        emit = self._emit_turn if self.holds_calls else self.emit_in_order
        emit(Response(self.number, response.status_code, headers))
        admission = self._link.network.admission
        if admission.enforcer:  # It is told of each call, so no reply need be kept.
            return
        replies = admission.screening.tools.replies
        api = self.model and api_for(self.request.method, self.request.target)
        if self.model and api and response.status_code < 300:
            self._kept = replies.from_model(self.model, api, headers)
        elif self.request.method == "POST" and response.status_code == 200:
            self._kept = replies.from_server(headers)

    def receive(self, data: bytes) -> None:
        self._received.write(data)
        if self._kept:
            self._kept.add(data)

    def end_response(self, cut_by: Literal["agent", "server"] | None = None) -> None:
        if not self.response_ended:
            self.response_ended = True
            if self._kept:
                self._kept.ended = True
            if cut_by:
                _log.debug("request %d: cut off by the %s", self.number, cut_by)
            self._link.network.sink.emit(
                ResponseEnd(self.number, self._received.close(), self.response_trailers, cut_by)
            )
            self._release()

    def close(self) -> None:
        self.end_request(cut=True)
        self.end_response(cut_by="agent")

    @property
    def _is_calm(self) -> bool:
        """Whether it is with a model, and its exact place among the other events bears on nothing."""
        enforcer = self._link.network.admission.enforcer
        return self.model is not None and enforcer is not None and not enforcer.awaits_turn

    def _emit_turn(self, event: Request | Response) -> None:
        sink = self._link.network.sink
        if self._is_calm:
            sink.postpone(partial(sink.emit_turn, event), CALM_SECONDS)
        elif self.model:
            sink.emit_turn(event)
        else:
            sink.emit(event)

    def _release(self) -> None:
        if self.request_ended and self.response_ended:
            del self._link.recordings[self]
