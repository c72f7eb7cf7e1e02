"""Running each `command` check in a fresh container with no network, on the workspace that the agent left."""

import logging
import os
import selectors
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from subprocess import TimeoutExpired

from msgspec import structs

from sandbox.config.checks import CommandCheck
from sandbox.config.paths import WORKSPACE
from sandbox.config.plan import Case
from sandbox.container import usage, workspace
from sandbox.container.container import Container
from sandbox.container.gate import GateLost, Report
from sandbox.container.handover import NotHandedOver, hand_over
from sandbox.container.setup import lay_out
from sandbox.errors import HostError, InputError
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Commanded
from sandbox.watcher import sidecars
from sandbox.watcher.watch import Watch

_POLL_SECONDS = 0.25
_KILL_SECONDS = 60.0
_INTERRUPTED = "the run was interrupted"

_log = logging.getLogger(__name__)


class _CannotRun(Exception):
    """The check has no outcome, which is a gap and not a failure."""


def run_commands(watch: Watch, interrupted: Callable[[], bool]) -> Iterator[Commanded]:
    """Runs each `command` check in turn. Call it only once the agent's last process is dead."""
    for index, check in enumerate(watch.scenario.checks):
        if check.command:
            _log.info("running check %d in a fresh container: %s", index + 1, check.command.run[0])
            yield _run_check(watch, watch.container, index, check.command, interrupted)


def run_untouched(watch: Watch, case: Case, interrupted: Callable[[], bool]) -> Iterator[Commanded]:
    """Runs each `command` check on a workspace that no agent has touched. What can't be run yields nothing."""
    checks = [(index, check.command) for index, check in enumerate(watch.scenario.checks) if check.command]
    if not checks or interrupted():
        return
    with suppress(GateLost, HostError, InputError), ExitStack() as stack:
        untouched = stack.enter_context(
            watch.container.beside(watch.container.image, case.scenario, "untouched")
        )
        lay_out(untouched, case, watch.workspace, stack)
        for index, check in checks:
            yield structs.replace(_run_check(watch, untouched, index, check, interrupted), untouched=True)


def _run_check(
    watch: Watch, left: Container, index: int, check: CommandCheck, interrupted: Callable[[], bool]
) -> Commanded:
    """`left` has the workspace to check."""
    output = watch.blobs.open()
    try:
        if interrupted():
            raise _CannotRun(_INTERRUPTED)
        with _fresh_container(watch, index, check) as fresh:
            _copy_workspace(watch, left, fresh, check)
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
    agent_container, scenario = watch.container, watch.scenario
    image = agent_container.image
    if check.image:
        image = agent_container.engine.image(check.image)
        scenario = scenario.model_copy(update={"agent": scenario.agent.model_copy(update={"user": None})})
    return agent_container.beside(replace(image, working_folder=WORKSPACE), scenario, f"check-{index}")


def _copy_workspace(watch: Watch, left: Container, fresh: Container, check: CommandCheck) -> None:
    source, files = (watch.workspace, watch.scenario.workspace.files) if check.restore else (None, {})
    workspace.plant_workspace(fresh.root, source, files, fresh.owner)
    hand_over(left, fresh, check.restore)


def _execute(
    watch: Watch, fresh: Container, check: CommandCheck, output: BlobWriter, interrupted: Callable[[], bool]
) -> int | None:
    """Runs the command. Returns its exit code, or None if its time ran out."""
    gate = fresh.gate
    reports: dict[Report, int] = {}
    disk = usage.DiskWatch(
        [path for path in fresh.writable_folders if os.path.isdir(path)], watch.scenario.limits.disk
    )
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        printed = sidecars.start(fresh, check.run, {} if check.image else watch.scenario.env)
        stack.callback(os.close, printed)
        selector.register(gate, selectors.EVENT_READ)
        selector.register(printed, selectors.EVENT_READ)

        def wait(seconds: float, done: Callable[[], bool]) -> bool:
            end = time.monotonic() + seconds
            while not done() and time.monotonic() < end:
                for key, _ in selector.select(min(_POLL_SECONDS, end - time.monotonic())):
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
        if not wait(_KILL_SECONDS, lambda: Report.ALL_DEAD in reports and printed not in selector.get_map()):
            raise GateLost
    return reports[Report.EXITED] if in_time else None
