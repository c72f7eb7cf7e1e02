"""One trial, from the agent's start to the last event. Every failure here is a gap, and the agent dies first."""

import os
import time
from collections.abc import Callable

from sandbox.boundary.container import usage
from sandbox.boundary.container.gate import GateLost, Report
from sandbox.boundary.container.mcp_client import McpClient
from sandbox.boundary.container.stdio import Dialogue, OnePrompt, Stdio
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
_DISK_INTERVAL = 0.25
_SERVER_GRACE = 2.0
"""How long an MCP server has to exit once its input has closed. Real clients then kill it too."""


def run_trial(watch: Watch, sink: Sink, interrupted: Callable[[], bool]) -> None:
    """Raises InputError if the agent's command can't be started."""
    container, scenario, loop = watch.container, watch.scenario, watch.loop
    command = scenario.command or [*container.image.entrypoint, *container.image.cmd]
    watch.record_to(sink)
    for sensor in SENSORS:
        sink.emit(Ready(sensor))
    sink.emit(watch.start_event(command))
    mcp = scenario.agent.mcp
    dialogue = (
        McpClient(mcp.calls, watch.blobs, loop.emit_in_order) if mcp else OnePrompt(scenario.standard_input)
    )
    stdio = Stdio(dialogue, container.owner, watch.blobs, loop.selector)
    exit_code = None
    try:
        container.gate.run(command, watch.env, stdio.agent_ends)
        stdio.handed_over()
        ending = _follow(watch, stdio, dialogue, interrupted)
        exit_code = loop.reports.get(Report.EXITED)
        _end_all_processes(watch, sink, ending)
        stdio.collect_rest()
        dialogue.close()
        _take_stock(watch, sink)
    except Exception as error:
        container.gate.kill_container()
        sink.emit(_gap_for(error))
    stdio.close()
    sink.emit(Finish(exit_code, stdio.answer.close(), stdio.log.close()))
    container.gate.kill_container()
    try:
        watch.proxy.order(orders.Drain())
        loop.finish_proxy(_PATIENCE)
    except ProxyLost:
        watch.proxy.close()
    if number := loop.reports.get(Report.EXEC_FAILED):
        remedy = "Set agent.command to a program that the image holds"
        raise InputError(f"the image can't run '{command[0]}': {os.strerror(number)}. {remedy}")


def _follow(watch: Watch, stdio: Stdio, dialogue: Dialogue, interrupted: Callable[[], bool]) -> Event | None:
    """Until the agent's first process ends. If it has to be stopped, returns why."""
    reports, deadline = watch.loop.reports, time.monotonic() + watch.scenario.timeout
    dismissed = False

    def has_ended() -> bool:
        return Report.EXITED in reports or Report.EXEC_FAILED in reports

    while True:
        pause = min(time.monotonic() + _DISK_INTERVAL, deadline)
        watch.loop.run_until(lambda: has_ended() or time.monotonic() >= pause or stdio.overflowing)  # noqa: B023
        if stdio.overflowing:
            return Limit("output")
        if watch.disk.exceeded():
            return Limit("disk")
        if has_ended():
            return None
        if interrupted():
            return Gap("run", "the run was interrupted")
        if watch.scenario.agent.mcp and dialogue.done and not dismissed:
            deadline, dismissed = time.monotonic() + _SERVER_GRACE, True
        if time.monotonic() >= deadline:
            return None if dismissed else Limit("timeout")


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
    checked = {
        expand_home(check.file.path, watch.setting.home) for check in watch.scenario.checks if check.file
    }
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
