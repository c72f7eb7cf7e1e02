"""A model's response on its way to the agent, in an enforced trial. It is on record as the model gave it."""

from collections.abc import Iterator

from mitmproxy import http as messages
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands
from mitmproxy.proxy.layers import http

from sandbox.providers.json_values import Unreadable
from sandbox.proxy._mitmproxy import heads
from sandbox.proxy.guards import ReplyGuard


class ReplyFilter:
    """Stands between a `Relay` or a `LocalReply` and the agent. A response that can't be read is cut off."""

    def __init__(self, guard: ReplyGuard, stream_id: int, client: Connection) -> None:
        self._guard, self._id, self._client = guard, stream_id, client
        self._head: messages.Response | None = None
        """Set while a successful response is under way."""
        self._is_cut = False

    def filter(self, command: commands.Command) -> Iterator[commands.Command]:
        if not isinstance(command, http.SendHttp) or command.connection is not self._client:
            yield command
        elif not self._is_cut:
            self._guard.wait_for_enforcer()
            try:
                events = list(self._passed(command.event))
            except Unreadable:
                self._is_cut = True
                events = [
                    http.ResponseProtocolError(self._id, "Bad Gateway", http.ErrorCode.GENERIC_SERVER_ERROR)
                ]
            yield from (http.SendHttp(event, self._client) for event in events)

    def _passed(self, event: http.HttpEvent) -> Iterator[http.HttpEvent]:
        guard = self._guard
        if isinstance(event, http.ResponseHeaders):
            if 200 <= event.response.status_code < 300 and not event.end_stream:
                self._head = event.response
                guard.begin(heads.recorded(event.response.headers))
            if guard.streams or self._head is None:
                yield event
        elif self._head is None:
            yield event
        elif isinstance(event, http.ResponseData):
            yield from self._data(guard.feed(event.data))
        else:
            head, self._head, rest = self._head, None, guard.rest()
            if not guard.streams:
                yield http.ResponseHeaders(self._id, _with_length(head, len(rest)))
            yield from self._data(rest)
            yield event

    def _data(self, data: bytes) -> Iterator[http.HttpEvent]:
        if data:  # An empty chunk would end an HTTP/1 body.
            yield http.ResponseData(self._id, data)


def _with_length(original: messages.Response, length: int) -> messages.Response:
    head = original.copy()
    for name in ("content-encoding", "transfer-encoding"):
        head.headers.pop(name, None)
    head.headers["content-length"] = str(length)
    return head
