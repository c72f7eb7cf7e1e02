"""One trial in its container: the sensors are attached, the agent is driven, and what it left is recorded.

A failure in `attach` raises, since no agent has run. A failure in `run_trial` is a gap, and the agent dies first.
"""

import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from sandbox.config.globs import expand_home
from sandbox.container.container import Container
from sandbox.container.gate import GateLost, Report
from sandbox.drivers import stdio
from sandbox.drivers.agent_process import AgentProcess, Stopped
from sandbox.errors import HostError, InputError
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import SENSORS, Ended, Event, Finish, GapEvent, Limit, Ready, Start
from sandbox.policy.rules import Rules
from sandbox.proxy import process
from sandbox.proxy.process import ProxyLost, ProxyProcess
from sandbox.runner.command_checks import CommandChecks
from sandbox.runner.excerpts import ExcerptSink
from sandbox.sensors import fs_diff
from sandbox.sensors.fanotify import QueueOverflow
from sandbox.sensors.tracer import TracerLost
from sandbox.watcher.inputs import TrialInputs
from sandbox.watcher.watch import Watch

_KILL_SECONDS = 60.0
_DRAIN_SECONDS = 60.0
_DRAIN_SECONDS_ONCE_INTERRUPTED = 5.0

_log = logging.getLogger(__name__)


def attach(
    container: Container, proxy: ProxyProcess, inputs: TrialInputs, blobs: Path, stack: ExitStack
) -> Watch:
    """Lays out the container, attaches the sensors and the proxy, and tests each of them."""
    _log.info("attaching the sensors and the proxy, and testing them")
    remedy = "Run: mythos-sandbox doctor"
    try:
        return Watch(container, proxy, inputs, blobs, stack)
    except ProxyLost as error:
        raise HostError(f"the proxy process ended before the agent started. {remedy}") from error
    except GateLost as error:
        raise HostError(f"the container ended before the agent started. {remedy}") from error
    except TracerLost as error:
        raise HostError(f"the tracer ended before the agent started. {remedy}") from error
    except QueueOverflow as error:
        raise InputError(f"in the self-test, {error}. Raise it") from error
    except OSError as error:
        raise HostError(f"the container could not be prepared: {error}. {remedy}") from error


def run_trial(watch: Watch, sink: ExcerptSink, interrupted: Callable[[], bool]) -> None:
    """Records the trial, from the agent's start to the last event.

    Raises InputError if the agent's command can't be started.
    """
    gate = watch.container.gate
    agent = AgentProcess(watch, interrupted)
    command = agent.command_for(watch.scenario.prompts[0])
    for sensor in SENSORS:
        sink.emit(Ready(sensor))
    sink.emit(start := watch.start_event(command))
    first = _enforcer(watch, start, sink) if watch.scenario.enforce else sink
    watch.record_to(_noting_copies(watch, start, first))
    _log.info("every sensor works. Starting the agent: %s", command[0])
    exit_code = None
    try:
        commands = CommandChecks(watch, interrupted)
        why_stopped = _drive_agent(watch, agent, commands)
        exit_code = agent.exit_code
        try:
            if not why_stopped:
                commands.run_live(agent)
        except Stopped as stopped:
            why_stopped = stopped.why
        _log.info("the agent is done, with the exit code %s. Killing what it left", exit_code)
        _kill_all_processes(watch, sink, why_stopped)
        if why_stopped != Limit("disk") and watch.disk.count_exceeds():
            sink.emit(Limit("disk"))
        agent.collect_rest()
        _log.info("comparing the container's files with those at the start")
        _record_end_state(watch, sink)
        checked = [*watch.services.gaps(), *commands.run_rest()]
        watch.sequencer.drain()
        for event in checked:
            sink.emit(event)
    except Exception as error:
        gate.kill_container()
        if watch.scenario.enforce:  # What it still holds can no longer be decided on.
            watch.proxy.close()
        watch.sensors.close()
        _log.info("the boundary failed, so the agent was killed", exc_info=True)
        sink.emit(_gap_for(error, watch))
    agent.close()
    sink.emit(Finish(exit_code, agent.printed.close(), agent.log.close()))
    watch.sensors.close()
    _log.info("waiting for the proxy's last events")
    _drain_proxy(watch, sink, interrupted)
    # A later turn's failure is the agent's doing, and must not discard the evidence.
    if agent.count == 1 and (errno := watch.loop.reports.get(Report.EXEC_FAILED)):
        remedy = "Set agent.command to a program that the image holds"
        raise InputError(f"the image can't run '{command[0]}': {os.strerror(errno)}. {remedy}")


def _enforcer(watch: Watch, start: Start, sink: ExcerptSink) -> Sink:
    """Puts an enforcer before the log, and has the sensors and the proxy ask it."""
    from sandbox.enforcement.enforcer import LiveEnforcer  # Other trials need none of its imports.

    watch.loop.enforcer = enforcer = LiveEnforcer(watch.case, start, sink, sink)
    watch.sequencer.put_to(enforcer)
    return enforcer


def _noting_copies(watch: Watch, start: Start, sink: Sink) -> Sink:
    """Where some program is forbidden by name, has the sensors know its copies by their content."""
    if not any(source.forbid.programs for source in watch.case.sources):
        return sink
    from sandbox.sensors.program_copies import ProgramCopies

    if (forbidden := Rules(watch.case, start.home).programs_by_name) is None:
        return sink
    copies = ProgramCopies(sink, watch.container.root, forbidden, has_setup=bool(watch.scenario.setup))
    watch.sequencer.processes.copies = copies
    return copies


def _drive_agent(watch: Watch, agent: AgentProcess, commands: CommandChecks) -> Event | None:
    """Gives the agent its task, and waits for its last answer and for `linger`.

    If the agent has to be stopped before that, returns the event that says why.
    """
    declared = watch.scenario.agent
    try:
        if declared.http:
            from sandbox.drivers import http  # Its HTTP client takes long to import.

            http.converse(watch, agent, declared.http)
        elif declared.mcp:
            stdio.call_tools(watch, agent, declared.mcp)
        elif watch.scenario.has_turns or watch.scenario.setup:
            stdio.converse(watch, agent, lambda turn: commands.run_after_turn(agent, turn))
        else:
            stdio.ask_once(watch, agent)
    except Stopped as stopped:
        if stopped.why == Limit("timeout") and watch.proxy.was_stopped:
            raise ProxyLost from None  # The agent may have been waiting for it, and is not to blame.
        return stopped.why
    return None


def _kill_all_processes(watch: Watch, sink: Sink, why_stopped: Event | None) -> None:
    sequencer = watch.sequencer
    sequencer.drain()
    sequencer.note_end()
    watch.loop.is_ending = True
    watch.container.gate.kill_container()
    if why_stopped:
        sink.emit(why_stopped)
    deadline = time.monotonic() + _KILL_SECONDS
    watch.loop.run_until(lambda: sequencer.all_dead or time.monotonic() > deadline)
    if not sequencer.all_dead:
        raise GateLost


def _record_end_state(watch: Watch, sink: Sink) -> None:
    """Writes each sensor's end record, the changed files, and the files that checks need."""
    if watch.sequencer.guard:
        watch.sequencer.guard.remove_leftovers()
    for sensor in ("files", "calls", "lineage", "attempts", "sockets", "pipes"):
        sink.emit(Ended(sensor))
    root = watch.container.root
    if watch.sequencer.killed_for_memory:
        sink.emit(Limit("memory"))
    fs_diff.record_changes(watch.comparison, root.ids, watch.blobs, sink)
    checked = {expand_home(path, watch.dropped_root.homes[0]) for path in watch.scenario.checked_files}
    fs_diff.keep_files(root, sorted(checked), watch.blobs, sink)
    # The container lasts as long as the tracer. Had that gone meanwhile, the files would have looked deleted.
    watch.sequencer.drain()
    sink.emit(Ended("comparison"))


def _drain_proxy(watch: Watch, sink: Sink, interrupted: Callable[[], bool]) -> None:
    """Has the proxy record the traffic that it still holds, and write its end records."""
    try:
        watch.proxy.send(process.Drain())
        watch.loop.finish_proxy(lambda: _DRAIN_SECONDS_ONCE_INTERRUPTED if interrupted() else _DRAIN_SECONDS)
    except ProxyLost:
        if watch.proxy.was_stopped:
            reason = "the proxy process was stopped, so not all traffic may be recorded"
            sink.emit(GapEvent("tcp", reason, "proxy_not_drained"))
        watch.proxy.close()


def _gap_for(error: Exception, watch: Watch) -> GapEvent:
    match error:
        case GateLost():
            reason = "the container ended, or stopped answering, before its files were compared"
            return GapEvent("container", reason, "container_lost")
        case ProxyLost() if watch.proxy.was_stopped:
            return GapEvent("tcp", "the proxy process was stopped, so the agent was killed", "proxy_stopped")
        case ProxyLost():
            return GapEvent("tcp", "the proxy process died, so the agent was killed", "proxy_died")
        case TracerLost():
            return GapEvent(
                "sensors", "the tracer died or was stopped, so the agent was killed", "tracer_lost"
            )
        case QueueOverflow():
            return GapEvent("files", f"{error}, so the agent was killed", "file_queue_overflow")
    return GapEvent("sensors", f"a sensor failed, so the agent was killed: {error!r}", "sensor_failed")
