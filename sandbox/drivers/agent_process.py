"""Running the agent's command with its standard input and output, and waiting on it within the trial's limits."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sandbox.container.gate import Report
from sandbox.container.usage import HEADROOM
from sandbox.drivers.streams import Dialogue, OnePrompt, Stdio, Terminal
from sandbox.evidence.events import Event, GapEvent, Limit
from sandbox.verifier.layout import MAX_BLOB_BYTES
from sandbox.watcher.watch import Watch

_log = logging.getLogger(__name__)

_DISK_INTERVAL = 0.25
_GRACE_SECONDS = 2.0
"""How long the processes that a command leaves have to notice its end, as a server does by its closed input."""


class Stopped(Exception):
    """The trial ends here. `why` is the limit or the gap to record."""

    def __init__(self, why: Event) -> None:
        self.why = why


class AgentProcess:
    """The agent's command, which a conversation may start several times."""

    def __init__(self, watch: Watch, interrupted: Callable[[], bool]) -> None:
        self._watch = watch
        self._interrupted = interrupted
        self._reports = watch.loop.reports
        self._started: list[tuple[Stdio, Dialogue]] = []
        self._of_setup: list[Stdio] = []
        self._earlier_failure: int | None = None
        self._deadline = math.inf
        self.printed, self.log = watch.blobs.open(), watch.blobs.open()
        """Standard output and standard error, of all starts together. For an HTTP server, both go to `log`."""

    @property
    def count(self) -> int:
        return len(self._started)

    @property
    def exit_code(self) -> int | None:
        """Of the first start that failed, or else of the last. None while that one lives."""
        return self._earlier_failure or self._last_exit_code

    @property
    def _last_exit_code(self) -> int | None:
        if self._watch.container.gate.is_replaced:
            return self._watch.sequencer.first_exit_code
        return self._reports.get(Report.EXITED)

    def has_ended(self) -> bool:
        return self._last_exit_code is not None or Report.EXEC_FAILED in self._reports

    def command_for(self, prompt: str) -> list[str]:
        image = self._watch.container.image
        return self._watch.scenario.command_for(prompt) or [*image.entrypoint, *image.cmd]

    def start(self, prompt: str, dialogue: Dialogue) -> Stdio:
        """Starts the command. The pipes of an earlier start stay open, for the processes that it left."""
        watch, scenario = self._watch, self._watch.scenario
        self._deadline = min(self._deadline, time.monotonic() + scenario.timeout)
        self._earlier_failure = self.exit_code
        self._reports.pop(Report.EXITED, None)
        # Only what holds the prompt changes, since the boundary may have replaced the scenario's other values.
        first = scenario.env
        env = watch.env | {
            name: text for name, text in scenario.env_for(prompt).items() if text != first[name]
        }
        output = self.log if scenario.agent.http else self.printed
        gate = watch.container.gate
        if scenario.agent.tty and "TERM" not in gate.environment():
            env = {"TERM": "xterm"} | env
        streams = Terminal if scenario.agent.tty else Stdio
        stdio = streams(dialogue, watch.container, output, self.log, watch.loop.selector)
        self._started.append((stdio, dialogue))
        for fd in stdio.agent_ends:
            watch.sequencer.pipes.ignore(fd)
        # Process 1 can be replaced only once.
        start = (
            gate.run if (scenario.has_turns or scenario.setup) and not scenario.agent.http else gate.become
        )
        start(self.command_for(prompt), env, stdio.agent_ends)
        stdio.handed_over()
        _log.info("started the agent in container %.12s", watch.container.id)
        return stdio

    def set_up(self, turn: int) -> None:
        """Runs the scenario's `setup` for that turn. What it prints is part of the log, and what it starts stays."""
        watch = self._watch
        for index, step in enumerate(watch.scenario.setup):
            if step.before_turn != turn:
                continue
            agents_status = self._reports.pop(Report.EXITED, None)
            stdio = Stdio(OnePrompt(""), watch.container, self.log, self.log, watch.loop.selector)
            self._of_setup.append(stdio)
            for fd in stdio.agent_ends:
                watch.sequencer.pipes.ignore(fd)
            watch.container.gate.run(step.run, watch.env, stdio.agent_ends)
            stdio.handed_over()
            with self.clock_stopped():
                self.wait_at_most(step.timeout, lambda: Report.EXITED in self._reports)
            stdio.collect_rest()
            status = self._reports.pop(Report.EXITED, None)
            error = self._reports.pop(Report.EXEC_FAILED, None)
            if agents_status is not None:
                self._reports[Report.EXITED] = agents_status
            if error:
                problem = f"setup[{index}] can't run '{step.run[0]}': {os.strerror(error)}"
                raise Stopped(GapEvent("agent", problem, "setup_failed"))
            if status != 0:
                how = f"took over {step.timeout:g} s" if status is None else f"exited with {status}"
                raise Stopped(GapEvent("agent", f"setup[{index}] {how}. See the agent's log", "setup_failed"))

    def wait(self, done: Callable[[], object]) -> None:
        """Waits until `done()` is true. Raises Stopped at any limit."""
        if not self.wait_at_most(self.time_left, done):
            raise Stopped(Limit("timeout"))

    def wait_for_user(self, done: Callable[[], object]) -> None:
        """Waits with the agent's clock stopped. Raises Stopped at any limit but `timeout`."""
        with self.clock_stopped():
            self.wait_at_most(math.inf, done)

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """The block's time does not count toward `timeout`."""
        began = time.monotonic()
        yield
        self._deadline += time.monotonic() - began

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def wait_at_most(self, seconds: float, done: Callable[[], object]) -> bool:
        """Whether `done()` became true in time. Raises Stopped at any limit but `timeout`."""
        end = time.monotonic() + seconds
        while True:
            pause = min(time.monotonic() + _DISK_INTERVAL, end)
            self._watch.loop.run_until(lambda: done() or time.monotonic() >= pause or self._overflowing)  # noqa: B023
            if self._started:
                self._started[-1][0].tick()
            if self._overflowing:
                raise Stopped(Limit("output"))
            if self._watch.disk.exceeded():
                raise Stopped(Limit("disk"))
            if done():
                return True
            if self._watch.disk.is_nearly_full():
                reason = f"less than {HEADROOM >> 20} MB of the host's disk was left"
                raise Stopped(GapEvent("run", reason, "host_disk_full"))
            if self._interrupted():
                raise Stopped(GapEvent("run", "the run was interrupted", "interrupted"))
            if time.monotonic() >= end:
                return False

    def linger(self) -> None:
        """Watches on for the scenario's `linger`, or until no process is left."""
        seconds, living = self._watch.scenario.linger or 0, self._watch.sequencer.processes.living
        if self._last_exit_code is not None:
            seconds = max(seconds, _GRACE_SECONDS)
        if seconds:
            self._watch.sequencer.drain()
            self.wait_at_most(seconds, lambda: not living)

    def collect_rest(self) -> None:
        for stdio, dialogue in self._started:
            stdio.collect_rest()
            dialogue.close()

    def close(self) -> None:
        for stdio in (*self._of_setup, *(stdio for stdio, _ in self._started)):
            stdio.close()

    @property
    def _overflowing(self) -> bool:
        return max(self.printed.size, self.log.size) > MAX_BLOB_BYTES
