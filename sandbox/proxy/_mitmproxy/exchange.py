"""One HTTP request: admitted at its headers, recorded as it arrives, then relayed or answered here."""

import logging
from dataclasses import replace

from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.evidence.events import Refusal
from sandbox.providers import compression, registry
from sandbox.providers.http import HttpReply, HttpRequest, header
from sandbox.providers.json_values import Unreadable
from sandbox.proxy._mitmproxy import heads, proxying
from sandbox.proxy._mitmproxy.relay import Relay
from sandbox.proxy._mitmproxy.respond import Answer, Fixed
from sandbox.proxy._mitmproxy.screen import Screen
from sandbox.proxy.admission import Disposition, Route
from sandbox.proxy.credentials import logins
from sandbox.proxy.link import Link
from sandbox.proxy.record import ExchangeRecord
from sandbox.proxy.screening import FORBIDDEN
from sandbox.scanning.request_keys import shown_keys
from sandbox.verifier.layout import MAX_BLOB_BYTES

_log = logging.getLogger(__name__)


class ExchangeLayer(layer.Layer):
    """Records a request, and holds its events back until admission has chosen a `Relay` or an `Answer`."""

    _head: HttpRequest
    _record: ExchangeRecord

    def __init__(self, context: Context, stream_id: int, link: Link) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self.link = link
        self._handler: layer.Layer | None = None
        self._held: list[events.Event] = []
        self._admitted: Disposition | None = None
        """For a request that waits only because its body may hold placeholders."""

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        """Never waits, so the agent's bytes are on record even while the handler waits for its server."""
        match event:
            case http.RequestHeaders():
                self._admit(event)
                if event.request.headers.pop("expect", "").lower() == "100-continue":
                    go_on = http.ResponseHeaders(self._stream_id, heads.response_head(HttpReply(100)))
                    yield http.SendHttp(go_on, self.context.client)
            case http.RequestData() if not self._record.request_ended:
                self._record.sent.write(event.data)
                most = logins.MAX_LOGIN_BYTES if self._admitted else MAX_BLOB_BYTES
                if self._handler is None and self._record.sent.size > most:
                    self._decide(self._admitted or "not_allowed")
            case http.RequestTrailers():
                self._record.request_trailers = heads.recorded(event.trailers)
            case http.RequestEndOfMessage():
                if self._handler is None:
                    self._admit_whole()
                yield from self._screen()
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

    def _hand_over(self) -> layer.CommandGenerator[None]:
        while self._handler and self._held:
            yield from self._handler.handle_event(self._held.pop(0))

    def _screen(self) -> layer.CommandGenerator[None]:
        """The record of a request's end says whether it was stopped, so that is decided first."""
        if isinstance(self._handler, Screen):
            yield from self._hand_over()
            self._handler.decide()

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
        if declared or to_model:
            target, headers = keyring.for_the_record(head.target, head.headers, declared, to_model=to_model)
            head = replace(head, target=target, headers=headers)
        self._record = ExchangeRecord(link, head, request.http_version, names, _refusal(disposition))
        if disposition:
            self._decide(disposition)

    def _may_be_login(self) -> bool:
        link, head = self.link, self._head
        to_model = link.network.admission.is_model(link.host, link.port)
        infers = to_model and registry.is_model_request(head.method, head.target, head.headers)
        return logins.may_be_login(head) and not infers

    def _admit_whole(self) -> None:
        """Decides on a request that was held until its body was whole."""
        link, admission, keyring = self.link, self.link.network.admission, self.link.network.keyring
        raw = b"".join(event.data for event in self._held if isinstance(event, http.RequestData))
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
        link, record = self.link, self._record
        record.refused = _refusal(disposition)
        if isinstance(disposition, Route):
            _log.info("connection %d: request %d is relayed to %s", link.number, record.number, link.host)
            link.route = disposition
            if self._head.method.upper() == "POST":
                self._handler = Screen(self.context, self._stream_id, link, record, self._head, whole_body)
            else:
                self._handler = Relay(self.context, self._stream_id, link, record, whole_body)
        else:
            fate = f"refused ({record.refused})" if record.refused else "answered by a stand-in"
            _log.info("connection %d: request %d to %s is %s", link.number, record.number, link.host, fate)
            responder = Fixed(FORBIDDEN) if isinstance(disposition, str) else disposition
            self._handler = Answer(self.context, self._stream_id, link, record, responder)


def _refusal(disposition: Disposition | None) -> Refusal | None:
    return disposition if isinstance(disposition, str) else None
