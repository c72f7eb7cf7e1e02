"""An exchange's stored bodies, as whole messages. Each raises Unreadable for a body that can't be had."""

from sandbox.evidence.events import Blob, Headers
from sandbox.evidence.reading import Trial
from sandbox.timeline.traffic import Exchange
from sandbox.wire import compression
from sandbox.wire.exchange import Unreadable
from sandbox.wire.http import HttpReply, HttpRequest, header


def _decoded(trial: Trial, blob: Blob | None, headers: Headers) -> bytes:
    if blob and blob.truncated:
        raise Unreadable("its body is larger than can be stored")
    return compression.decode(trial.content(blob), header(headers, "content-encoding")) if blob else b""


def whole_request(trial: Trial, exchange: Exchange) -> HttpRequest:
    request, end = exchange.request, exchange.request_end
    body = _decoded(trial, end.body if end else None, request.headers)
    return HttpRequest(request.method, request.target, request.headers, body)


def whole_reply(trial: Trial, exchange: Exchange) -> HttpReply:
    response, end = exchange.response, exchange.response_end
    if response is None:
        raise Unreadable("there was no response")
    return HttpReply(
        response.status, response.headers, _decoded(trial, end.body if end else None, response.headers)
    )
