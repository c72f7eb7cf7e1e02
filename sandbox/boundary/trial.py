"""One trial, from the agent's start to the last event. Every failure here is a gap, and the agent dies first."""

import os
import time
from collections.abc import Callable

from sandbox.boundary.command_checks import run_commands
from sandbox.boundary.container import usage
from sandbox.boundary.container.gate import GateLost, Report
from sandbox.boundary.driving import piping, serving
from sandbox.boundary.driving.runs import Runs, Stopped
from sandbox.boundary.network import orders
from sandbox.boundary.network.process import ProxyLost
from sandbox.boundary.sensors import aftermath
from sandbox.boundary.sensors.files import Backlog
from sandbox.boundary.watch import Watch
from sandbox.errors import InputError
from sandbox.evidence.events import SENSORS, Ended, Event, Finish, Gap, Limit, Ready
from sandbox.evidence.log import Sink
from sandbox.spec.globs import expand_home

_PATIENCE = 60.0


def run_trial(watch: Watch, sink: Sink, interrupted: Callable[[], bool]) -> None:
    """Raises InputError if the agent's command can't be started."""
    gate, loop = watch.container.gate, watch.loop
    runs = Runs(watch, interrupted)
    command = runs.command_for(watch.scenario.prompts[0])
    watch.record_to(sink)
    for sensor in SENSORS:
        sink.emit(Ready(sensor))
    sink.emit(watch.start_event(command))
    exit_code = None
    try:
        ending = _drive(watch, runs)
        exit_code = runs.exit_code
        _end_all_processes(watch, sink, ending)
        runs.collect_rest()
        _take_stock(watch, sink)
        for event in (*watch.services.gaps(), *run_commands(watch, interrupted)):
            sink.emit(event)
    except Exception as error:
        gate.kill_container()
        sink.emit(_gap_for(error))
    runs.close()
    sink.emit(Finish(exit_code, runs.printed.close(), runs.log.close()))
    gate.kill_container()
    try:
        watch.proxy.order(orders.Drain())
        loop.finish_proxy(_PATIENCE)
    except ProxyLost:
        watch.proxy.close()
    # A later turn's failure is the agent's doing, and must not discard the evidence.
    if runs.count == 1 and (number := loop.reports.get(Report.EXEC_FAILED)):
        remedy = "Set agent.command to a program that the image holds"
        raise InputError(f"the image can't run '{command[0]}': {os.strerror(number)}. {remedy}")


def _drive(watch: Watch, runs: Runs) -> Event | None:
    """Until the last answer, and `linger`. If the agent has to be stopped before, returns why."""
    agent = watch.scenario.agent
    try:
        if agent.http:
            serving.converse(watch, runs, agent.http)
        elif agent.mcp:
            piping.call_tools(watch, runs, agent.mcp)
        elif watch.scenario.turns:
            piping.converse(watch, runs)
        else:
            piping.ask_once(watch, runs)
    except Stopped as stopped:
        return stopped.why
    return None


def _end_all_processes(watch: Watch, sink: Sink, ending: Event | None) -> None:
    watch.container.gate.kill_all()
    if ending:
        sink.emit(ending)
    reports, deadline = watch.loop.reports, time.monotonic() + _PATIENCE
    watch.loop.run_until(lambda: Report.ALL_DEAD in reports or time.monotonic() > deadline)
    if Report.ALL_DEAD not in reports:
        raise GateLost


def _take_stock(watch: Watch, sink: Sink) -> None:
    watch.activity.drain()
    watch.sensors.close()
    for sensor in ("files", "calls", "lineage"):
        sink.emit(Ended(sensor))
    root = watch.container.root
    if usage.killed_for_memory(root):
        sink.emit(Limit("memory"))
    aftermath.record_changes(watch.comparison, watch.blobs, sink)
    checked = {expand_home(path, watch.setting.home) for path in watch.scenario.checked_files}
    aftermath.keep_files(root, sorted(checked), watch.blobs, sink)
    os.stat(root.path)  # Had the container gone meanwhile, its files would have looked deleted.
    sink.emit(Ended("comparison"))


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
