"""Connecting to an engine, and what it is: its name, its machine and its user."""

import logging
import os
import platform
import socket
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import docker
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.transport.unixconn import UnixHTTPAdapter

from sandbox.container.docker.containers import LABEL, USUAL_SOCKET, Containers
from sandbox.container.docker.errors import SOCKET_VARIABLE, host_errors
from sandbox.container.docker.images import Images
from sandbox.errors import HostError
from sandbox.host.requirements import check_kernel

_log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 600


class Engine:
    """A connection to a Docker engine, found as the `docker` command would find it."""

    def __init__(self, timeout: int = _TIMEOUT_SECONDS) -> None:
        with host_errors():
            host = os.environ.get("DOCKER_HOST") or docker.ContextAPI.kwargs_from_context().get(
                "base_url", ""
            )
            is_ssh = host.startswith("ssh://")
            with closing(_client(host, MINIMUM_DOCKER_API_VERSION, timeout)) as first:
                about = first.version(api_version=False)
            self._api = _client(host, about["ApiVersion"], timeout)
        self.name = engine_name(about)
        self._system, self._kernel = about.get("Os", ""), about.get("KernelVersion", "")
        self._architecture = about.get("Arch", "")
        self.containers = Containers(self._api)
        self.images = Images(self._api, self.containers, self._architecture)
        adapter = self._api.get_adapter(self._api.base_url)
        is_local = isinstance(adapter, UnixHTTPAdapter) and not is_ssh
        self.socket_path: str | None = getattr(adapter, "socket_path", None) if is_local else None
        self._address = self.socket_path or host
        _log.debug("%s answers at %s", self.name, self._address)
        if self.name.startswith("Podman"):
            self._keep_podman_awake()

    def _keep_podman_awake(self) -> None:
        """Podman closes a connection that is idle for seconds, and then its service ends. Either can cut a request.

        So no connection is used twice, and one stays open, for events that don't come.
        """
        self._api.headers["Connection"] = "close"
        with host_errors():
            self._no_events = self._api.events(filters={"container": LABEL})

    def check_kernel(self) -> None:
        check_kernel(self._system, self._kernel, self._architecture)

    @property
    def shares_kernel(self) -> bool:
        return self.socket_path is not None and self._kernel == platform.release()

    def check_shares_kernel(self) -> None:
        if not self.shares_kernel:
            raise HostError(
                f"Docker is at {self._address}, and this must share its kernel. "
                "Run it on the engine's own machine, through its Unix socket"
            )

    @property
    def user(self) -> int:
        """Whose engine it is, if it is on this machine. That is 0 unless it is rootless."""
        with host_errors():
            return os.stat(self.socket_path).st_uid if self.socket_path else 0

    def check_is_rootful(self) -> None:
        """No container of a rootless engine has the power to watch another."""
        with host_errors():
            if "name=rootless" not in (self._api.info().get("SecurityOptions") or ()):
                return
        socket_path = self.socket_path if self.shares_kernel else "ITS_SOCKET"
        raise HostError(
            f"{self.name} is rootless here, so only its machine's root can watch it: use a rootful engine (as with "
            "`podman machine set --rootful`), or install nftables there and put "
            f"`sudo DOCKER_HOST=unix://{socket_path}` before this command"
        )

    def own_socket(self) -> str:
        """The path of its socket on its own machine. A client in a container has the same kernel and another name."""
        if named := os.environ.get(SOCKET_VARIABLE):
            return named
        with host_errors():
            is_here = self.shares_kernel and self._api.info().get("Name") == socket.gethostname()
        return self.socket_path if is_here and self.socket_path else USUAL_SOCKET


def _client(host: str, version: str, timeout: int) -> docker.APIClient:
    """Given a version, Docker's client asks nothing yet."""
    if host.startswith("ssh://"):
        from sandbox.container.docker.ssh import local_socket

        api = docker.APIClient(f"unix://{local_socket(host)}", version, timeout)
    else:
        api = docker.from_env(version=version, timeout=timeout).api
    api.trust_env = False  # REQUESTS_CA_BUNDLE would take the place of the engine's own CA.
    return api


def engine_name(about: Mapping[str, Any]) -> str:
    """Like `Docker 28.2.2`, from the answer to /version. Podman serves the same API."""
    is_podman = any("Podman" in part.get("Name", "") for part in about.get("Components") or ())
    return f"{'Podman' if is_podman else 'Docker'} {about['Version']}"
