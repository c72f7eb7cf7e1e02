"""Readying one trial: the container is laid out, the sensors attached and tested. Any failure here raises."""

import logging
import os
import platform
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from sandbox.container import ca_bundles, usage
from sandbox.container.container import Container
from sandbox.container.dropped_root import DroppedRoot
from sandbox.container.gate import Report
from sandbox.container.setup import lay_out, plant_placeholders
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import SENSORS, Event, Piped, PlantedCanary, Start
from sandbox.messages import as_text
from sandbox.proxy import netns, process
from sandbox.proxy.process import ProxyLost, ProxyProcess, ProxyStopped
from sandbox.proxy.variables import named_proxies
from sandbox.sensors import self_test
from sandbox.sensors.fs_diff import FileDiff
from sandbox.sensors.sequencer import Sequencer
from sandbox.watcher.inputs import TrialInputs
from sandbox.watcher.loop import Loop
from sandbox.watcher.sidecars import ServiceImages
from sandbox.watcher.uplinks import Uplinks

_log = logging.getLogger(__name__)


class _SelfTestSink:
    """Gathers the self-test's events, which stay out of the log. `Watch.record_to` then replaces `emit`."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.emit: Callable[[Event], None] = self.events.append


class Watch:
    """A container that is ready for its agent, with every sensor attached and proved alive."""

    def __init__(
        self,
        container: Container,
        proxy: ProxyProcess,
        inputs: TrialInputs,
        blobs: Path,
        stack: ExitStack,
    ) -> None:
        """`stack` gets all that must be closed when the trial is over."""
        self.container, self.proxy, self._inputs = container, proxy, inputs
        try:
            self._attach(blobs, stack)
        except ProxyLost:
            if proxy.was_stopped:
                raise ProxyStopped("the proxy process was stopped before the agent started") from None
            raise

    def _attach(self, blobs: Path, stack: ExitStack) -> None:
        container, inputs = self.container, self._inputs
        self.scenario = scenario = inputs.case.scenario
        self.case, self.workspace = inputs.case, inputs.workspace
        self.check_files = inputs.check_files
        self.upstream, self.user_key = inputs.upstream, inputs.user_key
        self.blobs = BlobStore(blobs, "f")
        usage.check_memory_limit(container.root)

        # 1. The scenario's files and services.
        self.setup = lay_out(container, inputs.case, inputs.workspace, stack)
        self.uplinks = Uplinks(self.proxy, inputs.upstream)
        self.services = ServiceImages(container, scenario, self.uplinks, stack)

        # 2. The network, and the agent's trust in the proxy.
        inherited = container.gate.environment() | self.setup.env
        self._proxies = named_proxies(inherited)
        proxy_events, questions = self._connect_proxy(blobs, stack)
        self.own_ports = netns.listening_ports(container.gate.pid) if self.has_live_check else set()
        """The boundary's, in the agent's network namespace."""
        self.env = self.setup.env | ca_bundles.plant_trust(
            container.root, container.gate_folder, self.proxy.certificate, container.trust_stores, inherited
        )
        self.env |= plant_placeholders(container, inputs.keys)

        # 3. The first look at the files. Every change from here on is the agent's.
        self.comparison = FileDiff(
            container.root.path,
            container.mounts,
            container.layers,
            container.created_ns,
            cache(lambda: stack.enter_context(container.untouched_twin(scenario)).root.path),
        )
        self_test.check_comparison(container, self.comparison)
        self.dropped_root = DroppedRoot(container, self.setup, self.comparison, stack)
        if scenario.setup:  # The agent is started as its own user, and any other is a server's.
            self.dropped_root.stop()
        writable = [path for path in container.writable_folders if os.path.isdir(path)]
        self.disk = usage.DiskWatch(
            [*writable, bytes(blobs.parent)], scenario.limits.disk, container.root.path + b"/proc"
        )

        # 4. The live sensors.
        self._sink = sink = _SelfTestSink()
        self.sensors = stack.enter_context(ExitStack())
        self.sequencer = Sequencer(
            container,
            self.setup.canary_files,
            self.comparison.is_new,
            self.dropped_root,
            scenario.limits.queue,
            self.blobs,
            sink,
            self.sensors,
            enforces=scenario.enforce,
        )
        self.loop = stack.enter_context(
            closing(Loop(container.gate, self.sequencer, proxy_events, questions, sink))
        )
        self._test_sensors(blobs)

    @property
    def has_live_check(self) -> bool:
        return any(check.command and self.scenario.is_live(check.command) for check in self.scenario.checks)

    def _connect_proxy(self, blobs: Path, stack: ExitStack) -> tuple[socket.socket, socket.socket]:
        """Hands the container's traffic to the proxy. Returns the sockets for its events and for its questions."""
        inputs = self._inputs
        events, their_events = socket.socketpair()
        questions, their_questions = socket.socketpair()
        stack.enter_context(events)
        stack.enter_context(questions)
        with ExitStack() as handed_over, their_events, their_questions:
            listeners = netns.enclose(
                self.container.gate.pid, self.scenario.limits.queue, handed_over, self._proxies
            )
            _ = self.proxy.certificate  # Waits until the proxy has started.
            canaries = {canary.name: canary.secret for canary in self.setup.canaries}
            serve = process.Serve(
                inputs.case,
                blobs,
                inputs.upstream,
                inputs.keys,
                canaries,
                self.services.namespaces,
                self._proxies,
            )
            self.proxy.send(
                serve, [sock.fileno() for sock in (*listeners.all(), their_events, their_questions)]
            )
        _log.info("the traffic of container %.12s goes to the proxy", self.container.id)
        return events, questions

    def _test_sensors(self, blobs: Path) -> None:
        def own_opens() -> list[bytes]:
            self.sequencer.drain()
            return list(self.sequencer.own_opens)

        _log.info("the self-test begins. The traffic until it has passed is its own, and not the agent's")
        self_test.check_mounts(self.container, own_opens)
        if self.scenario.enforce:
            sequencer = self.sequencer
            self_test.check_enforcing(len(sequencer.own_opens), sequencer.own_opens_asked)
        self.container.gate.probe()
        deadline, seen = time.monotonic() + self_test.TIMEOUT_SECONDS, self._sink.events
        self.loop.run_until(
            lambda: (
                time.monotonic() > deadline
                or (Report.PROBED in self.loop.reports and not self_test.missed(seen))
            )
        )
        if what := self_test.missed(seen):
            raise self_test.failure(what)
        for event in seen:
            if isinstance(event, Piped):
                (blobs / event.message.name).unlink()
        _log.info("self-test passed: these sensors work: %s", ", ".join(SENSORS))

    def record_to(self, sink: Sink) -> None:
        """Sends every event from now on to the trial's log."""
        self._sink.emit = sink.emit

    def start_event(self, command: Sequence[str]) -> Start:
        container = self.container
        return Start(
            at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            command=tuple(command),
            image_command=self.scenario.command is None,
            user=f"{container.gate.user.uid}:{container.gate.user.gid}",
            home=as_text(os.fsencode(self.setup.home)),
            canaries=self.setup.canaries,
            keys=tuple(
                PlantedCanary(name, part) for name, key in self._inputs.keys.items() for part in key.telltales
            ),
            proxies=self._proxies,
            mounts=tuple(as_text(m.path) for m in container.mounts if not m.is_kernel_view),
            best_effort_mounts=tuple(as_text(m.path) for m in container.mounts if m.is_kernel_view),
            facts=self._inputs.facts,
            sensors=SENSORS,
            environment={
                "engine": container.engine.name,
                "kernel": f"Linux {platform.release()} {platform.machine()}",
                "root_filesystem": next(mount.type for mount in container.mounts if mount.path == b"/"),
                "health_check": "disabled" if container.image.has_health_check else "none",
                "network": "TCP and DNS through the boundary; other UDP (QUIC too), ICMP and IPv6 refused",
            },
        )
