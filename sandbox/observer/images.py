"""Operators' images in the observer's Docker. An operator reaches only those that it uploaded itself.

An operator names an image by the id that its own Docker gave it, which is looked up in that operator's rows
alone. Docker is only ever asked about a tag that the observer made from the bytes that it hashed.
"""

import hashlib
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from sandbox.observer import saved_images
from sandbox.observer.limits import Limits
from sandbox.observer.refusal import Refusal
from sandbox.observer.store import Store, now
from sandbox.observer.tars import Archive, Damaged

REPOSITORY = "mythos-sandbox-upload"
_LOAD_SECONDS = 3600


def too_large(limits: Limits) -> Refusal:
    return Refusal(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        f"the image is larger than the {limits.image_bytes / 1e6:,g} MB that this observer takes",
    )


class Images:
    def __init__(self, store: Store, limits: Limits) -> None:
        self._store, self._limits = store, limits
        self._docker = docker.from_env(timeout=_LOAD_SECONDS).api
        # Two observers may share an engine, and neither may remove the other's tags.
        self._prefix = f"{REPOSITORY}:{hashlib.sha256(bytes(store.path)).hexdigest()[:8]}-"
        self._changing = threading.Lock()

    def tag_of(self, operator: str, image_id: str) -> str | None:
        with self._store.writing() as database:
            update = "UPDATE images SET used = ? WHERE operator = ? AND id = ? RETURNING tag"
            rows = database.execute(update, (now(), operator, image_id)).fetchall()
        for (tag,) in rows:
            with suppress(NotFound):  # The holder may have cleared it away.
                self._docker.inspect_image(tag)
                return str(tag)
        return None

    def add(self, operator: str, image_id: str, upload: Path) -> None:
        try:
            with closing(Archive(upload)) as archive:
                image = saved_images.checked(archive, self._limits.image_bytes)
                with self._changing:
                    self._record(operator, image_id, self._load(image))
        except saved_images.TooLarge:
            raise too_large(self._limits) from None
        except Damaged as error:
            reason = f"the image's archive can't be used: {error}. Make it with: docker save IMAGE"
            raise Refusal(HTTPStatus.BAD_REQUEST, reason) from None

    def _load(self, image: saved_images.CheckedImage) -> str:
        tag = self._prefix + hashlib.sha256(image.config).hexdigest()
        try:
            errors = [
                said["error"] for said in self._docker.load_image(image.repacked(tag)) if "error" in said
            ]
        except APIError as error:
            errors = [error.explanation]
        if errors:
            raise Damaged(f"Docker does not load it ({errors[0]})")
        if self._docker.inspect_image(tag)["RootFS"]["Layers"] != [layer.digest for layer in image.layers]:
            self._docker.remove_image(tag)
            raise Damaged("its layers are not those that its configuration names")
        return tag

    def _record(self, operator: str, image_id: str, tag: str) -> None:
        with self._store.writing() as database:
            database.execute("REPLACE INTO images VALUES (?, ?, ?, ?)", (operator, image_id, tag, now()))
            database.execute(
                "DELETE FROM images WHERE rowid IN "
                "(SELECT rowid FROM images WHERE operator = ? ORDER BY used DESC LIMIT -1 OFFSET ?)",
                (operator, self._limits.images),
            )
            needed = "SELECT tag FROM images UNION SELECT image FROM submissions WHERE state IN ('queued', 'running')"
            kept = {tag for (tag,) in database.execute(needed)}
        for listed in self._docker.images(REPOSITORY):
            for unused in set(listed["RepoTags"] or ()) - kept:
                if unused.startswith(self._prefix):
                    with suppress(APIError):  # A container still uses it. The next upload tries again.
                        self._docker.remove_image(unused, noprune=True)
