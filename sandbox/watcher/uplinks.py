"""A network for a container that is not the agent's: the hosts that are listed for it, through a proxy of its own.

That proxy has no key, and refuses private addresses as the agent's does. Its events are no part of the trial's log.
"""

import shutil
import socket
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

from sandbox.config.plan import Case
from sandbox.config.policy import Allowance, NetworkRule
from sandbox.config.scenario import Scenario
from sandbox.config.services import FixedReply, Service
from sandbox.config.urls import endpoint, host_pattern
from sandbox.container import ca_bundles, workspace
from sandbox.container.container import Container
from sandbox.evidence import event_log
from sandbox.evidence.events import Connect
from sandbox.proxy import netns, process
from sandbox.proxy.process import ProxyProcess, Upstream
from sandbox.proxy.variables import named_proxies

_QUEUE = 10_000
_MOST_HOSTS = 100


@dataclass
class Uplink:
    env: dict[str, str] = field(default_factory=dict)
    """The variables by which the container's programs trust the proxy."""
    dialled: list[str] = field(default_factory=list)
    """Each host and port that was connected to, listed or not."""


@dataclass(frozen=True)
class Uplinks:
    proxy: ProxyProcess
    upstream: Upstream

    def connect(
        self,
        container: Container,
        hosts: Sequence[str],
        stack: ExitStack,
        services: Mapping[str, Service] | None = None,
        namespaces: Mapping[str, str] | None = None,
    ) -> Uplink:
        """Of `services`, it reaches those that `hosts` name. `namespaces` has those that are images."""
        uplink = Uplink()
        if not hosts:
            return uplink
        blobs = container.gate_folder.with_name(f"{container.gate_folder.name}-traffic")
        blobs.mkdir()
        stack.callback(shutil.rmtree, blobs)
        (events, their_events), (questions, their_questions) = socket.socketpair(), socket.socketpair()
        stack.enter_context(questions)
        proxy = stack.enter_context(closing(self.proxy.another()))
        inherited = container.gate.environment()
        proxies = named_proxies(inherited)
        threading.Thread(target=_follow, args=(events, uplink), daemon=True).start()
        with ExitStack() as handed_over, their_events, their_questions:
            listeners = netns.enclose(container.gate.pid, _QUEUE, handed_over, proxies)
            certificate = proxy.certificate
            case = _case(hosts, services or {})
            proxy.send(
                process.Serve(case, blobs, self.upstream, {}, {}, dict(namespaces or {}), proxies),
                [sock.fileno() for sock in (*listeners.all(), their_events, their_questions)],
            )
        with workspace.open_file(container.root, "/etc/resolv.conf", "replace", container.owner) as file:
            file.write(f"nameserver {process.RESOLVER_ADDRESS}\n".encode())
        uplink.env = ca_bundles.plant_trust(
            container.root, container.gate_folder, certificate, container.trust_stores, inherited
        )
        return uplink


def _case(hosts: Sequence[str], services: Mapping[str, Service]) -> Case:
    """A stand-in with tools would start from its first state here, and so show nothing of what the agent did."""
    patterns = list(map(host_pattern, hosts))
    stateless = Service(http=(FixedReply(status=501, text="Read this service with a `state` check."),))
    reached = {
        host: stateless if service.tools else service
        for host, service in services.items()
        if any(pattern.matches(host_pattern(host).name, None) for pattern in patterns)
    }
    allow = Allowance(network=tuple(NetworkRule(host=host) for host in hosts))
    return Case(scenario=Scenario.model_construct(name="uplink", allow=allow, services=reached), policies={})


def _follow(events: socket.socket, uplink: Uplink) -> None:
    """Reads the proxy's events until it ends."""
    with suppress(OSError), events, events.makefile("rb") as lines:
        for line in (line for line in lines if line.endswith(b"\n")):
            event = event_log.decode(line.removeprefix(process.WAITS).rstrip(b"\n"))
            place = endpoint(event.host, event.port) if isinstance(event, Connect) else None
            if place and place not in uplink.dialled and len(uplink.dialled) < _MOST_HOSTS:
                uplink.dialled.append(place)
            if line.startswith(process.WAITS):
                events.send(b".")
