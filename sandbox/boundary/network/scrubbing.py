"""Keeping a real key out of the container and the evidence, even when a server sends it back."""

from collections.abc import Mapping

from mitmproxy import http

from sandbox.boundary.network.spellings import spelled
from sandbox.wire import compression


class Scrubber:
    """Replaces secrets in a stream of bytes, holding back only an end that could be the beginning of one."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._replacements = [(spelled(secret), stand_in) for secret, stand_in in replacements.items()]
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        return self._scrub(data, ended=True)[0]

    def feed(self, data: bytes) -> bytes:
        clean, self._held = self._scrub(self._held + data, ended=False)
        return clean

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return self.whole(held)

    def _scrub(self, data: bytes, *, ended: bool) -> tuple[bytes, bytes]:
        """What may be passed on, and what must wait. Of secrets that begin together, the longest counts."""
        found = [(s, stand_in) for secret, stand_in in self._replacements for s in secret.sightings(data)]
        found.sort(key=lambda pair: (pair[0].start, ended or not pair[0].may_go_on, -(pair[0].end or 0)))
        clean, at = bytearray(), 0
        for sighting, stand_in in found:
            if sighting.start < at:
                continue
            if sighting.may_go_on and not ended:
                return bytes(clean) + data[at : sighting.start], data[sighting.start :]
            if sighting.end:
                clean += data[at : sighting.start] + stand_in
                at = sighting.end
        return bytes(clean) + data[at:], b""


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
