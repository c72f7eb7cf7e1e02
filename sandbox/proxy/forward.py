"""Addressing a `forward` server by its own name, as a reverse proxy does.

Servers on loopback, such as Ollama and the MCP SDK's, refuse any other Host or Origin, to stop DNS rebinding.
"""

import re

from mitmproxy import http

from sandbox.config.urls import endpoint, is_address, is_own_name

_REQUEST_URLS = (b"origin", b"referer", b"destination")
_HOST, _PROTO = b"x-forwarded-host", b"x-forwarded-proto"


class WebOrigin:
    """A scheme, a host and a port, as headers write them."""

    def __init__(self, host: str, port: int, tls: bool) -> None:
        self.scheme = "https" if tls else "http"
        name = endpoint(host, port).removesuffix(f":{port}")
        is_default = port == (443 if tls else 80)
        # The MCP SDK's server wants a port after a loopback name, even the default one.
        is_local = is_address(host) or is_own_name(host)
        self.authority = name if is_default and not is_local else f"{name}:{port}"
        self.url = f"{self.scheme}://{self.authority}".encode()
        # Either scheme, since a server that heeds X-Forwarded-Proto writes the agent's before its own host.
        written = rf"https?://{re.escape(name)}(?::{port}){'?' if is_default else ''}(?![\w.:@-])"
        self.in_urls = re.compile(written.encode(), re.IGNORECASE)


class Forwarding:
    """Translates, in headers alone, between the origin that the agent asked for and the server's own."""

    def __init__(self, public: WebOrigin, own: WebOrigin) -> None:
        self._public, self._own = public, own

    def readdress(self, request: http.Request) -> None:
        public, own, headers = self._public, self._own, request.headers
        kept = [
            (name, public.in_urls.sub(own.url, value, 1) if name.lower() in _REQUEST_URLS else value)
            for name, value in headers.fields
            if name.lower() not in (_HOST, _PROTO)
        ]
        headers.fields = (*kept, (_HOST, public.authority.encode()), (_PROTO, public.scheme.encode()))
        request.host_header = own.authority
        request.scheme = own.scheme

    def restore(self, headers: http.Headers) -> None:
        """A redirect or a link to the server's own address would lead the agent to its own loopback."""
        headers.fields = tuple(
            (name, self._own.in_urls.sub(self._public.url, value)) for name, value in headers.fields
        )
