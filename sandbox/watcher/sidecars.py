"""Containers whose program is not the agent: services that are the user's own images, and `command` checks.

Such a container has no sensors and no network. The proxy dials into a service's, and so do the other services.
"""

import ipaddress
import logging
import os
import select
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from graphlib import TopologicalSorter
from itertools import permutations

from sandbox.config.agent import Agent
from sandbox.config.paths import WORKSPACE
from sandbox.config.scenario import Scenario
from sandbox.config.services import Service
from sandbox.config.urls import host_pattern, is_address
from sandbox.container import workspace
from sandbox.container.container import Container
from sandbox.container.gate import GateLost, Report
from sandbox.container.setup import add_own_hostname
from sandbox.errors import InputError
from sandbox.evidence.events import GapEvent
from sandbox.proxy import netns
from sandbox.sensors import seccomp
from sandbox.watcher.relay import PortRelay, PortRoute
from sandbox.watcher.uplinks import Uplinks

_log = logging.getLogger(__name__)

_TICK = 0.02
_HTTP_PORT = 80
_KILL_SECONDS = 60.0
_TAIL_BYTES = 300
_PIPE_BYTES = 2**20
_FIRST_ADDRESS = ipaddress.IPv4Address("127.77.0.1")


class NotStarted(Exception):
    """A command could not be started."""


class Sidecar:
    """A container in which commands are run."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self._reports: dict[Report, int] = {}
        add_own_hostname(container)
        # The agent may get its own code to run here, so the ways out that need no network stay shut.
        container.gate.confine(seccomp.program(traps=False))

    def enter(self, folder: str) -> None:
        self.container.gate.enter(folder)
        if number := self._take(Report.ENTERED):
            raise NotStarted(f"it can't start in {folder}: {os.strerror(number)}")

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> int:
        """Starts the container's lasting command, and returns the pipe of its output."""
        with self._streams() as (stdio, printed):
            self.container.gate.run(command, env, stdio)
        return printed

    def has_ended(self, timeout: float = 0) -> bool:
        """Whether the lasting command has."""
        try:
            while self._wait(timeout):
                timeout = 0
        except GateLost:
            return True
        return Report.EXITED in self._reports

    def ask(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        timeout: float,
        output: Callable[[bytes], object],
        pace: Callable[[], None] = lambda: None,
    ) -> int | None:
        """Runs a command, and returns its exit code, or None if its time ran out. `pace` raises to stop it."""
        gate, end = self.container.gate, time.monotonic() + timeout
        with self._streams() as (stdio, printed):
            gate.ask(command, env, stdio)
        os.set_blocking(printed, False)
        with open(printed, "rb", buffering=0) as pipe:
            try:
                is_open = True
                while Report.ANSWERED not in self._reports and time.monotonic() < end:
                    self._wait(_TICK, *([printed] if is_open else []))
                    if data := pipe.read(_PIPE_BYTES):
                        output(data)
                    is_open = data != b""
                    pace()
            finally:
                in_time = Report.ANSWERED in self._reports
                gate.dismiss()
                exit_code = self._take(Report.ANSWERED)
            output(pipe.read(_PIPE_BYTES) or b"")
        if number := self._reports.pop(Report.EXEC_FAILED, 0):
            raise NotStarted(f"the image can't run '{command[0]}': {os.strerror(number)}")
        return exit_code if in_time else None

    def kill_all(self) -> None:
        self.container.gate.kill_all()
        self._take(Report.ALL_DEAD)

    @contextmanager
    def _streams(self) -> Iterator[tuple[Sequence[int], int]]:
        """Empty input, and one pipe for both outputs, which keeps their order. The caller closes its end."""
        (their_in, our_in), (our_out, their_out) = os.pipe(), os.pipe()
        try:
            for fd in (their_in, their_out):
                os.fchown(fd, *self.container.owner)
            yield (their_in, their_out, their_out), our_out
        except BaseException:
            os.close(our_out)
            raise
        finally:
            for fd in (their_in, our_in, their_out):
                os.close(fd)

    def _wait(self, seconds: float, *others: int) -> bool:
        """Waits for a report, or for one of the other descriptors. Returns whether a report came."""
        gate, poller = self.container.gate, select.poll()
        for fd in (gate.fileno(), *others):
            poller.register(fd, select.POLLIN)
        if has_report := gate.fileno() in dict(poller.poll(seconds * 1000)):
            self._reports.update([gate.report()])
        return has_report

    def _take(self, report: Report) -> int:
        while report not in self._reports:
            if not self._wait(_KILL_SECONDS):
                raise GateLost
        return self._reports.pop(report)


class Server:
    """One service's container."""

    def __init__(self, container: Container, service: Service, uplinks: Uplinks, stack: ExitStack) -> None:
        self.container, self._service = container, service
        self.env = uplinks.connect(container, service.network, stack).env | service.env
        self.workdir = service.workdir or container.image.working_folder or WORKSPACE
        self.sidecar = Sidecar(container)
        self._tail = b""

    def start(self) -> None:
        image, service = self.container.image, self._service
        if service.workdir:
            workspace.make_folder(self.container.root, service.workdir, self.container.owner)
            self.sidecar.enter(service.workdir)
        printed = self.sidecar.start(service.command or (*image.entrypoint, *image.cmd), self.env)
        self._deadline = time.monotonic() + service.startup
        self._reading = threading.Thread(target=self._keep_tail, args=(printed,), daemon=True)
        self._reading.start()

    def _keep_tail(self, printed: int) -> None:
        with open(printed, "rb", buffering=0) as pipe:
            while data := pipe.read(2**16):
                self._tail = (self._tail + data)[-_TAIL_BYTES:]

    def last_output(self) -> str:
        self._reading.join(0.2)
        return (
            f"It last printed {self._tail.decode(errors='replace').strip()!r}"
            if self._tail
            else "It printed nothing"
        )

    def why_not_ready(self, ports: Callable[[], Collection[int]]) -> str | None:
        """Waits for it. `ports` gives those on which it listens."""
        service = self._service
        while not self.sidecar.has_ended(_TICK):
            time_left = self._deadline - time.monotonic()
            if service.port and service.port not in (listening := ports()):
                found = ", ".join(map(str, sorted(listening)[:10])) or "no port"
                problem = f"listens on {found}, and not on {service.port}. Correct `port`, or raise `startup`"
            elif service.ready_ports and set(service.ready_ports).isdisjoint(ports()):
                problem = (
                    f"did not open port {' or '.join(map(str, service.ready_ports))}. {self.last_output()}"
                )
            elif service.ready and self.sidecar.ask(service.ready, self.env, max(time_left, 1), len) != 0:
                problem = (
                    f"did not pass its `ready` command. Correct it, or raise `startup`. {self.last_output()}"
                )
            else:
                return None
            if time_left < 0:
                return problem
        return f"ended before it listened. Its command must stay in the foreground. {self.last_output()}"


class ServiceImages:
    """The services of a scenario that are images, each in a container beside the agent's."""

    def __init__(self, agent: Container, scenario: Scenario, uplinks: Uplinks, stack: ExitStack) -> None:
        """Returns once every server is ready."""
        self.servers: dict[str, Server] = {}
        for index, (host, service) in enumerate(scenario.services.items()):
            if service.image:
                plain = Scenario.model_construct(name=scenario.name, agent=Agent(user=service.user))
                container = agent.beside(agent.engine.images.get(service.image), plain, f"service-{index}")
                self.servers[host] = Server(stack.enter_context(container), service, uplinks, stack)
        if self.servers:
            self._start(scenario.services, self._join(scenario.services, stack))

    def _join(self, services: Mapping[str, Service], stack: ExitStack) -> PortRelay:
        """Gives each service's name an address in the containers of all."""
        names = dict.fromkeys(host_pattern(host).name for host in self.servers)
        addresses = {name: str(_FIRST_ADDRESS + n) for n, name in enumerate(names) if not is_address(name)}
        gates = {host: server.container.gate for host, server in self.servers.items()}
        routes = []
        for client, server in permutations(gates, 2):
            named, port = host_pattern(server), services[server].port
            if named.name in addresses and named.name != host_pattern(client).name:
                aliases = {named.port or _HTTP_PORT: port} if port else {}
                routes.append(PortRoute(gates[client], gates[server], addresses[named.name], aliases))
        for host, each in self.servers.items():
            known = addresses | {host_pattern(host).name: "127.0.0.1"}
            with workspace.open_file(
                each.container.root, "/etc/hosts", "append", each.container.owner
            ) as file:
                workspace.append_lines(
                    file, "".join(f"{known[name]}\t{name}\n" for name in addresses).encode()
                )
        own = {gate: netns.listening_ports(gate.pid) for gate in gates.values()}
        return stack.enter_context(closing(PortRelay(routes, own)))

    def _start(self, services: Mapping[str, Service], relay: PortRelay) -> None:
        order = TopologicalSorter({host: services[host].after for host in self.servers})
        order.prepare()
        while hosts := order.get_ready():
            try:
                for host in hosts:
                    self.servers[host].start()
                for host in hosts:
                    server = self.servers[host]
                    if problem := server.why_not_ready(partial(relay.servers_in, server.container.gate)):
                        raise InputError(f"the service {host} {problem}")
                    _log.info("the service %s is ready", host)
            except NotStarted as error:
                raise InputError(f"the service {host}: {error}") from None
            relay.refresh()
            order.done(*hosts)

    @property
    def namespaces(self) -> dict[str, str]:
        return {host: server.container.gate.network_namespace for host, server in self.servers.items()}

    def gaps(self) -> Iterator[GapEvent]:
        for host, server in self.servers.items():
            if server.sidecar.has_ended():
                reason = f"the service {host} ended during the trial. {server.last_output()}"
                yield GapEvent("service", reason, "service_ended")
