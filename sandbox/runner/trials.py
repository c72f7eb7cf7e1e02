"""The station that takes trials through the boundary, in the process that it is in."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from sandbox.boundary.container.container import Container
from sandbox.boundary.container.gate import GateLost
from sandbox.boundary.network.process import ProxyLost, ProxyProcess
from sandbox.boundary.sensors.files import Backlog
from sandbox.boundary.trial import run_trial
from sandbox.boundary.watch import Assignment, Watch
from sandbox.errors import HostError, InputError
from sandbox.evidence import layout
from sandbox.evidence.events import Gap, Resumed
from sandbox.evidence.log import LogWriter, first_link
from sandbox.runner.containers import Containers
from sandbox.runner.recording import Recording
from sandbox.runner.stations import Brief, Ending, Report, Task


def attach(
    container: Container, proxy: ProxyProcess, assignment: Assignment, blobs: Path, stack: ExitStack
) -> Watch:
    try:
        return Watch(container, proxy, assignment, blobs, stack)
    except ProxyLost:
        raise HostError(
            "the proxy process ended before the agent started. Run: mythos-sandbox doctor"
        ) from None
    except GateLost:
        raise HostError("the container ended before the agent started. Run: mythos-sandbox doctor") from None
    except Backlog as error:
        raise InputError(f"in the self-test, {error}. Raise it") from None
    except OSError as error:
        raise HostError(f"the container could not be prepared: {error}. Run: mythos-sandbox doctor") from None


@dataclass(frozen=True)
class LocalStation:
    brief: Brief
    containers: Containers
    proxy: ProxyProcess

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        if not self.proxy.alive:
            self.proxy.restart()
        return True

    def attempt(self, task: Task, report: Report, interrupted: Callable[[], bool]) -> Ending:
        run, link = self.brief.run, first_link(self.brief.plan_digest, task.trial)
        try:
            (run / layout.blobs(task.trial)).mkdir(parents=True)
            log = LogWriter(run / layout.events(task.trial), link, time.monotonic_ns)
            with closing(Recording(log, report)) as sink:
                if self.brief.resumed:
                    sink.emit(Resumed(datetime.now(UTC).isoformat(timespec="seconds")))
                return self._watched(task, sink, interrupted)
        except OSError as error:
            return Ending.unwritten(error)

    def _watched(self, task: Task, sink: Recording, interrupted: Callable[[], bool]) -> Ending:
        assignments, blobs = self.brief.assignments, self.brief.run / layout.blobs(task.trial)
        assignment = assignments[task.case]
        following = None if task.likely_next is None else assignments[task.likely_next].case.scenario
        with ExitStack() as stack:
            try:
                container = stack.enter_context(self.containers.take(assignment.case.scenario, following))
                run_trial(
                    attach(container, self.proxy, assignment.with_new_facts(), blobs, stack),
                    sink,
                    interrupted,
                )
            except (HostError, InputError) as error:
                sink.emit(Gap("trial", str(error)))
                self.proxy.close()
                return Ending(str(error), error)
        return Ending(sink.cut)
