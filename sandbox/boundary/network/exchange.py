"""One HTTP request: admitted at its headers, recorded as it arrives, then relayed or answered here."""

from dataclasses import replace

from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.boundary.network import heads
from sandbox.boundary.network.admission import Route, Verdict
from sandbox.boundary.network.answering import Answer, Refusing
from sandbox.boundary.network.link import Link
from sandbox.boundary.network.relaying import Relay
from sandbox.boundary.network.transcript import Transcript
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Refusal
from sandbox.wire import compression
from sandbox.wire.exchange import Unreadable
from sandbox.wire.http import HttpReply, HttpRequest, header


class Exchange(layer.Layer):
    _head: HttpRequest
    _transcript: Transcript

    def __init__(self, context: Context, stream_id: int, link: Link) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self._link = link
        self._handler: layer.Layer | None = None
        self._held: list[events.Event] = []

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        """Never waits, so the agent's bytes are on record even while the handler waits for its server."""
        match event:
            case http.RequestHeaders():
                self._admit(event)
                if event.request.headers.pop("expect", "").lower() == "100-continue":
                    go_on = http.ResponseHeaders(self._stream_id, heads.response_head(HttpReply(100)))
                    yield http.SendHttp(go_on, self.context.client)
            case http.RequestData() if not self._transcript.request_ended:
                self._transcript.sent.write(event.data)
                if self._handler is None and self._transcript.sent.size > MAX_BLOB_BYTES:
                    self._decide("not_allowed")
            case http.RequestTrailers():
                self._transcript.request_trailers = heads.recorded(event.trailers)
            case http.RequestEndOfMessage():
                if self._handler is None:
                    self._admit_whole()
                self._transcript.end_request()
            case http.RequestProtocolError():
                if self._handler is None:
                    self._decide("not_allowed")
                self._transcript.close()
        self._held.append(event)
        while self._handler and self._held:
            yield from self._handler.handle_event(self._held.pop(0))
        if isinstance(event, http.RequestHeaders) and event.request.method == "CONNECT":
            yield from self._handle_event(http.RequestEndOfMessage(self._stream_id))  # The parser sends none.

    def _admit(self, event: http.RequestHeaders) -> None:
        link, request, admission = self._link, event.request, self._link.network.admission
        self._head = head = heads.plain(request)
        names = heads.other_names(request, link)
        declared = admission.destinations.credentials(link.host, link.port)
        keyring, to_model = link.network.keyring, admission.is_model(link.host, link.port)
        verdict: Verdict | None = None
        if not heads.is_well_formed(request, has_body=not event.end_stream):
            verdict = "malformed"
        elif names:
            verdict = "name_mismatch"
        elif keyring.shows_foreign_key(head.target, head.headers, declared, to_model=to_model):
            known = admission.request(link.host, link.port, link.tls, head) != "not_allowed"
            verdict = "foreign_key" if known else "not_allowed"
        elif not admission.needs_body(link.host, link.port, head):
            verdict = admission.request(link.host, link.port, link.tls, head)
        if declared or to_model:
            target, headers = keyring.for_the_record(head.target, head.headers, declared, to_model=to_model)
            head = replace(head, target=target, headers=headers)
        self._transcript = Transcript(link, head, request.http_version, names, _refusal(verdict))
        if verdict:
            self._decide(verdict)

    def _admit_whole(self) -> None:
        link = self._link
        raw = b"".join(event.data for event in self._held if isinstance(event, http.RequestData))
        try:
            body = compression.decode(raw, header(self._head.headers, "content-encoding")) if raw else b""
        except Unreadable:
            self._decide("not_allowed")
        else:
            self._decide(
                link.network.admission.request(
                    link.host, link.port, link.tls, replace(self._head, body=body)
                ),
                raw,
            )

    def _decide(self, verdict: Verdict, whole_body: bytes = b"") -> None:
        link, transcript = self._link, self._transcript
        transcript.refused = _refusal(verdict)
        if isinstance(verdict, Route):
            link.route = verdict
            self._handler = Relay(self.context, self._stream_id, link, transcript, whole_body)
        else:
            responder = Refusing(verdict, link.host) if isinstance(verdict, str) else verdict
            self._handler = Answer(self.context, self._stream_id, link, transcript, responder)


def _refusal(verdict: Verdict | None) -> Refusal | None:
    return verdict if isinstance(verdict, str) else None
