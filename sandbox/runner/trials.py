"""Taking a plan's trials through the boundary, one after another."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from sandbox.boundary.container.container import Container
from sandbox.boundary.container.gate import GateLost
from sandbox.boundary.network.process import ProxyLost, ProxyProcess
from sandbox.boundary.sensors.files import Backlog
from sandbox.boundary.trial import run_trial
from sandbox.boundary.watch import Assignment, Watch
from sandbox.errors import HostError, InputError
from sandbox.evidence import layout
from sandbox.evidence.events import Gap
from sandbox.evidence.log import LogWriter, first_link
from sandbox.runner.containers import Containers
from sandbox.runner.progress import Attempt, Progress
from sandbox.runner.recording import Recording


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


def run_trials(
    assignments: Sequence[Assignment],
    containers: Containers,
    proxy: ProxyProcess,
    run: Path,
    plan_digest: str,
    progress: Progress,
    interrupted: Callable[[], bool],
) -> None:
    """A failure to start the first trial raises. A later one is a gap, so that what was seen is still sealed."""
    progress.planned(run, plan_digest, len(assignments))
    for number, assignment in enumerate(assignments, 1):
        if interrupted():
            return
        attempt = Attempt(number, assignment.case.scenario.name)
        try:
            progress.began(attempt)
        except HostError:
            if number == 1:
                raise
            return
        (run / layout.blobs(number)).mkdir(parents=True)
        log = LogWriter(run / layout.events(number), first_link(plan_digest, number), time.monotonic_ns)
        aborted = None
        try:
            with closing(Recording(log, partial(progress.advanced, attempt))) as sink, ExitStack() as stack:
                try:
                    container = stack.enter_context(containers.take())
                    watch = attach(
                        container, proxy, assignment.with_new_facts(), run / layout.blobs(number), stack
                    )
                    run_trial(watch, sink, interrupted)
                    aborted = sink.cut
                except (HostError, InputError) as error:
                    aborted = str(error)
                    if number == 1:
                        raise
                    sink.emit(Gap("trial", aborted))
                    proxy.close()
        finally:
            progress.ended(attempt, aborted)
        if not proxy.alive:
            proxy.restart()
