"""Keeping a real key out of the container and the evidence, even when a server sends it back."""

from collections.abc import Mapping

from mitmproxy import http

from sandbox.wire import compression


class Scrubber:
    """Replaces secrets in a stream of bytes, holding back only an end that could be the beginning of one."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._replacements = sorted(replacements.items(), key=lambda pair: -len(pair[0]))
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for secret, replacement in self._replacements:
            data = data.replace(secret, replacement)
        return data

    def feed(self, data: bytes) -> bytes:
        data = self.whole(self._held + data)
        cut = min(_start_of_beginning(data, secret) for secret, _ in self._replacements)
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _start_of_beginning(data: bytes, secret: bytes) -> int:
    at = max(len(data) - len(secret), -1)
    while (at := data.find(secret[0], at + 1)) >= 0:
        if secret.startswith(data[at:]):
            return at
    return len(data)


class ResponseScrubber:
    """For a response from a host that has a real key."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._scrubber = Scrubber(replacements)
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
