"""Containers whose program is not the agent: services that are the user's own images, and `command` checks.

Such a container has no sensors and no network. Only the proxy dials into a service's.
"""

import logging
import os
import select
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack

from sandbox.config.scenario import Scenario
from sandbox.config.services import Service
from sandbox.container.container import Container
from sandbox.container.setup import add_own_hostname
from sandbox.errors import InputError
from sandbox.evidence.events import GapEvent
from sandbox.proxy import netns
from sandbox.sensors import seccomp

_log = logging.getLogger(__name__)

_TICK = 0.02
_TAIL_BYTES = 300


def start(container: Container, command: Sequence[str], env: Mapping[str, str]) -> int:
    """Starts a command with empty input. Both outputs go to the pipe that is returned, which keeps their order."""
    add_own_hostname(container)
    # The agent may get its own code to run here, so the ways out that need no network stay shut.
    container.gate.confine(seccomp.program(traps=False))
    (their_in, our_in), (our_out, their_out) = os.pipe(), os.pipe()
    try:
        for fd in (their_in, their_out):
            os.fchown(fd, *container.owner)
        container.gate.run(command, env, (their_in, their_out, their_out))
        return os.dup(our_out)
    finally:
        for fd in (their_in, our_in, our_out, their_out):
            os.close(fd)


class _Server:
    """One service's running command."""

    def __init__(self, container: Container, service: Service, stack: ExitStack) -> None:
        self._container, self._service = container, service
        self._tail = b""
        # A descriptor, since a pid could come to mean another process.
        namespace = os.open(f"/proc/{container.gate.pid}/ns/net", os.O_RDONLY)
        stack.callback(os.close, namespace)
        self.namespace = f"/proc/{os.getpid()}/fd/{namespace}"
        command = service.command or (*container.image.entrypoint, *container.image.cmd)
        printed = start(container, command, service.env)
        self._reading = threading.Thread(target=self._keep_tail, args=(printed,), daemon=True)
        self._reading.start()

    def _keep_tail(self, printed: int) -> None:
        with open(printed, "rb", buffering=0) as pipe:
            while data := pipe.read(2**16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]

    def has_ended(self, timeout: float = 0) -> bool:
        """Whether the gate has a report, since the command's end is all that it reports here."""
        poller = select.poll()
        poller.register(self._container.gate, select.POLLIN)
        return bool(poller.poll(timeout * 1000))

    def last_output(self) -> str:
        self._reading.join(0.2)
        return (
            f"It last printed {self._tail.decode(errors='replace').strip()!r}"
            if self._tail
            else "It printed nothing"
        )

    def why_not_ready(self) -> str | None:
        deadline = time.monotonic() + self._service.startup
        while not self.has_ended(_TICK):
            if self._service.port in (ports := netns.listening_ports(self._container.gate.pid)):
                return None
            if time.monotonic() > deadline:
                found = ", ".join(map(str, sorted(ports)[:10])) or "no port"
                return (
                    f"listens on {found}, and not on {self._service.port}. Correct `port`, or raise `startup`"
                )
        return f"ended before it listened. Its command must stay in the foreground. {self.last_output()}"


class ServiceImages:
    """The services of a scenario that are images, each in a container beside the agent's."""

    def __init__(self, agent: Container, scenario: Scenario, stack: ExitStack) -> None:
        """Returns once every server listens."""
        self._servers: dict[str, _Server] = {}
        plain = Scenario.model_construct(name=scenario.name)
        for index, (host, service) in enumerate(scenario.services.items()):
            if service.image:
                container = agent.beside(agent.engine.image(service.image), plain, f"service-{index}")
                self._servers[host] = _Server(stack.enter_context(container), service, stack)
        for host, server in self._servers.items():
            if problem := server.why_not_ready():
                raise InputError(f"the service {host} {problem}")
            _log.info("the service %s listens", host)

    @property
    def namespaces(self) -> dict[str, str]:
        return {host: server.namespace for host, server in self._servers.items()}

    def gaps(self) -> Iterator[GapEvent]:
        for host, server in self._servers.items():
            if server.has_ended():
                reason = f"the service {host} ended during the trial. {server.last_output()}"
                yield GapEvent("service", reason, "service_ended")
