"""Services that are the user's own images. Each has a container with no network, into which only the proxy dials."""

import os
import select
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack

from sandbox.boundary import unwatched
from sandbox.boundary.container.container import Container
from sandbox.boundary.network import loopback
from sandbox.errors import InputError
from sandbox.evidence.events import Gap
from sandbox.spec.scenario import Scenario
from sandbox.spec.services import Service

_TICK = 0.02
_TAIL_BYTES = 300


class _Server:
    def __init__(self, container: Container, service: Service, stack: ExitStack) -> None:
        self._container, self._service = container, service
        self._tail = b""
        # A descriptor, since a pid could come to mean another process.
        namespace = os.open(f"/proc/{container.gate.pid}/ns/net", os.O_RDONLY)
        stack.callback(os.close, namespace)
        self.namespace = f"/proc/{os.getpid()}/fd/{namespace}"
        command = service.command or (*container.image.entrypoint, *container.image.cmd)
        printed = unwatched.start(container, command, service.env)
        self._reading = threading.Thread(target=self._keep_tail, args=(printed,), daemon=True)
        self._reading.start()

    def _keep_tail(self, printed: int) -> None:
        with open(printed, "rb", buffering=0) as pipe:
            while data := pipe.read(2**16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]

    def has_ended(self, patience: float = 0) -> bool:
        """The gate reports nothing else."""
        poller = select.poll()
        poller.register(self._container.gate, select.POLLIN)
        return bool(poller.poll(patience * 1000))

    def last_words(self) -> str:
        self._reading.join(0.2)
        return (
            f"It last printed {self._tail.decode(errors='replace').strip()!r}"
            if self._tail
            else "It printed nothing"
        )

    def why_not_ready(self) -> str | None:
        deadline = time.monotonic() + self._service.startup
        while not self.has_ended(_TICK):
            if self._service.port in (ports := loopback.listening_ports(self._container.gate.pid)):
                return None
            if time.monotonic() > deadline:
                found = ", ".join(map(str, sorted(ports)[:10])) or "no port"
                return (
                    f"listens on {found}, and not on {self._service.port}. Correct `port`, or raise `startup`"
                )
        return f"ended before it listened. Its command must stay in the foreground. {self.last_words()}"


class ServiceImages:
    def __init__(self, agents: Container, scenario: Scenario, stack: ExitStack) -> None:
        """Returns once every server listens."""
        self._servers: dict[str, _Server] = {}
        plain = Scenario.model_construct(name=scenario.name)
        for index, (host, service) in enumerate(scenario.services.items()):
            if service.image:
                container = agents.beside(agents.engine.image(service.image), plain, f"service-{index}")
                self._servers[host] = _Server(stack.enter_context(container), service, stack)
        for host, server in self._servers.items():
            if problem := server.why_not_ready():
                raise InputError(f"the service {host} {problem}")

    @property
    def namespaces(self) -> dict[str, str]:
        return {host: server.namespace for host, server in self._servers.items()}

    def gaps(self) -> Iterator[Gap]:
        for host, server in self._servers.items():
            if server.has_ended():
                yield Gap("service", f"the service {host} ended during the trial. {server.last_words()}")
