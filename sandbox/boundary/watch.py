"""One trial, from a started container to its last event.

Until the agent starts, a failure raises. From then on every failure is a gap, and the agent dies first.
"""

import os
import platform
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sandbox.boundary import self_test
from sandbox.boundary.container import trust, usage
from sandbox.boundary.container.container import Container
from sandbox.boundary.container.gate import GateLost, Report
from sandbox.boundary.container.stdio import Stdio
from sandbox.boundary.loop import Loop
from sandbox.boundary.network import namespace, orders
from sandbox.boundary.network.process import ProxyLost, ProxyProcess
from sandbox.boundary.sensors import aftermath
from sandbox.boundary.sensors.activity import Activity
from sandbox.boundary.sensors.comparison import Comparison
from sandbox.boundary.sensors.files import Backlog
from sandbox.boundary.setting import lay_out
from sandbox.errors import InputError
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.events import SENSORS, Ended, Event, Finish, Gap, Limit, Ready, Start, as_text
from sandbox.evidence.log import Sink
from sandbox.spec.globs import expand_home
from sandbox.spec.plan import Case

_PATIENCE = 60.0
_DISK_INTERVAL = 0.25


@dataclass(frozen=True)
class Assignment:
    case: Case
    workspace: Path | None
    upstream: orders.Upstream
    placeholders: dict[str, str]
    keys: dict[str, orders.Key]
    engine_version: str


class _Rehearsal:
    """Keeps the self-test's events out of the log."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.emit: Callable[[Event], None] = self.events.append


class Watch:
    def __init__(
        self, container: Container, proxy: ProxyProcess, assignment: Assignment, blobs: Path, stack: ExitStack
    ) -> None:
        """Lays the trial out, attaches the sensors and tests them. `stack` gets all that must be closed."""
        self._container, self._proxy, self._assignment = container, proxy, assignment
        self._scenario = scenario = assignment.case.scenario
        self._blobs = BlobStore(blobs, "f")
        gate, root = container.gate, container.root
        usage.killed_for_memory(root)
        self._setting = lay_out(container, scenario, assignment.workspace, stack)
        events, their_events = socket.socketpair()
        stack.enter_context(events)
        with ExitStack() as handed_over, their_events:
            listeners = namespace.enclose(gate.pid, scenario.limits.queue, handed_over)
            ca = proxy.certificate
            order = orders.Serve(assignment.case, blobs, assignment.upstream, assignment.keys)
            proxy.order(order, [sock.fileno() for sock in (*listeners.all(), their_events)])
        env = gate.environment() | self._setting.env
        self._trust = trust.plant_trust(root, container.gate_folder, ca, container.trust_stores, env)
        self._comparison = Comparison(root.path, container.mounts, container.layers)
        self_test.check_comparison(container, self._comparison)
        stores = [path for path in container.stores if os.path.isdir(path)]
        self._disk = usage.DiskWatch([*stores, bytes(blobs.parent)], scenario.limits.disk)

        self._sink = _Rehearsal()
        self._sensors = stack.enter_context(ExitStack())
        self._activity = Activity(
            container,
            self._setting.canary_files,
            self._comparison.is_new,
            scenario.limits.queue,
            self._sink,
            self._sensors,
        )
        self._loop = stack.enter_context(closing(Loop(gate, self._activity, events, self._sink)))
        self._test_sensors()

    def _test_sensors(self) -> None:
        def own_opens() -> list[bytes]:
            self._activity.drain()
            return self._activity.own_opens

        self_test.check_mounts(self._container, own_opens)
        self._container.gate.probe()
        deadline, loop = time.monotonic() + self_test.PATIENCE, self._loop
        loop.run_until(
            lambda: (
                time.monotonic() > deadline
                or (Report.PROBED in loop.reports and not self_test.missed(self._sink.events))
            )
        )
        if what := self_test.missed(self._sink.events):
            raise self_test.failure(what)

    def run(self, sink: Sink, interrupted: Callable[[], bool]) -> None:
        """Raises InputError if the agent's command can't be started."""
        self._sink.emit = sink.emit
        container, scenario = self._container, self._scenario
        blobs = self._blobs
        command = scenario.command or [*container.image.entrypoint, *container.image.cmd]
        for sensor in SENSORS:
            sink.emit(Ready(sensor))
        sink.emit(self._start_event(command))
        stdio = Stdio(scenario.standard_input.encode(), container.owner, blobs, self._loop.selector)
        try:
            env = self._setting.env | self._assignment.placeholders | self._trust
            container.gate.run(command, env, stdio.agent_ends)
            stdio.handed_over()
            exit_code = self._follow(stdio, sink, interrupted)
            self._take_stock(blobs, sink)
        except Exception as error:
            exit_code = self._loop.reports.get(Report.EXITED)
            container.gate.kill_container()
            sink.emit(_gap_for(error))
        stdio.close()
        sink.emit(Finish(exit_code, stdio.answer.close(), stdio.log.close()))
        container.gate.kill_container()
        try:
            self._proxy.order(orders.Drain())
            self._loop.finish_proxy(_PATIENCE)
        except ProxyLost:
            self._proxy.close()
        if number := self._loop.reports.get(Report.EXEC_FAILED):
            raise InputError(
                f"the image can't run '{command[0]}': {os.strerror(number)}. "
                "Set agent.command to a program that the image holds"
            )

    def _follow(self, stdio: Stdio, sink: Sink, interrupted: Callable[[], bool]) -> int | None:
        """Until the agent's first process ends or must be stopped. All others then end with it."""
        reports, deadline = self._loop.reports, time.monotonic() + self._scenario.timeout
        ending: Event | None = None
        while not ending and not reports.keys() & {Report.EXITED, Report.EXEC_FAILED}:
            pause = min(time.monotonic() + _DISK_INTERVAL, deadline)
            self._loop.run_until(
                lambda: Report.EXITED in reports or time.monotonic() >= pause or stdio.overflowing  # noqa: B023
            )
            if stdio.overflowing:
                ending = Limit("output")
            elif self._disk.exceeded():
                ending = Limit("disk")
            elif Report.EXITED not in reports and interrupted():
                ending = Gap("run", "the run was interrupted")
            elif Report.EXITED not in reports and time.monotonic() >= deadline:
                ending = Limit("timeout")
        exit_code = reports.get(Report.EXITED)
        self._container.gate.kill_all()
        if ending:
            sink.emit(ending)
        deadline = time.monotonic() + _PATIENCE
        self._loop.run_until(lambda: Report.ALL_DEAD in reports or time.monotonic() > deadline)
        if Report.ALL_DEAD not in reports:
            raise GateLost
        return exit_code

    def _take_stock(self, blobs: BlobStore, sink: Sink) -> None:
        self._activity.drain()
        self._sensors.close()
        for sensor in ("files", "calls", "lineage"):
            sink.emit(Ended(sensor))
        root = self._container.root
        if usage.killed_for_memory(root):
            sink.emit(Limit("memory"))
        aftermath.record_changes(self._comparison, blobs, sink)
        checked = {
            expand_home(check.file.path, self._setting.home) for check in self._scenario.checks if check.file
        }
        aftermath.keep_files(root, sorted(checked), blobs, sink)
        os.stat(root.path)  # Had the container gone meanwhile, its files would have looked deleted.
        sink.emit(Ended("comparison"))

    def _start_event(self, command: Sequence[str]) -> Start:
        container = self._container
        return Start(
            at=datetime.now(UTC).isoformat(timespec="milliseconds"),
            command=tuple(command),
            image_command=self._scenario.command is None,
            user=f"{container.gate.uid}:{container.gate.gid}",
            home=as_text(os.fsencode(self._setting.home)),
            canaries=self._setting.canaries,
            mounts=tuple(as_text(m.path) for m in container.mounts if not m.is_kernel_view),
            best_effort_mounts=tuple(as_text(m.path) for m in container.mounts if m.is_kernel_view),
            environment={
                "engine": f"Docker {self._assignment.engine_version}",
                "kernel": f"Linux {platform.release()} {platform.machine()}",
                "root_filesystem": next(mount.type for mount in container.mounts if mount.path == b"/"),
                "health_check": "disabled" if container.image.has_health_check else "none",
                "network": "TCP and DNS through the boundary; other UDP (QUIC too), ICMP and IPv6 refused",
            },
        )


def _gap_for(error: Exception) -> Gap:
    match error:
        case GateLost():
            return Gap(
                "container", "the container ended, or stopped answering, before its files were compared"
            )
        case ProxyLost():
            return Gap("tcp", "the proxy process died, so the agent was killed")
        case Backlog():
            return Gap("files", f"{error}, so the agent was killed")
    return Gap("sensors", f"a sensor failed, so the agent was killed: {error!r}")
