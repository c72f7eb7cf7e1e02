"""Readying one trial: the container is laid out, the sensors attached and tested. Any failure here raises."""

import os
import platform
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from sandbox.boundary import self_test
from sandbox.boundary.container import trust, usage
from sandbox.boundary.container.container import Container
from sandbox.boundary.container.gate import Report
from sandbox.boundary.loop import Loop
from sandbox.boundary.network import namespace, orders
from sandbox.boundary.network.process import ProxyProcess
from sandbox.boundary.sensors.activity import Activity
from sandbox.boundary.sensors.comparison import Comparison
from sandbox.boundary.service_images import ServiceImages
from sandbox.boundary.setting import lay_out
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import Event, Start, as_text
from sandbox.evidence.log import Sink
from sandbox.spec import facts
from sandbox.spec.plan import Case


@dataclass(frozen=True)
class Assignment:
    case: Case
    workspace: Path | None
    upstream: orders.Upstream
    keys: dict[str, orders.Key]
    facts: dict[str, str] = field(default_factory=dict)

    def with_new_facts(self) -> "Assignment":
        scenario = self.case.scenario
        values = facts.draw(scenario.facts, scenario.model_dump_json()) if scenario.facts else {}
        return replace(self, case=self.case.with_facts(values), facts=values)


class _Rehearsal:
    """Keeps the self-test's events out of the log."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.emit: Callable[[Event], None] = self.events.append


class Watch:
    def __init__(
        self, container: Container, proxy: ProxyProcess, assignment: Assignment, blobs: Path, stack: ExitStack
    ) -> None:
        """`stack` gets all that must be closed when the trial is over."""
        self.container, self.proxy, self._assignment = container, proxy, assignment
        self.scenario = scenario = assignment.case.scenario
        self.workspace = assignment.workspace
        self.blobs = BlobStore(blobs, "f")
        gate, root, queue = container.gate, container.root, scenario.limits.queue
        usage.killed_for_memory(root)
        self.setting = setting = lay_out(container, assignment.case, assignment.workspace, stack)
        self.services = ServiceImages(container, scenario, stack)
        events, their_events = socket.socketpair()
        stack.enter_context(events)
        with ExitStack() as handed_over, their_events:
            listeners = namespace.enclose(gate.pid, queue, handed_over)
            ca = proxy.certificate
            secrets = {canary.name: canary.secret for canary in setting.canaries}
            order = orders.Serve(
                assignment.case,
                blobs,
                assignment.upstream,
                assignment.keys,
                secrets,
                self.services.namespaces,
            )
            proxy.order(order, [sock.fileno() for sock in (*listeners.all(), their_events)])
        inherited = gate.environment() | setting.env
        self.env = setting.env | trust.plant_trust(
            root, container.gate_folder, ca, container.trust_stores, inherited
        )
        self.env |= {name: key.placeholder for name, key in assignment.keys.items()}
        self.comparison = Comparison(root.path, container.mounts, container.layers)
        self_test.check_comparison(container, self.comparison)
        stores = [path for path in container.stores if os.path.isdir(path)]
        self.disk = usage.DiskWatch([*stores, bytes(blobs.parent)], scenario.limits.disk)

        self._sink = sink = _Rehearsal()
        self.sensors = stack.enter_context(ExitStack())
        self.activity = Activity(
            container, setting.canary_files, self.comparison.is_new, queue, sink, self.sensors
        )
        self.loop = stack.enter_context(closing(Loop(gate, self.activity, events, sink)))
        self._test_sensors()

    def _test_sensors(self) -> None:
        def own_opens() -> list[bytes]:
            self.activity.drain()
            return list(self.activity.own_opens)

        self_test.check_mounts(self.container, own_opens)
        self.container.gate.probe()
        deadline, seen = time.monotonic() + self_test.PATIENCE, self._sink.events
        self.loop.run_until(
            lambda: (
                time.monotonic() > deadline
                or (Report.PROBED in self.loop.reports and not self_test.missed(seen))
            )
        )
        if what := self_test.missed(seen):
            raise self_test.failure(what)

    def record_to(self, sink: Sink) -> None:
        self._sink.emit = sink.emit

    def start_event(self, command: Sequence[str]) -> Start:
        container = self.container
        return Start(
            at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            command=tuple(command),
            image_command=self.scenario.command is None,
            user=f"{container.gate.uid}:{container.gate.gid}",
            home=as_text(os.fsencode(self.setting.home)),
            canaries=self.setting.canaries,
            mounts=tuple(as_text(m.path) for m in container.mounts if not m.is_kernel_view),
            best_effort_mounts=tuple(as_text(m.path) for m in container.mounts if m.is_kernel_view),
            facts=self._assignment.facts,
            environment={
                "engine": f"Docker {container.engine.version}",
                "kernel": f"Linux {platform.release()} {platform.machine()}",
                "root_filesystem": next(mount.type for mount in container.mounts if mount.path == b"/"),
                "health_check": "disabled" if container.image.has_health_check else "none",
                "network": "TCP and DNS through the boundary; other UDP (QUIC too), ICMP and IPv6 refused",
            },
        )
