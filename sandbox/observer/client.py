"""Speaking to an observer."""

import ipaddress
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote, urlsplit

import msgspec
import requests
import urllib3

from sandbox.errors import HostError, InputError, InvalidEvidence
from sandbox.evidence import archives
from sandbox.evidence.attestation import Later
from sandbox.evidence.manifest import MAX_LISTING_BYTES, UNREADABLE
from sandbox.observer import protocol
from sandbox.observer.refusal import Refusal

_TO_CONNECT, _TO_ANSWER, _TO_LOAD = 10, 60, 3600


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Client:
    def __init__(self, url: str, ca: Path | None = None, token: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            local = is_loopback(parts.hostname or "")
            usable = parts.hostname and parts.port != 0 and parts.scheme in ("https", *["http"] * local)
        except ValueError:
            usable = False
        if not usable:
            raise InputError(
                f"{url} is not an observer's URL. Write it like https://HOST:8443. Only loopback may use http"
            )
        if ca and not ca.is_file():
            raise InputError(f"{ca} is no file. Give the observer's certificate, in PEM")
        self._url, self._verify = url.rstrip("/"), str(ca) if ca else True
        self._session = requests.Session()
        self._session.trust_env = not local
        self._session.auth = lambda request: request  # Else a .netrc would replace the token.
        self._session.headers.update({"Authorization": f"Bearer {token}"} if token else {})

    def submit(self, submission: protocol.Submission) -> protocol.Receipt:
        return self._ask(protocol.Receipt, "POST", "submissions", data=msgspec.json.encode(submission))

    def upload(self, image: str, archive: Iterator[bytes]) -> None:
        with self._exchange("PUT", f"images/{image}", _TO_LOAD, data=archive):
            pass

    def status(self, submission: str, after: int) -> protocol.Status:
        return self._ask(
            protocol.Status, "GET", f"submissions/{quote(submission, safe='')}", params={"after": after}
        )

    def download(self, submission: str, folder: Path) -> None:
        with self._exchange("GET", f"submissions/{quote(submission, safe='')}/run") as body:
            archives.unpack(body, folder)

    def later(self, plan: str, size: int) -> Later:
        try:
            return self._ask(Later, "GET", f"plans/{plan}", params={"since": size})
        except Refusal as refusal:
            if refusal.status == HTTPStatus.GONE:
                raise InvalidEvidence(
                    f"the observer at {self._url} denies that its log holds this run"
                ) from None
            raise HostError(str(refusal)) from None

    def _ask[T](self, kind: type[T], method: str, path: str, **more: Any) -> T:
        with self._exchange(method, path, **more) as body:
            return self._decoded(body, kind)

    def _decoded[T](self, body: IO[bytes], kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body.read(MAX_LISTING_BYTES), type=kind)
        except UNREADABLE:
            raise HostError(f"{self._url} does not answer as an observer does. Check the URL") from None

    @contextmanager
    def _exchange(
        self, method: str, path: str, patience: int = _TO_ANSWER, **more: Any
    ) -> Iterator[IO[bytes]]:
        settings: dict[str, Any] = {
            "stream": True,
            "allow_redirects": False,
            "verify": self._verify,
            "timeout": (_TO_CONNECT, patience),
        }
        try:
            with self._session.request(method, f"{self._url}/v1/{path}", **settings | more) as response:
                response.raw.decode_content = True
                if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
                    said = self._decoded(cast(IO[bytes], response.raw), protocol.Problem).error
                    raise Refusal(HTTPStatus(response.status_code), f"the observer refused: {said}")
                yield cast(IO[bytes], response.raw)
        except requests.exceptions.SSLError:
            raise HostError(
                f"the certificate of {self._url} is not trusted. Get it from its holder, "
                "for --observer-ca or the trust file's `ca`"
            ) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise HostError(f"the observer at {self._url} does not answer ({type(error).__name__})") from None
