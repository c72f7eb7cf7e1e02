"""Keeping real keys and tokens out of the container and the evidence, even when a server sends them back."""

import string
from collections.abc import Callable, Mapping

from mitmproxy import http

from sandbox.providers import compression
from sandbox.providers.json_values import Unreadable
from sandbox.proxy.credentials.echoes import ExcerptMasker, spelled
from sandbox.scanning import key_text
from sandbox.scanning.known_keys import KnownKey, KnownKeys

type Replacements = Mapping[bytes, bytes]
"""Each form in which a host has had a real secret, and what stands for it if the host sends it back whole."""

SHORTEST_SECRET = 8
_MOST_HELD = 2**20
_SEARCHED_IN_DEPTH, _BULK = 4 * 2**20, 2**13
"""Past the first of these sizes, a piece of the second is part of a download, which unpacking would slow tenfold."""
_LOOK_BEHIND = 2048
_LONGEST_WAITING = 128
_ENCODED_TEXT = f"{string.ascii_letters}{string.digits}+/=_-".encode()


class RealSecrets:
    """Every real key and token of a trial. Whichever host repeats one, in part or encoded, it is masked."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._excerpts = ExcerptMasker()
        self._disguised = KnownKeys()

    def __bool__(self) -> bool:
        return bool(self._values)

    def add(self, secret: str) -> None:
        if secret not in self._values and len(secret) >= SHORTEST_SECRET:
            self._values.add(secret)
            self._excerpts.add(secret)
            if not key_text.is_dummy(secret):
                self._disguised.add(KnownKey("", secret))

    def may_go_on(self, data: bytes) -> bool:
        return self._excerpts.may_go_on(data)

    def masked(
        self, data: bytes, before: bytes = b"", *, dummies: bool = False, in_depth: bool = True
    ) -> bytes:
        """Of the same length. `before` was passed on already, and may hold the beginning of a secret."""
        if not (self and data):
            return data
        clean = self._excerpts.masked(before + data, dummies=dummies, quick=not in_depth)
        if not in_depth:
            return clean[len(before) :]
        clean = self._disguised.masked(clean)[len(before) :]
        return self._disguised.blanked(clean) if self._disguised.first_in(clean) else clean


class Scrubber:
    """Takes secrets out of a stream of bytes, holding back only an end that could be part of one.

    A secret of `replacements` that stands whole gets its placeholder. All else is masked, and keeps its length.
    """

    def __init__(self, replacements: Replacements, secrets: RealSecrets | None = None) -> None:
        self._replacements = [(spelled(secret), stand_in) for secret, stand_in in replacements.items()]
        self._secrets = secrets or RealSecrets()
        self._held = self._waiting = self._passed = b""
        self._size = 0

    def whole(self, data: bytes) -> bytes:
        return self._secrets.masked(self._replace(data, ended=True)[0], dummies=bool(self._replacements))

    def feed(self, data: bytes) -> bytes:
        replaced, self._held = self._replace(self._held + data, ended=False)
        return self._mask(replaced, ended=False)

    def finish(self, data: bytes = b"") -> bytes:
        """Holds nothing back. More may follow, and is searched along with what came before."""
        held, self._held = self._held, b""
        return self._mask(self._replace(held + data, ended=True)[0], ended=True)

    def _mask(self, data: bytes, *, ended: bool) -> bytes:
        data, before = self._waiting + data, self._passed
        in_depth = self._size < _SEARCHED_IN_DEPTH or len(data) < _BULK
        self._size += len(data)
        clean = self._secrets.masked(data, before, dummies=bool(self._replacements), in_depth=in_depth)
        waits = not ended and self._secrets.may_go_on(before[-_LONGEST_WAITING:] + data[-_LONGEST_WAITING:])
        cut = len(data.rstrip(_ENCODED_TEXT)) if waits else len(data)
        cut = max(cut, len(data) - _LONGEST_WAITING)
        self._passed, self._waiting = (before + data[:cut][-_LOOK_BEHIND:])[-_LOOK_BEHIND:], data[cut:]
        return clean[:cut]

    def _replace(self, data: bytes, *, ended: bool) -> tuple[bytes, bytes]:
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
    """Takes secrets out of one response.

    Raises Unreadable for a body that it can't search, from a host that has had a secret.
    Any other host's response keeps its length and its encoding, unless it is compressed and holds a secret.
    """

    def __init__(
        self,
        new_scrubber: Callable[[], Scrubber],
        *,
        had_secret: bool,
        take_tokens: Callable[[bytes], bytes] | None = None,
        is_login: bool = False,
    ) -> None:
        """`take_tokens` is given a held body first. A login's reply is held even if its length is unknown."""
        self._new_scrubber, self._take_tokens = new_scrubber, take_tokens
        self._scrubber = new_scrubber()
        self._had_secret, self._is_login = had_secret, is_login
        self._encoding = ""
        self._is_grpc = False
        self._body = bytearray()
        self.holds_body = False
        """A small body is held, to be given its new length. So is one compressed against our wish."""

    def headers(self, headers: http.Headers) -> None:
        whole = self._scrubber.whole
        headers.fields = tuple((whole(name), whole(value)) for name, value in headers.fields)

    def head(self, original: http.Response, *, has_body: bool) -> http.Response:
        """A copy, since the server's parser still goes by the original. It is complete once nothing is held."""
        self._head = response = original.copy()
        response.reason = self._scrubber.whole(response.reason.encode("latin-1")).decode("latin-1")
        headers = response.headers
        if has_body:
            transfer = headers.get("transfer-encoding", "").lower().removesuffix("chunked")
            codings = f"{headers.get('content-encoding', '')},{transfer}".replace(",", " ").split()
            self._encoding = ",".join(coding for coding in codings if coding.lower() != "identity")
            if self._had_secret:  # An unknown encoding fails now, and not at the body's end.
                compression.decode(b"", self._encoding)
            kind = headers.get("content-type", "").lower()
            self._is_grpc = kind.startswith("application/grpc")
            self._length = int(headers.get("content-length", -1))
            is_small = 0 <= self._length <= _MOST_HELD or (self._length < 0 and self._is_login)
            streams = self._is_grpc or kind.startswith(("text/event-stream", "application/x-ndjson"))
            may_change = self._had_secret or self._take_tokens is not None
            self.holds_body = bool(self._encoding) or (is_small and may_change and not streams)
        if not self.holds_body:
            self._complete_head(keeps_length=not (has_body and self._had_secret))
        return response

    def feed(self, data: bytes) -> bytes:
        if not self.holds_body:
            # A gRPC message has no mark at its end, and its sender may be waiting for the answer.
            return self._scrubber.finish(data) if self._is_grpc else self._scrubber.feed(data)
        self._body += data
        if len(self._body) <= (compression.MAX_EXPANDED_BYTES if self._encoding else _MOST_HELD):
            return b""
        if self._encoding and self._had_secret:
            raise compression.TooLarge(
                f"it is more than {compression.MAX_EXPANDED_BYTES >> 20} MB, compressed"
            )
        self._complete_head(keeps_length=not self._had_secret)
        return self._scrubber.feed(self._take_body())

    def finish(self) -> bytes:
        if not self.holds_body:
            return self._scrubber.finish()
        sent, headers = self._take_body(), self._head.headers
        try:
            body = compression.decode(sent, self._encoding)
        except Unreadable:
            if self._had_secret:
                raise
            body, self._encoding = sent, ""
            is_expanded = False
        else:
            is_expanded = True
        clean = self._take_tokens(body) if self._take_tokens else body
        self._scrubber = self._new_scrubber()
        clean = self._scrubber.whole(clean)
        if clean == body and not self._had_secret:
            clean = sent
        elif is_expanded:
            headers.pop("content-encoding", None)
            headers.pop("transfer-encoding", None)
        self._complete_head(keeps_length=False)
        if "transfer-encoding" not in headers:
            headers["content-length"] = str(len(clean))
        return clean

    def cut_off(self) -> bytes:
        """What may be passed on of a held body that stopped short. Its head still announces more."""
        sent = self._take_body()
        # Half a login's reply may hold a token that can't be told from the rest.
        clean = b"" if self._encoding or self._is_login else self._scrubber.feed(sent)
        self._complete_head(keeps_length=False)
        self._head.headers.pop("transfer-encoding", None)
        self._head.headers["content-length"] = str(len(clean) + max(self._length - len(sent), 1))
        return clean

    def _take_body(self) -> bytes:
        body, self._body, self.holds_body = bytes(self._body), bytearray(), False
        return body

    def _complete_head(self, *, keeps_length: bool) -> None:
        if not keeps_length:
            self._head.headers.pop("content-length", None)
        self.headers(self._head.headers)
