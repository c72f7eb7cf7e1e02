"""One HTTP request: admitted at its headers, recorded as it arrives, then relayed or answered here."""

import logging
from dataclasses import replace
from functools import partial

from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.evidence.events import Refusal
from sandbox.providers import compression, registry
from sandbox.providers.http import HttpReply, HttpRequest, header
from sandbox.providers.json_values import Unreadable
from sandbox.proxy._mitmproxy import heads, proxying
from sandbox.proxy._mitmproxy.relay import Relay
from sandbox.proxy._mitmproxy.respond import Fixed, LocalReply
from sandbox.proxy._mitmproxy.screen import PostScreen
from sandbox.proxy._mitmproxy.withhold import ReplyFilter
from sandbox.proxy.admission import Disposition, Route
from sandbox.proxy.credentials import logins
from sandbox.proxy.guards import RequestGuard
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.proxy.screening import FORBIDDEN, may_be_stream
from sandbox.scanning.request_keys import shown_keys
from sandbox.verifier.layout import MAX_BLOB_BYTES

_log = logging.getLogger(__name__)

_KILL = http.ErrorCode.KILL
_SILENCE = 0.2
"""In an enforced trial, a request of no stated length that pauses for so long is taken for a two-way stream."""


class ExchangeLayer(layer.Layer):
    """Records a request, and holds its events back until admission has chosen a `Relay` or a `LocalReply`."""

    _head: HttpRequest
    _record: ExchangeRecord

    def __init__(self, context: Context, stream_id: int, link: Link) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self.link = link
        self._handler: layer.Layer | None = None
        self._held: list[events.Event] = []
        self._admitted: Disposition | None = None
        """For a request that waits only for the enforcer, or because its body may hold placeholders."""
        self._guard: RequestGuard | None = None
        self._withholding: ReplyFilter | None = None
        self._timer: commands.RequestWakeup | None = None
        self._size_at_wakeup = 0
        self._is_cut = False

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        """Never waits, so the agent's bytes are on record even while the handler waits for its server."""
        match event:
            case http.RequestData() | http.RequestTrailers() | http.RequestEndOfMessage() if self._is_cut:
                return
            case events.Wakeup() if event.command is self._timer:
                yield from self._wait_for_pause()
                return
            case http.RequestHeaders():
                self._admit(event)
                if self._guard and not (event.end_stream or header(self._head.headers, "content-length")):
                    yield from self._set_timer()
                if event.request.headers.pop("expect", "").lower() == "100-continue":
                    go_on = http.ResponseHeaders(self._stream_id, heads.response_head(HttpReply(100)))
                    yield http.SendHttp(go_on, self.context.client)
            case http.RequestData() if not self._record.request_ended:
                self._record.sent.write(event.data)
                self._held.append(event)
                yield from self._take_piece(event.data)
                return
            case http.RequestTrailers():
                self._record.request_trailers = heads.recorded(event.trailers)
            case http.RequestEndOfMessage():
                if self._handler is None:
                    self._admit_whole()
                yield from self._screen(is_whole=True)
                self._record.end_request()
            case http.RequestProtocolError():
                if self._handler is None:
                    self._decide(self._admitted or "not_allowed")
                yield from self._screen()
                self._record.close()
        self._held.append(event)
        yield from self._hand_over()
        if isinstance(event, http.RequestHeaders) and event.request.method == "CONNECT":
            yield from self._handle_event(http.RequestEndOfMessage(self._stream_id))  # The parser sends none.

    def _take_piece(self, data: bytes) -> layer.CommandGenerator[None]:
        guard = self._guard
        most = logins.MAX_LOGIN_BYTES if self._admitted and not guard else MAX_BLOB_BYTES
        if self._handler is None and self._record.sent.size > most:
            self._decide(self._admitted or "not_allowed")
        elif guard and guard.pieces and not self._record.refused and guard.pieces.finds_secret(data):
            self._held.pop()
            self._record.refused, self._is_cut = "secret", True
            yield http.SendHttp(http.ResponseProtocolError(self._stream_id, "", _KILL), self.context.client)
            yield from self._handle_event(http.RequestProtocolError(self._stream_id, "", _KILL))
        yield from self._hand_over()

    def _set_timer(self) -> layer.CommandGenerator[None]:
        if self._handler is None and self._admitted and self._guard and not self._guard.api:
            self._timer, self._size_at_wakeup = commands.RequestWakeup(_SILENCE), self._record.sent.size
            yield self._timer

    def _wait_for_pause(self) -> layer.CommandGenerator[None]:
        has_paused = self._handler is None and self._record.sent.size == self._size_at_wakeup
        if has_paused and self._admitted and may_be_stream(self._head, self._held_body()):
            self._decide(self._admitted)
        yield from self._set_timer()
        yield from self._hand_over()

    def _held_body(self) -> bytes:
        return b"".join(event.data for event in self._held if isinstance(event, http.RequestData))

    def _hand_over(self) -> layer.CommandGenerator[None]:
        while self._handler and self._held:
            for command in self._handler.handle_event(self._held.pop(0)):
                yield from self._withholding.filter(command) if self._withholding else (command,)

    def _screen(self, *, is_whole: bool = False) -> layer.CommandGenerator[None]:
        """The record of a request's end says whether it was stopped, so that is decided first."""
        if isinstance(self._handler, PostScreen):
            yield from self._hand_over()
            self._handler.decide(is_whole=is_whole)

    def _admit(self, event: http.RequestHeaders) -> None:
        """Decides by the head if that is enough, and begins the record."""
        request = event.request
        self.link = link = proxying.link_for(request, self.link)
        admission = link.network.admission
        self._head = head = heads.plain(request)
        names = heads.other_names(request, link)
        declared = admission.destinations.credentials(link.host, link.port)
        keyring, to_model = link.network.keyring, admission.is_model(link.host, link.port)
        shown = [reading for key in shown_keys(head.target, head.headers) for reading in key.readings]
        keyring.sign_assertions(shown)
        is_signed = any(value in keyring.tokens and keyring.tokens[value].key.aws_secret for value in shown)
        disposition: Disposition | None = None
        if not heads.is_well_formed(request, has_body=not event.end_stream):
            disposition = "malformed"
        elif names:
            disposition = "name_mismatch"
        elif keyring.shows_foreign_key(head.target, head.headers, declared, to_model=to_model):
            known = admission.request(link.host, link.port, link.tls, head) != "not_allowed"
            disposition = "foreign_key" if known else "not_allowed"
        elif not (is_signed or admission.needs_body(link.host, link.port, head)):
            disposition = admission.request(link.host, link.port, link.tls, head)
            if not isinstance(disposition, str) and self._may_be_login():
                self._admitted, disposition = disposition, None
        if declared or (to_model and shown):
            target, headers = keyring.for_the_record(head.target, head.headers, declared, to_model=to_model)
            head = replace(head, target=target, headers=headers)
        self._record = ExchangeRecord(link, head, request.http_version, names, _refusal(disposition))
        sent = self._head
        self._head = HttpRequest(sent.method, sent.target, sent.headers, exchange=self._record.number)
        if admission.enforcer and not isinstance(disposition, str):
            self._guard = RequestGuard(link, self._head, self._record.model)
            self._admitted = self._admitted or disposition
            if self._guard.api:  # A compressed reply would have to be held whole.
                request.headers["accept-encoding"] = "identity"
        elif disposition:
            self._decide(disposition)

    def _may_be_login(self) -> bool:
        link, head = self.link, self._head
        to_model = link.network.admission.is_model(link.host, link.port)
        infers = to_model and registry.is_model_request(head.method, head.target, head.headers)
        return not infers and logins.may_be_login(head)

    def _admit_whole(self) -> None:
        """Decides on a request that was held until its body was whole."""
        link, admission, keyring = self.link, self.link.network.admission, self.link.network.keyring
        raw = self._held_body()
        if self._admitted and not (self._may_be_login() and len(raw) <= logins.MAX_LOGIN_BYTES):
            self._decide(self._admitted, raw)
            return
        try:
            body = compression.decode(raw, header(self._head.headers, "content-encoding")) if raw else b""
        except Unreadable:
            self._decide("not_allowed")
            return
        request = replace(self._head, body=body)
        disposition = self._admitted or admission.request(link.host, link.port, link.tls, request)
        if not isinstance(disposition, str) and self._may_be_login():
            login = logins.Login.of(request)
            keyring.sign_assertions(value for _, value in login.fields)
            has_credential = admission.destinations.credentials(link.host, link.port)
            if has_credential and login.is_grant and keyring.shows_foreign_secret(login):
                disposition = "foreign_key"
        self._decide(disposition, raw)

    def _decide(self, disposition: Disposition, whole_body: bytes | None = None) -> None:
        link, record, guard = self.link, self._record, self._guard
        if guard and not isinstance(disposition, str):
            raw, is_whole = whole_body or self._held_body(), whole_body is not None
            disposition = guard.refusal(raw, record.request_trailers, is_whole=is_whole) or disposition
            if guard.reply:
                self._withholding = ReplyFilter(guard.reply, self._stream_id, self.context.client)
                record.holds_calls = True
        record.refused = _refusal(disposition)
        fate = f"refused ({record.refused})" if record.refused else "answered by a stand-in"
        is_relayed = isinstance(disposition, Route)
        fate = "relayed" if is_relayed else fate
        _log.info("connection %d: request %d to %s is %s", link.number, record.number, link.host, fate)
        next_layer = partial(self._layer_for, disposition)
        is_screened = not (guard.is_granted or record.refused) if guard else is_relayed
        if is_screened and self._head.method.upper() == "POST":
            self._handler = PostScreen(
                self.context, self._stream_id, link, record, self._head, whole_body, next_layer
            )
        else:
            self._handler = next_layer(whole_body)

    def _layer_for(self, disposition: Disposition, whole_body: bytes | None) -> layer.Layer:
        if isinstance(disposition, Route):
            self.link.route = disposition
            return Relay(self.context, self._stream_id, self.link, self._record, whole_body)
        responder = Fixed(FORBIDDEN) if isinstance(disposition, str) else disposition
        return LocalReply(self.context, self._stream_id, self.link, self._record, responder)


def _refusal(disposition: Disposition | None) -> Refusal | None:
    return disposition if isinstance(disposition, str) else None
