"""The proxy's two channels to the watching process: one for events, and one for questions to the enforcer.

What traffic need not wait for goes into a *backlog*. That is worked off before any later event or question, so the
watcher gets everything in the order in which it happened.
"""

import asyncio
import os
import socket
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from sandbox.evidence import event_log
from sandbox.evidence.events import Event
from sandbox.proxy import process
from sandbox.proxy.questions import Question


class Backlog:
    def __init__(self) -> None:
        self._works: list[Callable[[], None]] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(self, work: Callable[[], None], within_seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._works.append(work)
        due = loop.time() + within_seconds
        if self._timer and due < self._timer.when():
            self._timer.cancel()
            self._timer = None
        self._timer = self._timer or loop.call_at(due, self.work_off)

    def work_off(self) -> None:
        if self._timer:
            self._timer.cancel()
            works, self._works, self._timer = self._works, [], None
            for work in works:
                work()


class EventChannel:
    """Sends events to the watching process, which numbers them and writes the log."""

    def __init__(self, sock: socket.socket, backlog: Backlog) -> None:
        self._socket, self._backlog = sock, backlog

    def emit(self, event: Event) -> None:
        self._send(event_log.encode(event) + b"\n")

    def emit_turn(self, event: Event) -> None:
        self._send(process.TURNS + event_log.encode(event) + b"\n")

    def emit_and_wait(self, event: Event) -> None:
        self._send(process.WAITS + event_log.encode(event) + b"\n")
        if not self._socket.recv(1):
            os._exit(1)

    def postpone(self, work: Callable[[], None], within_seconds: float) -> None:
        self._backlog.add(work, within_seconds)

    def _send(self, line: bytes) -> None:
        self._backlog.work_off()
        try:
            self._socket.sendall(line)
        except OSError:
            os._exit(1)  # Nothing may pass that can't be recorded.


class QuestionChannel:
    """Asks the enforcer, which is in the watching process. All traffic waits meanwhile."""

    def __init__(self, sock: socket.socket, backlog: Backlog) -> None:
        self._socket, self._backlog = sock, backlog
        self._answer_is_due = False
        self.awaits_turn = True

    def ask[Answer](self, question: Question[Answer]) -> Answer:
        self._backlog.work_off()
        self._send(question)
        return cast(Answer, self._receive())

    def tell(self, news: Question[None], within_seconds: float) -> None:
        if self._answer_is_due:  # An enforcer that has fallen behind holds up the next turn.
            self._receive()
        self._backlog.add(partial(self._send, news), within_seconds)

    def catch_up(self) -> None:
        self._backlog.work_off()
        if self._answer_is_due:
            self._receive()

    def _send(self, question: Question[Any]) -> None:
        if self._answer_is_due:
            self._receive()
        self._answer_is_due = True
        try:
            process.send(self._socket, question)
        except OSError:
            os._exit(1)  # Nothing may pass that was not decided on.

    def _receive(self) -> object:
        self._answer_is_due = False
        try:
            (answer, self.awaits_turn), _ = process.receive(self._socket)
        except (EOFError, OSError):
            os._exit(1)
        return answer
