"""An engine's images: reading, making, moving and removing them."""

import io
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import docker
from docker.errors import APIError, NotFound, NullResource

from sandbox.container.docker.containers import Containers
from sandbox.container.docker.errors import ImageRefused, host_errors
from sandbox.container.image_config import ImageConfig
from sandbox.errors import HostError, InputError

type Archive = bytes | Iterator[bytes]


class Images:
    def __init__(self, api: docker.APIClient, containers: Containers, architecture: str) -> None:
        """The API reaches an image's files only through a container that is made from it."""
        self._api, self._containers, self._architecture = api, containers, architecture

    def has(self, name: str) -> bool:
        with host_errors(), suppress(NotFound):
            self._api.inspect_image(name)
            return True
        return False

    def layer_digests(self, name: str) -> list[str]:
        with host_errors():
            return list(self._api.inspect_image(name)["RootFS"]["Layers"])

    def tags_in(self, repository: str) -> list[str]:
        """Every tag of each image that has one in that repository."""
        with host_errors():
            return [tag for listed in self._api.images(repository) for tag in listed["RepoTags"] or ()]

    def get(self, name: str) -> ImageConfig:
        with host_errors():
            try:
                found = self._api.inspect_image(name)
            except (APIError, NullResource):
                raise InputError(
                    f"Docker has no image '{name}'. Build it, or run: docker pull {name}"
                ) from None
        ours, theirs = self._architecture, found.get("Architecture")
        if ours and theirs and theirs != ours:
            raise InputError(
                f"the image '{name}' is for {theirs}, and Docker's machine is {ours}. An emulated program can't be "
                f"watched. Build or pull it with --platform linux/{ours}, or use a machine that is {theirs}"
            )
        config = found.get("Config") or {}
        return ImageConfig(
            digest=found["Id"],
            entrypoint=tuple(config.get("Entrypoint") or ()),
            cmd=tuple(config.get("Cmd") or ()),
            working_folder=config.get("WorkingDir") or "",
            user=config.get("User") or "",
            has_health_check=(config.get("Healthcheck") or {}).get("Test", ["NONE"]) != ["NONE"],
            name=(found.get("RepoTags") or [name])[0] if name == found["Id"] else name,
            env=tuple(config.get("Env") or ()),
            health_test=tuple((config.get("Healthcheck") or {}).get("Test") or ()),
            exposed_ports=tuple(config.get("ExposedPorts") or ()),
            volumes=tuple(config.get("Volumes") or ()),
        )

    def derive(
        self, base: ImageConfig, name: str, archives: Iterable[tuple[str, Archive]], env: Mapping[str, str]
    ) -> None:
        """Makes an image of `base` with more variables, and with each tar archive unpacked in its folder."""
        with self._unstarted(base, env) as container:
            for folder, archive in archives:
                self._api.put_archive(container, folder, archive)
            repository, tag = name.split(":")
            self._api.commit(container, repository, tag)

    @contextmanager
    def files_of(self, image: ImageConfig, path: str) -> Iterator[Archive]:
        """A folder or a file of the image, as a tar archive."""
        with self._unstarted(image, {}) as container:
            try:
                archive = self._api.get_archive(container, path)[0]
            except NotFound:
                raise InputError(f"the image {image.name} has no {path}") from None
            yield archive

    def holds(self, image: ImageConfig, path: str) -> bool:
        with self._unstarted(image, {}) as container, suppress(NotFound):
            # Docker keeps the container locked until the archive has been read.
            deque(self._api.get_archive(container, path)[0], maxlen=0)
            return True
        return False

    @contextmanager
    def _unstarted(self, image: ImageConfig, env: Mapping[str, str]) -> Iterator[str]:
        config = {
            "Image": image.digest,
            # Docker makes no container without a command.
            "Cmd": None if image.entrypoint or image.cmd else ["sh"],
            "Env": [f"{name}={value}" for name, value in env.items()],
            "HostConfig": {"NetworkMode": "none"},
        }
        with host_errors():
            container = self._api.create_container_from_config(config)["Id"]
            try:
                yield container
            finally:
                self._containers.remove(container)

    def import_layer(self, archive: bytes, name: str) -> None:
        """Makes an image of one layer from a tar archive of its files."""
        with host_errors():
            self._api.import_image_from_data(archive, *name.split(":"))

    def save(self, name: str, piece: int) -> Iterator[bytes]:
        """The archive that `docker save` writes, in pieces of about `piece` bytes."""
        pending = bytearray()
        with host_errors():
            for chunk in self._api.get_image(name, piece):
                pending += chunk
                if len(pending) >= piece:
                    yield bytes(pending)
                    pending.clear()
        yield bytes(pending)

    def load(self, archive: BinaryIO | Iterator[bytes]) -> None:
        """Loads what `docker save` wrote. Raises ImageRefused for a bad archive."""
        with host_errors():
            try:
                errors = list(filter(None, map(stream_error, self._api.load_image(archive) or ())))
            except APIError as error:
                errors = [str(error.explanation)]
        if errors:
            raise ImageRefused(errors[0])

    def build(self, context: bytes, name: str, arguments: dict[str, str]) -> Iterator[str]:
        """Builds an image from a tar archive, and gives the lines of its output.

        Its steps use the network of the engine's machine, except under userns-remap, where Docker refuses that.
        """
        with host_errors():
            is_remapped = "name=userns" in (self._api.info().get("SecurityOptions") or ())
            for entry in self._api.build(
                fileobj=io.BytesIO(context),
                custom_context=True,
                tag=name,
                buildargs=arguments,
                network_mode=None if is_remapped else "host",
                rm=True,
                forcerm=True,
                decode=True,
            ):
                if error := stream_error(entry):
                    raise HostError(error)
                yield from filter(str.strip, entry.get("stream", "").splitlines())

    def remove(self, name: str, *, prune: bool = True) -> None:
        """With `prune`, its untagged parents go too."""
        with host_errors():
            self._api.remove_image(name, noprune=not prune)


def stream_error(entry: Mapping[str, Any]) -> str | None:
    """The error in one entry of a build's or a load's progress. From API 1.48 on, only `errorDetail` need have it."""
    if "errorDetail" not in entry and "error" not in entry:
        return None
    return str((entry.get("errorDetail") or {}).get("message") or entry.get("error") or "it gave no reason")
