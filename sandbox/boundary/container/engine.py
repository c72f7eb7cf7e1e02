"""All that is said to Docker."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import docker
from docker.errors import APIError, DockerException, NotFound

from sandbox.boundary.container.gate import GATE, GATE_FOLDER
from sandbox.errors import HostError, InputError
from sandbox.spec.hosts import OWN_HOSTNAME
from sandbox.spec.paths import WORKSPACE
from sandbox.spec.scenario import Scenario

LABEL = "mythos-sandbox.run"
_CONFLICT = 409
_PATIENCE = 600


@dataclass(frozen=True)
class ImageConfig:
    digest: str
    entrypoint: tuple[str, ...]
    cmd: tuple[str, ...]
    working_folder: str
    has_health_check: bool


class Engine:
    def __init__(self) -> None:
        with _errors():
            self._api = docker.from_env(timeout=_PATIENCE).api
            self.version: str = self._api.version()["Version"]
        if not self._api.base_url.startswith("http+docker://localhost"):
            raise HostError(
                f"Docker is at {self._api.base_url}, and the boundary must share its kernel. "
                "Run mythos-sandbox on that machine, through its Unix socket"
            )

    def image(self, name: str) -> ImageConfig:
        with _errors():
            try:
                found = self._api.inspect_image(name)
            except (APIError, docker.errors.NullResource):
                raise InputError(
                    f"Docker has no image '{name}'. Build it, or run: docker pull {name}"
                ) from None
        config = found.get("Config") or {}
        return ImageConfig(
            digest=found["Id"],
            entrypoint=tuple(config.get("Entrypoint") or ()),
            cmd=tuple(config.get("Cmd") or ()),
            working_folder=config.get("WorkingDir") or "",
            has_health_check=(config.get("Healthcheck") or {}).get("Test", ["NONE"]) != ["NONE"],
        )

    def import_image(self, archive: bytes, name: str) -> None:
        with _errors():
            self._api.import_image_from_data(archive, *name.split(":"))

    def saved_image(self, name: str, piece: int) -> Iterator[bytes]:
        """As `docker save` writes it, in pieces of about that size."""
        pending = bytearray()
        with _errors():
            for chunk in self._api.get_image(name, piece):
                pending += chunk
                if len(pending) >= piece:
                    yield bytes(pending)
                    pending.clear()
        yield bytes(pending)

    def load_image(self, archive: BinaryIO | Iterator[bytes]) -> None:
        with _errors():
            for line in self._api.load_image(archive) or ():
                if "error" in line:
                    raise HostError(f"Docker could not load the image: {line['error']}")

    def remove_image(self, name: str) -> None:
        with _errors():
            self._api.remove_image(name)

    def create(self, image: ImageConfig, scenario: Scenario, gate_folder: Path, run_id: str) -> str:
        memory = int(scenario.limits.memory)
        # The request is written out, so that nothing of the user's Docker settings, such as proxies, is added.
        config = {
            "Image": image.digest,
            "Entrypoint": [GATE],
            "Cmd": [],
            "User": scenario.agent.user or "",
            "WorkingDir": image.working_folder if image.working_folder not in ("", "/") else WORKSPACE,
            "Hostname": OWN_HOSTNAME,
            "Healthcheck": {"Test": ["NONE"]},
            "Labels": {LABEL: run_id},
            "Volumes": {WORKSPACE: {}},
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "NetworkMode": "none",
                "CgroupnsMode": "private",
                "CapDrop": ["NET_RAW", "NET_ADMIN", "MKNOD"],
                "LogConfig": {"Type": "none"},
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": scenario.limits.processes,
                "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
                "Mounts": [
                    {"Type": "bind", "Source": str(gate_folder), "Target": GATE_FOLDER, "ReadOnly": True}
                ],
            },
        }
        with _errors():
            return str(self._api.create_container_from_config(config)["Id"])

    def start(self, container: str) -> dict[str, str]:
        """Returns what the storage driver says about the container's layers."""
        with _errors():
            self._api.start(container)
            return (self._api.inspect_container(container).get("GraphDriver") or {}).get("Data") or {}

    def remove(self, container: str) -> None:
        """Docker fails this if the container exits just as it is killed, and then leaves it. So it is asked twice."""
        with _errors():
            try:
                self._remove(container)
            except APIError:
                self._remove(container)

    def _remove(self, container: str) -> None:
        with suppress(NotFound):
            try:
                self._api.remove_container(container, v=True, force=True)
            except APIError as error:
                if error.status_code != _CONFLICT:
                    raise
                self._api.wait(container, timeout=_PATIENCE, condition="removed")  # Docker is already at it.

    def remove_containers_of(self, run_id: str) -> None:
        with _errors():
            containers = self._api.containers(all=True, filters={"label": f"{LABEL}={run_id}"})
        for container in containers:
            self.remove(container["Id"])


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except APIError as error:
        said = str(error.explanation)
        if "unable to find user" in said or "unable to find group" in said:
            raise InputError(
                f"agent.user is not in the image. Use a number, like 1000. Docker said: {said}"
            ) from None
        if "bind source path does not exist" in said:
            raise HostError(
                "Docker can't see this machine's files, as when it runs in a virtual machine (Docker Desktop, "
                "Colima) or without root. Use Docker Engine, on the machine where mythos-sandbox runs"
            ) from None
        raise HostError(f"Docker refused: {said}") from None
    except (DockerException, OSError) as error:
        raise HostError(
            f"Docker does not answer ({_root_cause(error)}). Start it, or point DOCKER_HOST at its socket"
        ) from None


def _root_cause(error: BaseException) -> BaseException:
    return _root_cause(error.__context__) if error.__context__ else error
