"""One HTTP request: admitted at its headers, recorded as it arrives, then relayed or answered here."""

from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http

from sandbox.boundary.network import heads
from sandbox.boundary.network.admission import Route
from sandbox.boundary.network.answering import Answer, Refusing
from sandbox.boundary.network.link import Link
from sandbox.boundary.network.relaying import Relay
from sandbox.boundary.network.transcript import Transcript
from sandbox.evidence.events import Refusal, as_text
from sandbox.wire.http import HttpReply, Responder


class Exchange(layer.Layer):
    _transcript: Transcript
    _handler: layer.Layer

    def __init__(self, context: Context, stream_id: int, link: Link) -> None:
        super().__init__(context)
        self._stream_id = stream_id
        self._link = link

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
            case http.RequestTrailers():
                self._transcript.request_trailers = heads.recorded(event.trailers)
            case http.RequestEndOfMessage():
                self._transcript.end_request()
            case http.RequestProtocolError():
                self._transcript.close()
        yield from self._handler.handle_event(event)

    def _admit(self, event: http.RequestHeaders) -> None:
        link, request = self._link, event.request
        names = heads.other_names(request, link)
        verdict: Route | Responder | Refusal
        if not heads.is_well_formed(request, has_body=not event.end_stream):
            verdict = "malformed"
        elif names:
            verdict = "name_mismatch"
        else:
            method, target = as_text(request.data.method), as_text(request.data.path)
            verdict = link.network.admission.request(link.host, link.port, link.tls, method, target)
        self._transcript = Transcript(link, request, names, verdict if isinstance(verdict, str) else None)
        if isinstance(verdict, Route):
            link.route = verdict
            self._handler = Relay(self.context, self._stream_id, link, self._transcript)
        else:
            responder = Refusing(verdict, link.host) if isinstance(verdict, str) else verdict
            self._handler = Answer(self.context, self._stream_id, link, self._transcript, responder)
