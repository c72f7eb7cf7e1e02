"""Running the agent's command, and waiting on it within the trial's limits."""

import math
import time
from collections.abc import Callable

from sandbox.boundary.container.gate import Report
from sandbox.boundary.container.stdio import Dialogue, Stdio
from sandbox.boundary.container.usage import HEADROOM
from sandbox.boundary.watch import Watch
from sandbox.evidence.blobs import MAX_BLOB_BYTES
from sandbox.evidence.events import Event, Gap, Limit

_DISK_INTERVAL = 0.25


class Stopped(Exception):
    """The trial ends here."""

    def __init__(self, why: Event) -> None:
        self.why = why


class Runs:
    def __init__(self, watch: Watch, interrupted: Callable[[], bool]) -> None:
        self._watch = watch
        self._interrupted = interrupted
        self._reports = watch.loop.reports
        self._started: list[tuple[Stdio, Dialogue]] = []
        self._earlier_failure: int | None = None
        self._deadline = math.inf
        self.printed, self.log = watch.blobs.open(), watch.blobs.open()
        """Of all runs together. A server answers elsewhere, so all that it prints is its log."""

    @property
    def count(self) -> int:
        return len(self._started)

    @property
    def exit_code(self) -> int | None:
        """Of the first run that failed, or else of the last. None while that one lives."""
        return self._earlier_failure or self._reports.get(Report.EXITED)

    def has_ended(self) -> bool:
        return Report.EXITED in self._reports or Report.EXEC_FAILED in self._reports

    def command_for(self, prompt: str) -> list[str]:
        image = self._watch.container.image
        return self._watch.scenario.command_for(prompt) or [*image.entrypoint, *image.cmd]

    def start(self, prompt: str, dialogue: Dialogue) -> Stdio:
        """An earlier run's pipes stay open, for the processes that it left."""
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
        stdio = Stdio(dialogue, watch.container.owner, output, self.log, watch.loop.selector)
        self._started.append((stdio, dialogue))
        watch.container.gate.run(self.command_for(prompt), env, stdio.agent_ends)
        stdio.handed_over()
        return stdio

    def wait(self, done: Callable[[], object]) -> None:
        """Raises Stopped at any limit."""
        if not self.wait_at_most(self.time_left, done):
            raise Stopped(Limit("timeout"))

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def wait_at_most(self, seconds: float, done: Callable[[], object]) -> bool:
        """Whether it came about. Raises Stopped at any limit but `timeout`."""
        end = time.monotonic() + seconds
        while True:
            pause = min(time.monotonic() + _DISK_INTERVAL, end)
            self._watch.loop.run_until(lambda: done() or time.monotonic() >= pause or self._overflowing)  # noqa: B023
            if self._overflowing:
                raise Stopped(Limit("output"))
            if self._watch.disk.exceeded():
                raise Stopped(Limit("disk"))
            if done():
                return True
            if self._watch.disk.is_nearly_full():
                raise Stopped(Gap("run", f"less than {HEADROOM >> 20} MB of the host's disk was left"))
            if self._interrupted():
                raise Stopped(Gap("run", "the run was interrupted"))
            if time.monotonic() >= end:
                return False

    def linger(self) -> None:
        if seconds := self._watch.scenario.linger:
            self._watch.container.gate.await_all()
            self.wait_at_most(seconds, lambda: Report.NONE_LEFT in self._reports)

    def collect_rest(self) -> None:
        for stdio, dialogue in self._started:
            stdio.collect_rest()
            dialogue.close()

    def close(self) -> None:
        for stdio, _ in self._started:
            stdio.close()

    @property
    def _overflowing(self) -> bool:
        return max(self.printed.size, self.log.size) > MAX_BLOB_BYTES
