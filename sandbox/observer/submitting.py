"""An operator's side of a submission: the image goes up if it must, progress comes back, and then the run."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.observer import protocol, saved_images
from sandbox.observer.client import Client
from sandbox.observer.tars import CHUNK, Archive, Damaged, chunks
from sandbox.runner.progress import Progress

_RETRY_SECONDS = 30


@dataclass(frozen=True)
class OwnImage:
    name: str
    id: str
    archive: Callable[[], Iterator[bytes]]

    @classmethod
    def find(cls, reference: str) -> "OwnImage":
        """In Docker, or in a file that `docker save` wrote."""
        if not (reference.endswith(".tar") and os.path.isfile(reference)):
            from sandbox.boundary.container.engine import Engine

            digest = (engine := Engine()).image(reference).digest
            return cls(reference, digest, lambda: engine.saved_image(digest, CHUNK))
        path = Path(reference)
        try:
            with closing(Archive(path)) as archive:
                name = re.sub(r"[^A-Za-z0-9._-]+", "-", path.name).lstrip("._-")
                return cls(name, saved_images.image_id(archive), lambda: chunks(path.open("rb")))
        except Damaged as error:
            raise InputError(f"{path} can't be used: {error}. Make it with: docker save IMAGE") from None


def submit(client: Client, asked: protocol.Submission, image: OwnImage, say: Callable[[str], None]) -> str:
    if (receipt := client.submit(asked)).id is None:
        say(f"Uploading {image.name}")
        client.upload(image.id, _within(image.archive(), receipt.image_bytes))
        receipt = client.submit(asked)
    if receipt.id is None:
        raise HostError("the observer did not keep the image. Try again")
    return receipt.id


def _within(archive: Iterator[bytes], most: int) -> Iterator[bytes]:
    sent = 0
    for chunk in archive:
        if (sent := sent + len(chunk)) > most:
            raise InputError(f"the image is larger than the {most / 1e6:,g} MB that this observer takes")
        yield chunk


def follow(client: Client, submission: str, progress_for: Callable[[bool], Progress]) -> None:
    """Until the run is sealed. `progress_for` is told whether only totals may be shown."""
    progress, after = progress_for(False), 0
    while (status := _status(client, submission, after)).steps or status.state in ("queued", "running"):
        after = status.after
        for step in status.steps:
            match step:
                case protocol.Planned():
                    (progress := progress_for(step.totals_only)).planned(None, step.trials)
                case protocol.Began():
                    progress.began(step.attempt)
                case protocol.Advanced():
                    progress.advanced(step.attempt, step.counts)
                case protocol.Ended():
                    progress.ended(step.attempt, step.aborted)
    if status.state == "refused":
        raise InputError(f"the observer ran no agent: {status.problem}")
    if status.state == "aborted":
        raise EvidenceLost(f"{status.problem}. Its log has the attempt as aborted")


def _status(client: Client, submission: str, after: int) -> protocol.Status:
    """A network's hiccup, or a restart, should not cost a long run's result."""
    deadline = time.monotonic() + _RETRY_SECONDS
    while True:
        try:
            return client.status(submission, after)
        except HostError as error:
            if time.monotonic() > deadline:
                raise EvidenceLost(f"{error}. To go on following, add: --resume {submission}") from None
            time.sleep(0.5)
