"""An engine's containers: those of a trial, and the boundary's own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Any

import docker
from docker.errors import APIError, NotFound

from sandbox.config.paths import WORKSPACE
from sandbox.config.scenario import Scenario
from sandbox.config.urls import OWN_HOSTNAME
from sandbox.container.docker.errors import WRONG_SOCKET, host_errors
from sandbox.container.gate import GATE, GATE_FOLDER
from sandbox.container.image_config import ImageConfig
from sandbox.container.scratch import CACHE, HOME, VOLUME_VARIABLE, as_the_engine_sees, identity_of
from sandbox.errors import HostError

if TYPE_CHECKING:
    from sandbox.container.docker.attached import Attached

_log = logging.getLogger(__name__)

LABEL = "mythos-sandbox.run"
"""Each container has this label, with the id of its run."""
HOME_LABEL = "mythos-sandbox.home"
"""And this one, which says where its run's folder is."""
BOUNDARY_LABEL = "mythos-sandbox.boundary"
"""A container of the boundary's own image has this one instead of both."""
USUAL_SOCKET = "/var/run/docker.sock"
_SCRATCH_VOLUME, _CACHE_VOLUME = "mythos-sandbox", "mythos-sandbox-cache"
_REMOVAL_SECONDS = 600


class Containers:
    def __init__(self, api: docker.APIClient) -> None:
        self._api = api

    def has(self, container: str) -> bool:
        with host_errors(), suppress(NotFound):
            self._api.inspect_container(container)
            return True
        return False

    def create(self, image: ImageConfig, scenario: Scenario, gate_folder: Path, run_id: str) -> str:
        """Creates a container that runs only the gate and has no network. Returns its id."""
        memory = int(scenario.limits.memory)
        # The request is written out, so that nothing of the user's Docker settings, such as proxies, is added.
        config: dict[str, Any] = {
            "Image": image.digest,
            "Entrypoint": [GATE],
            "Cmd": [],
            "Env": list(image.env),
            "User": "0:0",
            "WorkingDir": scenario.agent.workdir
            or (image.working_folder if image.working_folder not in ("", "/") else WORKSPACE),
            "Hostname": OWN_HOSTNAME,
            # Podman sets a timer even for NONE.
            "Healthcheck": {"Test": ["NONE"]} if image.has_health_check else None,
            "Labels": {LABEL: run_id, HOME_LABEL: identity_of(gate_folder.parent.parent)},
            "Volumes": {WORKSPACE: {}},
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "NetworkMode": "none",
                "CgroupnsMode": "private",
                # The gate gives this up, and root too, before the image's code runs.
                "CapAdd": ["SYS_ADMIN"],
                "CapDrop": ["NET_RAW", "NET_ADMIN", "MKNOD"],
                "LogConfig": {"Type": "none"},
                "Memory": memory,
                "MemorySwap": memory,
                "NanoCpus": int((scenario.limits.cpus or 0) * 1e9),
                "PidsLimit": scenario.limits.processes,
                "Ulimits": [{"Name": "core", "Soft": 0, "Hard": 0}],
                "Mounts": [
                    {
                        "Type": "bind",
                        "Source": str(as_the_engine_sees(gate_folder)),
                        "Target": GATE_FOLDER,
                        "ReadOnly": True,
                    }
                ],
            },
        }
        with host_errors():
            container = str(self._api.create_container_from_config(config)["Id"])
        _log.info("created container %.12s from %s", container, image.name)
        return container

    def start(self, container: str) -> dict[str, str]:
        """Returns what the storage driver says about the container's layers."""
        with host_errors():
            self._api.start(container)
            return (self._api.inspect_container(container).get("GraphDriver") or {}).get("Data") or {}

    @contextmanager
    def paused(self, container: str) -> Iterator[None]:
        """Freezes the container's processes, which can't notice it."""
        with host_errors():
            self._api.pause(container)
        try:
            yield
        finally:
            with host_errors():
                self._api.unpause(container)

    def remove(self, container: str) -> None:
        """Docker fails this if the container exits just as it is killed, and then leaves it. So it is asked twice."""
        with host_errors():
            try:
                self._remove(container)
            except APIError:
                _log.debug("asking again to remove container %.12s", container, exc_info=True)
                self._remove(container)
        _log.debug("removed container %.12s", container)

    def _remove(self, container: str) -> None:
        with suppress(NotFound):
            try:
                self._api.remove_container(container, v=True, force=True)
            except APIError as error:
                if error.status_code != HTTPStatus.CONFLICT:
                    raise
                # Docker is already removing it.
                self._api.wait(container, timeout=_REMOVAL_SECONDS, condition="removed")

    def remove_all_of(self, run_id: str, *, and_orphans_of: Path | None = None) -> None:
        """One request finds the run's containers and the orphans. An orphan that can't be removed is no error."""
        label = LABEL if and_orphans_of else f"{LABEL}={run_id}"
        with host_errors():
            containers = self._api.containers(all=True, filters={"label": label})
        for container in containers:
            if container["Labels"][LABEL] == run_id:
                self.remove(container["Id"])
            elif and_orphans_of:
                with suppress(HostError, OSError):
                    if _is_orphan(container, and_orphans_of):
                        self.remove(container["Id"])

    @contextmanager
    def boundary(
        self, image: str, command: Sequence[str], run_id: str, socket_path: str
    ) -> "Iterator[Attached]":
        """Runs a container that may watch others, and has no network. Its input ends when this process does.

        `socket_path` is where the engine's socket is on the engine's own machine. The container's folders are
        volumes, since Docker Desktop makes no folder in its virtual machine for a bind mount.
        """
        from sandbox.container.docker.attached import Attached

        with host_errors():
            scratch = self._api.create_volume(_SCRATCH_VOLUME)["Mountpoint"]
        config = {
            "Image": image,
            "Entrypoint": list(command),
            "Env": [f"{VOLUME_VARIABLE}={scratch}"],
            "Labels": {BOUNDARY_LABEL: run_id},
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            "HostConfig": {
                "AutoRemove": True,
                "PidMode": "host",
                "UsernsMode": "host",
                "NetworkMode": "none",
                "CapAdd": ["SYS_ADMIN", "SYS_PTRACE", "NET_ADMIN"],
                "SecurityOpt": ["apparmor=unconfined", "seccomp=unconfined", "label=disable"],
                "LogConfig": {"Type": "none"},  # Its output is evidence.
                "Mounts": [
                    {"Type": "bind", "Source": socket_path, "Target": USUAL_SOCKET},
                    {"Type": "volume", "Source": _SCRATCH_VOLUME, "Target": str(HOME)},
                    {"Type": "volume", "Source": _CACHE_VOLUME, "Target": str(CACHE.parent)},
                ],
            },
        }
        with host_errors(missing_path=WRONG_SOCKET):
            container = self._api.create_container_from_config(config)["Id"]
        try:
            with host_errors():
                # One connection for each direction, since two threads can't share one that has TLS.
                writing = self._attach(container, stdin=1, stdout=0, stderr=0)
                reading = self._attach(container, stdin=0, stdout=1, stderr=1)
                attached = Attached(container, writing, reading)
                self._api.start(container)
            with closing(attached):
                yield attached
        finally:
            with suppress(HostError):  # It removes itself too.
                self.remove(container)

    def _attach(self, container: str, *, stdin: int, stdout: int, stderr: int) -> Any:
        """Podman attaches any stream that is not named, and one that nobody reads ends by blocking the container."""
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        return self._api.attach_socket(container, {"stream": 1, "detachKeys": "", **streams})


def _is_orphan(listed: dict[str, Any], home: Path) -> bool:
    """A live run has its folder before its first container, and until after its last."""
    labels = listed["Labels"]
    return (
        listed["State"] == "created"
        and labels.get(HOME_LABEL) == identity_of(home)
        and not (home / labels[LABEL]).exists()
    )
