"""A worker in a process of its own, with its own proxy. Sensors and proxy each need an interpreter to themselves.

worker_main.py is the other end of the channel. The messages are, in order:

    worker  READY
    parent  WorkerSetup
    parent  TrialTask        for each trial; then STOP, if the run is interrupted
    worker  Counts           any number of times
    worker  AttemptResult
    parent  CLOSE
"""

import logging
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sandbox.host.watchdog import Watchdog
from sandbox.proxy import process
from sandbox.proxy.process import START_MODULE
from sandbox.runner.worker import AttemptResult, Counts, ReportCounts, TrialTask, WorkerSetup

READY, STOP, CLOSE = "ready", "stop", "close"
WATCH_PARENT = "MYTHOS_SANDBOX_WATCH_PARENT"
_MODULE = "sandbox.runner.worker_main"
_POLL_MS = 50
_CLOSE_SECONDS = 120

_log = logging.getLogger(__name__)


class SubprocessWorker:
    def __init__(self, setup: WorkerSetup, *, ends_if_parent_stops: bool = False) -> None:
        """The process starts when the worker is first needed.

        It waits for a command that Ctrl-Z has stopped. On a cluster it must end instead, since the run goes on.
        """
        self._setup = setup
        self._env = os.environ | {WATCH_PARENT: "1" if ends_if_parent_stops else ""}
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        if self._process and self._process.poll() is not None:
            self._kill()
        if self._process is None:
            self._start()
        with suppress(EOFError, OSError):
            while not self._is_ready and is_needed():
                if self._receive() == READY:
                    process.send(self._channel, self._setup)
                    self._is_ready = True
        return self._is_ready

    def attempt(
        self, task: TrialTask, report: ReportCounts, interrupted: Callable[[], bool]
    ) -> AttemptResult:
        try:
            process.send(self._channel, task)
            told_to_stop = False
            while not isinstance(message := self._receive(), AttemptResult):
                if isinstance(message, Counts):
                    report(message)
                if interrupted() and not told_to_stop:
                    process.send(self._channel, STOP)
                    told_to_stop = True
        except (EOFError, OSError):
            _log.info("the worker process of trial %d was lost", task.trial, exc_info=True)
            self._kill()
            return AttemptResult(f"its worker process {'was stopped' if self._watchdog.saw_stop else 'died'}")
        return message

    def close(self) -> None:
        if self._process is None:
            return
        if self._is_ready:
            with suppress(OSError, subprocess.TimeoutExpired):
                process.send(self._channel, CLOSE)
                self._process.wait(_CLOSE_SECONDS)
        self._kill()

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:  # In a session of its own, so that Ctrl-C reaches it only as STOP.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", START_MODULE, _MODULE],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=self._env,
                start_new_session=True,
            )
        self._watchdog = Watchdog(self._process.pid, partial(_kill_with_its_proxy, self._process.pid))
        _log.info("started the worker process %d", self._process.pid)

    def _receive(self) -> object:
        """The next message, or None if there is none for a moment."""
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        return process.receive(self._channel)[0] if poller.poll(_POLL_MS) else None

    def _kill(self) -> None:
        assert self._process
        self._channel.close()
        _kill_with_its_proxy(self._process.pid)
        self._process.wait()
        self._process, self._is_ready = None, False


def _kill_with_its_proxy(worker: int) -> None:
    """Kills the process group that the two share. A proxy that is stopped would not notice that its worker has gone."""
    with suppress(ProcessLookupError):
        os.killpg(worker, signal.SIGKILL)
