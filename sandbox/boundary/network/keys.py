"""The credential swap: the real key goes out in place of the placeholder, and never comes back."""

from urllib.parse import quote

from mitmproxy import http

from sandbox.boundary.network.orders import Key
from sandbox.wire import compression

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")


def swap_in(request: http.Request, key: Key) -> None:
    """Only where APIs read a key. Anywhere else, a server might store it or repeat it."""
    for name in KEY_HEADERS:
        if key.placeholder in (value := request.headers.get(name, "")):
            request.headers[name] = value.replace(key.placeholder, key.real)
    path, mark, query = request.path.partition("?")
    fields = (
        f"key={quote(key.real)}" if field == f"key={key.placeholder}" else field for field in query.split("&")
    )
    request.path = path + mark + "&".join(fields)
    request.headers["accept-encoding"] = "identity"


class Scrubber:
    """Replaces the key in a stream of bytes, holding back only an end that could be its beginning."""

    def __init__(self, key: Key, replacement: bytes | None = None) -> None:
        self._real = key.real.encode()
        self._replacement = replacement or key.placeholder.encode()
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        return data.replace(self._real, self._replacement)

    def feed(self, data: bytes) -> bytes:
        *before, rest = (self._held + data).split(self._real)
        sizes = range(min(len(self._real) - 1, len(rest)), 0, -1)
        cut = len(rest) - next((size for size in sizes if rest.endswith(self._real[:size])), 0)
        self._held = rest[cut:]
        return self._replacement.join([*before, rest[:cut]])

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


class ResponseScrubber:
    """For a response to a request that carried the real key."""

    def __init__(self, key: Key) -> None:
        self._scrubber = Scrubber(key)
        self._encoding = ""
        self._compressed = bytearray()

    def headers(self, headers: http.Headers) -> None:
        headers.fields = tuple((self._scrubber.whole(k), self._scrubber.whole(v)) for k, v in headers.fields)

    def head(self, response: http.Response, *, has_body: bool) -> None:
        self.headers(response.headers)
        response.data.reason = self._scrubber.whole(response.data.reason)
        if has_body:
            self._encoding = response.headers.pop("content-encoding", "")
            response.headers.pop("content-length", None)
            if not response.is_http2:
                response.http_version = "HTTP/1.1"
                response.headers["transfer-encoding"] = "chunked"

    def feed(self, data: bytes) -> bytes:
        """A server that compresses although it was asked not to is read whole."""
        if not self._encoding:
            return self._scrubber.feed(data)
        self._compressed += data
        if len(self._compressed) > compression.MAX_EXPANDED_BYTES:
            raise compression.TooLarge
        return b""

    def finish(self) -> bytes:
        if not self._encoding:
            return self._scrubber.finish()
        return self._scrubber.whole(compression.decode(bytes(self._compressed), self._encoding))
