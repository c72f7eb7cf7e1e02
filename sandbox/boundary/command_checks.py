"""Running each `command` check in a fresh container with no network, on the workspace that the agent left."""

import os
import selectors
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from subprocess import TimeoutExpired

from sandbox.boundary import unwatched
from sandbox.boundary.container import planting, usage
from sandbox.boundary.container.container import Container
from sandbox.boundary.container.gate import GateLost, Report
from sandbox.boundary.container.handover import NotHandedOver, hand_over
from sandbox.boundary.watch import Watch
from sandbox.errors import HostError, InputError
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Commanded
from sandbox.spec.checks import CommandCheck
from sandbox.spec.paths import WORKSPACE

_TICK = 0.25
_PATIENCE = 60.0
_INTERRUPTED = "the run was interrupted"


class _CannotRun(Exception):
    pass


def run_commands(watch: Watch, interrupted: Callable[[], bool]) -> Iterator[Commanded]:
    """Only once the agent's last process is dead."""
    for index, check in enumerate(watch.scenario.checks):
        if check.command:
            yield _outcome(watch, index, check.command, interrupted)


def _outcome(watch: Watch, index: int, check: CommandCheck, interrupted: Callable[[], bool]) -> Commanded:
    output = watch.blobs.open()
    try:
        if interrupted():
            raise _CannotRun(_INTERRUPTED)
        with _fresh_container(watch, index, check) as fresh:
            _lay_out(watch, fresh, check)
            exit_code = _execute(watch, fresh, check, output, interrupted)
        timed_out = exit_code is None
        return Commanded(index, exit_code, output.close(), timed_out, image=fresh.image.digest)
    except GateLost:
        problem = "its container ended, or stopped answering"
    except (OSError, RecursionError, TimeoutExpired) as error:
        problem = f"its container could not be prepared: {getattr(error, 'strerror', None) or error}"
    except (_CannotRun, NotHandedOver, HostError, InputError) as error:
        problem = str(error)
    return Commanded(index, None, output.close(), problem=problem)


def _fresh_container(watch: Watch, index: int, check: CommandCheck) -> AbstractContextManager[Container]:
    agents, scenario = watch.container, watch.scenario
    image = agents.image
    if check.image:
        image = agents.engine.image(check.image)
        scenario = scenario.model_copy(update={"agent": scenario.agent.model_copy(update={"user": None})})
    return agents.beside(replace(image, working_folder=WORKSPACE), scenario, f"check-{index}")


def _lay_out(watch: Watch, fresh: Container, check: CommandCheck) -> None:
    source, files = (watch.workspace, watch.scenario.workspace.files) if check.restore else (None, {})
    planting.plant_workspace(fresh.root, source, files, fresh.owner)
    hand_over(watch.container, fresh, check.restore)


def _execute(
    watch: Watch, fresh: Container, check: CommandCheck, output: BlobWriter, interrupted: Callable[[], bool]
) -> int | None:
    """The exit code, or None if its time ran out."""
    gate = fresh.gate
    reports: dict[Report, int] = {}
    disk = usage.DiskWatch([path for path in fresh.stores if os.path.isdir(path)], watch.scenario.limits.disk)
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        printed = unwatched.start(fresh, check.run, {} if check.image else watch.scenario.env)
        stack.callback(os.close, printed)
        selector.register(gate, selectors.EVENT_READ)
        selector.register(printed, selectors.EVENT_READ)

        def wait(seconds: float, done: Callable[[], bool]) -> bool:
            end = time.monotonic() + seconds
            while not done() and time.monotonic() < end:
                for key, _ in selector.select(min(_TICK, end - time.monotonic())):
                    if key.fileobj is gate:
                        reports.update([gate.report()])
                    elif data := os.read(printed, 2**20):
                        output.write(data)
                    else:
                        selector.unregister(printed)
                if interrupted():
                    raise _CannotRun(_INTERRUPTED)
                if disk.exceeded():
                    raise _CannotRun("it wrote more than limits.disk")
            return done()

        in_time = wait(check.timeout, lambda: Report.EXITED in reports or Report.EXEC_FAILED in reports)
        if number := reports.get(Report.EXEC_FAILED):
            raise _CannotRun(f"the image can't run '{check.run[0]}': {os.strerror(number)}")
        gate.kill_all()
        if not wait(_PATIENCE, lambda: Report.ALL_DEAD in reports and printed not in selector.get_map()):
            raise GateLost
    return reports[Report.EXITED] if in_time else None
