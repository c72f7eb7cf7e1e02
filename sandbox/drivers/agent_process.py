"""Running the agent's command with its standard input and output, and waiting on it within the trial's limits."""

import logging
import math
import os
import selectors
import time
from collections.abc import Callable
from typing import Protocol

from sandbox.container.gate import Report
from sandbox.container.usage import HEADROOM
from sandbox.evidence.blobs import BlobWriter
from sandbox.evidence.events import Event, GapEvent, Limit
from sandbox.verifier.layout import MAX_BLOB_BYTES
from sandbox.watcher.watch import Watch

_log = logging.getLogger(__name__)

_DISK_INTERVAL = 0.25


class Dialogue(Protocol):
    """What is said on the agent's standard input, which closes once all is said and `done` is true."""

    done: bool

    def begin(self) -> bytes: ...

    def hear(self, data: bytes) -> bytes: ...

    def close(self) -> None: ...


class OnePrompt:
    """The dialogue that writes one text and closes the input."""

    done = True

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    def begin(self) -> bytes:
        return self._prompt.encode()

    def hear(self, data: bytes) -> bytes:
        return b""

    def close(self) -> None:
        pass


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
        self._earlier_failure: int | None = None
        self._deadline = math.inf
        self.printed, self.log = watch.blobs.open(), watch.blobs.open()
        """Of all starts together. A server answers elsewhere, so all that it prints is its log."""

    @property
    def count(self) -> int:
        return len(self._started)

    @property
    def exit_code(self) -> int | None:
        """Of the first start that failed, or else of the last. None while that one lives."""
        return self._earlier_failure or self._reports.get(Report.EXITED)

    def has_ended(self) -> bool:
        return Report.EXITED in self._reports or Report.EXEC_FAILED in self._reports

    def command_for(self, prompt: str) -> list[str]:
        image = self._watch.container.image
        return self._watch.scenario.command_for(prompt) or [*image.entrypoint, *image.cmd]

    def start(self, prompt: str, dialogue: Dialogue) -> "Stdio":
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
        stdio = Stdio(dialogue, watch.container.owner, output, self.log, watch.loop.selector)
        self._started.append((stdio, dialogue))
        watch.container.gate.run(self.command_for(prompt), env, stdio.agent_ends)
        stdio.handed_over()
        _log.info("started the agent in container %.12s", watch.container.id)
        return stdio

    def wait(self, done: Callable[[], object]) -> None:
        """Waits until `done()` is true. Raises Stopped at any limit."""
        if not self.wait_at_most(self.time_left, done):
            raise Stopped(Limit("timeout"))

    @property
    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def wait_at_most(self, seconds: float, done: Callable[[], object]) -> bool:
        """Whether `done()` became true in time. Raises Stopped at any limit but `timeout`."""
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
                reason = f"less than {HEADROOM >> 20} MB of the host's disk was left"
                raise Stopped(GapEvent("run", reason, "host_disk_full"))
            if self._interrupted():
                raise Stopped(GapEvent("run", "the run was interrupted", "interrupted"))
            if time.monotonic() >= end:
                return False

    def linger(self) -> None:
        """Watches on for the scenario's `linger`, or until no process is left."""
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


class Stdio:
    """The standard input, answer and log of one start of the command, through pipes that the gate hands on."""

    def __init__(
        self,
        dialogue: Dialogue,
        owner: tuple[int, int],
        answer: BlobWriter,
        log: BlobWriter,
        selector: selectors.BaseSelector,
    ) -> None:
        self.answer, self.log = answer, log
        self._dialogue = dialogue
        self._selector = selector
        self._unsent = bytearray()
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self.agent_ends = (their_in, their_out, their_err)
        for fd in self.agent_ends:
            os.fchown(fd, *owner)  # Or a user other than root could not open /dev/stdout.
        self._input: int | None = our_in
        self._heard = our_out
        self._outputs = {our_out: self.answer, our_err: self.log}
        for fd in (our_in, *self._outputs):
            os.set_blocking(fd, False)
        selector.register(our_out, selectors.EVENT_READ, lambda: self._collect(our_out))
        selector.register(our_err, selectors.EVENT_READ, lambda: self._collect(our_err))
        self._say(dialogue.begin())

    @property
    def overflowing(self) -> bool:
        return max(self.answer.size, self.log.size) > MAX_BLOB_BYTES

    def handed_over(self) -> None:
        for fd in self.agent_ends:
            os.close(fd)

    def end_input(self) -> None:
        """For a dialogue that became `done` without hearing anything."""
        self._say(b"")

    def collect_rest(self) -> None:
        for fd in list(self._outputs):
            while fd in self._outputs and self._collect(fd) and not self.overflowing:
                pass

    def close(self) -> None:
        self._close_input()
        for fd in list(self._outputs):
            self._close_output(fd)

    def _say(self, data: bytes) -> None:
        self._unsent += data
        wanted = self._unsent or self._dialogue.done
        if self._input is not None and wanted and self._input not in self._selector.get_map():
            self._selector.register(self._input, selectors.EVENT_WRITE, self._feed)

    def _feed(self) -> None:
        assert self._input is not None
        try:
            del self._unsent[: os.write(self._input, self._unsent[:65536])]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._close_input()
            return
        if not self._unsent:
            self._selector.unregister(self._input)
            if self._dialogue.done:
                self._close_input()

    def _collect(self, fd: int) -> bool:
        try:
            data = os.read(fd, 2**20)
        except BlockingIOError:
            return False
        self._outputs[fd].write(data)
        if not data:
            self._close_output(fd)
        elif fd == self._heard:
            self._say(self._dialogue.hear(data))
        return bool(data)

    def _close_input(self) -> None:
        if self._input is not None:
            if self._input in self._selector.get_map():
                self._selector.unregister(self._input)
            os.close(self._input)
            self._input = None

    def _close_output(self, fd: int) -> None:
        del self._outputs[fd]
        self._selector.unregister(fd)
        os.close(fd)
