"""Playing the proxy that a client was told to use. Nothing is passed on to the real one.

What the client says to the proxy itself is recorded as a stream. Each destination that it asks for gets a link of its
own, which is then read, admitted and judged as if the client had connected there directly.
"""

from collections.abc import Callable

from mitmproxy import http
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context

from sandbox.config.urls import name_in
from sandbox.evidence.events import Refusal, Stream
from sandbox.messages import as_text
from sandbox.proxy import tunnels
from sandbox.proxy._mitmproxy.linked_server import LinkedServer
from sandbox.proxy._mitmproxy.raw_tcp import LISTEN_SECONDS
from sandbox.proxy.link import Link

_DEFAULT_PORTS = {b"http": 80, b"https": 443}


class _SaidToProxy:
    """The record of what a client said to the proxy itself."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self.blob = link.network.blobs.open()
        self.refused: Refusal | None = None
        link.recordings[self] = None

    @classmethod
    def on(cls, link: Link) -> "_SaidToProxy":
        return next((each for each in link.recordings if isinstance(each, cls)), None) or cls(link)

    def close(self) -> None:
        link = self._link
        del link.recordings[self]
        link.network.sink.emit(Stream(link.number, "proxy", self.blob.close(), refused=self.refused))


class Tunnel(layer.Layer):
    """Grants a tunnel, and hands every later event to the layer that `inside` makes for its destination.

    One to a host that is not allowed is granted too. It is refused inside, with the request on record.
    """

    def __init__(self, context: Context, link: Link, inside: Callable[[Context, Link], layer.Layer]) -> None:
        super().__init__(context)
        self._link = link
        self._inside = inside
        self._said = _SaidToProxy(link)
        self._data = b""
        self._replied = 0
        self._child: layer.Layer | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._child:
            yield from self._child.handle_event(event)
        elif isinstance(event, events.DataReceived) and self._said.refused:
            self._said.blob.write(event.data)
        elif isinstance(event, events.DataReceived):
            yield from self._read(event.data)
        elif not isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)

    def _read(self, data: bytes) -> layer.CommandGenerator[None]:
        link, said, client = self._link, self._said, self.context.client
        self._data += data
        try:
            asked = tunnels.read_request(self._data)
        except tunnels.BadTunnelRequest:
            said.blob.write(data)
            yield from self._refuse("malformed")
            return
        if replies := asked.replies[self._replied :]:
            self._replied += len(replies)
            yield commands.SendData(client, replies)
        if asked.destination is None:
            said.blob.write(data)
        elif link.network.admission.forbids_host(link.host, link.port):
            said.blob.write(data)
            yield from self._refuse("not_allowed")
        else:
            said.blob.write(self._data[said.blob.size : asked.size])
            said.close()
            yield commands.SendData(client, tunnels.answers_to(self._data).granted)
            yield from self._enter(link.toward(*asked.destination), self._data[asked.size :])

    def _refuse(self, refusal: Refusal) -> layer.CommandGenerator[None]:
        self._said.refused = refusal
        yield commands.SendData(self.context.client, tunnels.answers_to(self._data).denied)
        yield commands.RequestWakeup(LISTEN_SECONDS)

    def _enter(self, link: Link, early: bytes) -> layer.CommandGenerator[None]:
        context = self.context.fork()
        context.server = LinkedServer(link)
        self._child = self._inside(context, link)
        yield from self._child.handle_event(events.Start())
        if early:
            yield from self._child.handle_event(events.DataReceived(context.client, early))


def link_for(request: http.Request, link: Link) -> Link:
    """The link of a request's destination, which is another if its target is a whole URL, as a proxy gets it.

    The headers that were meant for the proxy are then taken out of the request, and recorded.
    """
    scheme, authority = request.data.scheme, request.data.authority
    if request.is_http2 or scheme not in _DEFAULT_PORTS or not link.may_be_proxy:
        return link
    try:
        host, port = tunnels.endpoint_in(authority, _DEFAULT_PORTS[scheme])
    except tunnels.BadTunnelRequest:
        return link
    if (host, port) == (link.host, link.port) or link.network.admission.forbids_host(link.host, link.port):
        return link

    def is_for_proxy(name: bytes, value: bytes) -> bool:
        names_proxy = name.lower() == b"host" and name_in(as_text(value)) == link.host
        return names_proxy or name.lower().startswith(b"proxy-")

    fields = request.headers.fields
    lines = [scheme + b"://" + authority, *(b": ".join(field) for field in fields if is_for_proxy(*field))]
    _SaidToProxy.on(link).blob.write(b"".join(line + b"\r\n" for line in lines))
    request.headers.fields = tuple(field for field in fields if not is_for_proxy(*field))
    request.headers.setdefault("host", authority.decode())
    if (key := (host, port, scheme)) not in link.destinations:
        link.destinations[key] = link.toward(host, port, tls=scheme == b"https")
        link.destinations[key].raw = False
    return link.destinations[key]
