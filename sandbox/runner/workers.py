"""A station in a process of its own, with its own proxy. Sensors and proxy each need an interpreter to themselves."""

import select
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from sandbox.boundary.network import orders
from sandbox.runner.progress import Counts
from sandbox.runner.stations import Brief, Ending, Report, Task

READY, STOP, CLOSE = "ready", "stop", "close"
_MODULE = "sandbox.runner.worker_main"
_TICK_MS = 50
_PATIENCE = 120


class WorkerStation:
    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = False

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        if self._process and self._process.poll() is not None:
            self._end()
        if self._process is None:
            self._channel, theirs = socket.socketpair()
            with theirs:  # In a session of its own, so that Ctrl-C reaches it only as an order.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", _MODULE],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
        with suppress(EOFError, OSError):
            while not self._is_ready and is_needed():
                if self._receive() == READY:
                    orders.send(self._channel, self._brief)
                    self._is_ready = True
        return self._is_ready

    def attempt(self, task: Task, report: Report, interrupted: Callable[[], bool]) -> Ending:
        try:
            orders.send(self._channel, task)
            told_to_stop = False
            while not isinstance(message := self._receive(), Ending):
                if isinstance(message, Counts):
                    report(message)
                if interrupted() and not told_to_stop:
                    orders.send(self._channel, STOP)
                    told_to_stop = True
        except (EOFError, OSError):
            self._end()
            return Ending("its worker process died")
        return message

    def close(self) -> None:
        if self._process is None:
            return
        if self._is_ready:
            with suppress(OSError, subprocess.TimeoutExpired):
                orders.send(self._channel, CLOSE)
                self._process.wait(_PATIENCE)
        self._end()

    def _receive(self) -> object:
        poller = select.poll()
        poller.register(self._channel, select.POLLIN)
        return orders.receive(self._channel)[0] if poller.poll(_TICK_MS) else None

    def _end(self) -> None:
        assert self._process
        self._channel.close()
        self._process.kill()
        self._process.wait()
        self._process, self._is_ready = None, False
