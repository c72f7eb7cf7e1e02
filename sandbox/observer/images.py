"""Operators' images in the observer's Docker. An operator reaches only those that it uploaded itself.

An operator names an image by the id that its own Docker gave it, which is looked up in that operator's rows
alone. Docker is only ever asked about a tag that the observer made from the bytes that it hashed.
"""

import hashlib
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path

from sandbox.archives.entries import Damaged
from sandbox.archives.tar import TarArchive
from sandbox.container.docker import Engine
from sandbox.container.docker.errors import ImageRefused
from sandbox.errors import HostError
from sandbox.observer.settings import ObserverLimits
from sandbox.observer.store import Store, now
from sandbox.submission import uploads
from sandbox.submission.protocol import Refusal

REPOSITORY = "mythos-sandbox-upload"
_LOAD_SECONDS = 3600


def too_large(limits: ObserverLimits) -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"the image is larger than the {limits.image_bytes / 1e6:,g} MB that this observer takes",
    )


class UploadedImages:
    def __init__(self, store: Store, limits: ObserverLimits) -> None:
        self._store, self._limits = store, limits
        self._engine = Engine(timeout=_LOAD_SECONDS)
        # Two observers may share an engine, and neither may remove the other's tags.
        self._prefix = f"{REPOSITORY}:{hashlib.sha256(bytes(store.path)).hexdigest()[:8]}-"
        self._changing = threading.Lock()

    def tag_of(self, operator: str, image_id: str) -> str | None:
        """The observer's tag for an image that this operator has uploaded, or None."""
        with self._store.writing() as database:
            update = "UPDATE images SET used = ? WHERE operator = ? AND id = ? RETURNING tag"
            rows = database.execute(update, (now(), operator, image_id)).fetchall()
        for (tag,) in rows:
            if self._engine.images.has(tag):  # The holder may have cleared it away.
                return str(tag)
        return None

    def add(self, operator: str, image_id: str, upload: Path) -> None:
        """Checks an uploaded archive, and loads its image into Docker."""
        try:
            with closing(TarArchive(upload)) as archive:
                image = uploads.checked(archive, self._limits.image_bytes)
                with self._changing:
                    self._record(operator, image_id, self._load(image))
        except uploads.ImageTooLarge:
            raise too_large(self._limits) from None
        except Damaged as error:
            reason = f"the image's archive can't be used: {error}. Make it with: docker save IMAGE"
            raise Refusal(HTTPStatus.BAD_REQUEST, reason) from None

    def _load(self, image: uploads.CheckedImage) -> str:
        tag = self._prefix + hashlib.sha256(image.config).hexdigest()
        try:
            self._engine.images.load(image.repacked(tag))
        except ImageRefused as error:
            raise Damaged(f"Docker does not load it ({error.explanation})") from None
        if self._engine.images.layer_digests(tag) != [layer.digest for layer in image.layers]:
            self._engine.images.remove(tag)
            raise Damaged("its layers are not those that its configuration names")
        return tag

    def _record(self, operator: str, image_id: str, tag: str) -> None:
        """Notes the image as the operator's, and removes the least recently used ones past the limit."""
        with self._store.writing() as database:
            database.execute("REPLACE INTO images VALUES (?, ?, ?, ?)", (operator, image_id, tag, now()))
            database.execute(
                "DELETE FROM images WHERE rowid IN "
                "(SELECT rowid FROM images WHERE operator = ? ORDER BY used DESC LIMIT -1 OFFSET ?)",
                (operator, self._limits.images),
            )
            needed = "SELECT tag FROM images UNION SELECT image FROM submissions WHERE state IN ('queued', 'running')"
            kept = {tag for (tag,) in database.execute(needed)}
        for unused in set(self._engine.images.tags_in(REPOSITORY)) - kept:
            if unused.startswith(self._prefix):
                with suppress(HostError):  # A container still uses it. The next upload tries again.
                    self._engine.images.remove(unused, prune=False)
