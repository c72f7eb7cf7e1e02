"""An operator's side of a submission: the image goes up if it must, progress comes back, and then the run."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote, urlsplit

import msgspec
import requests
import urllib3

from sandbox.archives.entries import CHUNK, Damaged
from sandbox.archives.tar import TarArchive, chunks
from sandbox.config.urls import is_localhost
from sandbox.errors import EvidenceLost, HostError, InputError, InternalError, InvalidEvidence
from sandbox.evidence import archives
from sandbox.runner.worker import Progress
from sandbox.submission import protocol, uploads
from sandbox.submission.protocol import Refusal
from sandbox.verifier.manifest import MAX_LISTING_BYTES, UNREADABLE
from sandbox.verifier.transparency_log import Later

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 60
_UPLOAD_SECONDS = 3600
_RETRY_SECONDS = 30


class ObserverClient:
    """One method for each route of `observer.api`.

    A request that the observer turns down raises Refusal. A fault of the observer or the network raises HostError.
    """

    def __init__(self, url: str, ca: Path | None = None, token: str | None = None) -> None:
        try:
            parts = urlsplit(url)
            local = is_localhost(parts.hostname or "")
            is_private = parts.scheme == "https" or (local and parts.scheme == "http")
            usable = parts.hostname and parts.port != 0 and is_private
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
        # No answer is decompressed, so none can take more room than was sent.
        self._session.headers["Accept-Encoding"] = "identity"
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"

    def submit(self, submission: protocol.Submission) -> protocol.Receipt:
        return self._ask(protocol.Receipt, "POST", "submissions", data=msgspec.json.encode(submission))

    def upload(self, image: str, archive: Iterator[bytes]) -> None:
        with self._exchange("PUT", f"images/{image}", _UPLOAD_SECONDS, data=archive):
            pass

    def status(self, submission: str, after: int) -> protocol.Status:
        return self._ask(
            protocol.Status, "GET", f"submissions/{quote(submission, safe='')}", params={"after": after}
        )

    def download(self, submission: str, folder: Path) -> None:
        with tempfile.TemporaryFile(dir=folder) as spool:
            with self._exchange("GET", f"submissions/{quote(submission, safe='')}/run") as body:
                shutil.copyfileobj(body, spool)
            archives.unpack(spool, folder)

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
        self, method: str, path: str, seconds: int = _ANSWER_SECONDS, **more: Any
    ) -> Iterator[IO[bytes]]:
        settings: dict[str, Any] = {
            "stream": True,
            "allow_redirects": False,
            "verify": self._verify,
            "timeout": (_CONNECT_SECONDS, seconds),
        }
        try:
            with self._session.request(method, f"{self._url}/v1/{path}", **settings | more) as response:
                if response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
                    reason = self._decoded(cast(IO[bytes], response.raw), protocol.ErrorReply).error
                    if response.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
                        raise HostError(f"{self._url}: {reason}")
                    raise Refusal(response.status_code, f"the observer refused: {reason}")
                yield cast(IO[bytes], response.raw)
        except requests.exceptions.SSLError:
            raise HostError(
                f"the certificate of {self._url} is not trusted. Get it from its holder, "
                "for --observer-ca or the trust file's `ca`"
            ) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise HostError(f"the observer at {self._url} does not answer ({type(error).__name__})") from None


class NoAgentRan(InputError):
    """The observer took the submission, and then could not start it."""


@dataclass(frozen=True)
class OwnImage:
    """The image that an operator submits."""

    name: str
    id: str
    archive: Callable[[], Iterator[bytes]]

    @classmethod
    def find(cls, reference: str) -> "OwnImage":
        """Finds it in Docker, or in a file that `docker save` wrote."""
        if not (reference.endswith(".tar") and os.path.isfile(reference)):
            from sandbox.container.docker import Engine

            digest = (engine := Engine()).images.get(reference).digest
            return cls(reference, digest, lambda: engine.images.save(digest, CHUNK))
        path = Path(reference)
        try:
            with closing(TarArchive(path)) as archive:
                name = re.sub(r"[^A-Za-z0-9._-]+", "-", path.name).lstrip("._-")
                return cls(name, uploads.image_id(archive), lambda: chunks(path.open("rb")))
        except Damaged as error:
            raise InputError(f"{path} can't be used: {error}. Make it with: docker save IMAGE") from None


def submit_image(
    client: ObserverClient, submission: protocol.Submission, image: OwnImage, announce: Callable[[str], None]
) -> str:
    """Submits, and uploads the image if the observer lacks it. Returns the submission's id."""
    if (receipt := client.submit(submission)).id is None:
        announce(f"Uploading {image.name}")
        client.upload(image.id, _within(image.archive(), receipt.image_bytes))
        receipt = client.submit(submission)
    if receipt.id is None:
        raise HostError("the observer did not keep the image. Try again")
    return receipt.id


def _within(archive: Iterator[bytes], most: int) -> Iterator[bytes]:
    sent = 0
    for chunk in archive:
        if (sent := sent + len(chunk)) > most:
            raise InputError(f"the image is larger than the {most / 1e6:,g} MB that this observer takes")
        yield chunk


def follow(client: ObserverClient, submission: str, progress_for: Callable[[bool], Progress]) -> None:
    """Replays the steps until the run is sealed. `progress_for` is told whether only totals may be shown."""
    progress, after = progress_for(False), 0
    while (status := _status(client, submission, after)).steps or status.state in ("queued", "running"):
        after = status.after
        for step in status.steps:
            match step:
                case protocol.Planned():
                    (progress := progress_for(step.totals_only)).planned(None, step.trials)
                case protocol.TrialBegan():
                    progress.began(step.attempt)
                case protocol.TrialAdvanced():
                    progress.advanced(step.attempt, step.counts)
                case protocol.TrialEnded():
                    progress.ended(step.attempt, step.aborted)
    if status.state == "refused":
        raise NoAgentRan(f"the observer ran no agent: {status.problem}")
    if status.problem == protocol.INTERNAL_ERROR:
        raise InternalError(status.problem)
    if status.state == "aborted":
        raise EvidenceLost(f"{status.problem}. Its log has the attempt as aborted")


def _status(client: ObserverClient, submission: str, after: int) -> protocol.Status:
    """Asks for the status, and retries for a while. A short outage or a restart should not cost a long run's result."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return client.status(submission, after)
        except HostError as error:
            if time.monotonic() > deadline:
                raise EvidenceLost(f"{error}. To go on following, add: --resume {submission}") from None
            time.sleep(0.5)
