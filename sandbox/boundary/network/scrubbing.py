"""Keeping a real key out of the container and the evidence, even when a server sends it back."""

from collections.abc import Mapping

from mitmproxy import http

from sandbox.boundary.network.spellings import spelled
from sandbox.wire import compression

_MOST_HELD = 2**20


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
    """For a response from a host that has a real key. Raises Unreadable for a body that it can't search."""

    def __init__(self, replacements: Mapping[bytes, bytes]) -> None:
        self._scrubber = Scrubber(replacements)
        self._encoding = ""
        self._length = 0
        self._body = bytearray()
        self.holds_body = False
        """A small body is held, to be given its new length. So is one compressed against our wish."""

    def headers(self, headers: http.Headers) -> None:
        headers.fields = tuple((self._scrubber.whole(k), self._scrubber.whole(v)) for k, v in headers.fields)

    def head(self, original: http.Response, *, has_body: bool) -> http.Response:
        """A copy, since the server's parser still goes by the original."""
        response = original.copy()
        headers = response.headers
        self.headers(headers)
        response.data.reason = self._scrubber.whole(response.data.reason)
        if has_body:
            transfer = headers.pop("transfer-encoding", "").lower().removesuffix("chunked")
            codings = f"{headers.pop('content-encoding', '')},{transfer}".replace(",", " ").split()
            self._encoding = ",".join(coding for coding in codings if coding.lower() != "identity")
            compression.decode(b"", self._encoding)  # An unknown one fails now, and not at the body's end.
            headers.pop("content-length", None)
            self._length = int(original.headers.get("content-length", -1))
            streams = headers.get("content-type", "").startswith("text/event-stream")
            self.holds_body = bool(self._encoding) or (0 <= self._length <= _MOST_HELD and not streams)
        return response

    def feed(self, data: bytes) -> bytes:
        if not self.holds_body:
            return self._scrubber.feed(data)
        self._body += data
        if len(self._body) > compression.MAX_EXPANDED_BYTES:
            raise compression.TooLarge(
                f"it is more than {compression.MAX_EXPANDED_BYTES >> 20} MB, compressed"
            )
        return b""

    def finish(self) -> bytes:
        if not self.holds_body:
            return self._scrubber.finish()
        return self._scrubber.whole(compression.decode(bytes(self._body), self._encoding))

    def cut_off(self) -> tuple[bytes, int]:
        """What may be passed on of a held body that stopped short, and how much more was to come."""
        if self._encoding:
            return b"", 1
        return self._scrubber.feed(bytes(self._body)), max(self._length - len(self._body), 1)
