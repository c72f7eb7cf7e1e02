"""The watcher's event loop. It serves the tracer, the proxy, the gate and the agent's pipes."""

import selectors
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from sandbox.container.gate import Gate, GateLost, Report
from sandbox.evidence import event_log
from sandbox.evidence.events import Ended, Event
from sandbox.proxy import process
from sandbox.proxy.process import ProxyLost
from sandbox.proxy.questions import Answerer, RefuseAll, RequestRefusal, TurnAsked
from sandbox.sensors.sequencer import Sequencer

_TICK = 0.01
_BUSY_TICK = 0.0005
"""While an enforced agent works on files. Its next question waits for all that has not been read."""
_DRAIN_TICK = 0.25


class Loop:
    """Serves every source of one trial in one thread. Each registered key's data is its callback."""

    def __init__(
        self,
        gate: Gate,
        sequencer: Sequencer,
        proxy_events: socket.socket,
        questions: socket.socket,
        sink: event_log.Sink,
    ) -> None:
        self._gate = gate
        self._sequencer = sequencer
        self._proxy_events, self._questions = proxy_events, questions
        self.enforcer: Answerer = RefuseAll()
        self._sink = sink
        self._unfinished_line = b""
        self._next_read, self._tick = 0.0, _TICK
        self.reports: dict[Report, int] = {}
        self.proxy_ended = False
        self._has_sensors = True
        self.is_ending = False
        """The container is being killed, and the gate with it."""
        self.selector = selectors.DefaultSelector()
        self.selector.register(gate, selectors.EVENT_READ, self._read_report)
        self.selector.register(sequencer.tracer.bell, selectors.EVENT_READ, sequencer.read)
        self.selector.register(proxy_events, selectors.EVENT_READ, self._read_proxy)
        self.selector.register(questions, selectors.EVENT_READ, self._answer_proxy)

    def close(self) -> None:
        self.selector.close()

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            for key, _ in self.selector.select(self._tick):
                key.data()
            if (now := time.monotonic()) >= self._next_read:  # Most records come with no bell.
                is_busy = self._sequencer.read() and self._sequencer.guard
                self._tick = _BUSY_TICK if is_busy else min(2 * self._tick, _TICK)
                self._next_read = now + self._tick
            if self._sequencer.guard:
                self._sequencer.guard.settle_all()

    def emit_in_order(self, event: Event) -> None:
        """Writes an event of the watcher's own that opens or closes a call, after all that came before it."""
        self._catch_up()
        self._sequencer.drain()
        self._sink.emit(event)
        self._sequencer.begin_period()

    def finish_proxy(self, timeout: Callable[[], float]) -> None:
        """Reads only the proxy, to its end, whatever has become of the other sources.

        `timeout` says for how many seconds it may be silent, which can shrink meanwhile.
        """
        with selectors.DefaultSelector() as sources:
            sources.register(self._proxy_events, selectors.EVENT_READ, self._read_proxy)
            sources.register(self._questions, selectors.EVENT_READ, self._answer_proxy)
            silence, self._has_sensors = 0.0, False
            while not self.proxy_ended:
                ready = sources.select(_DRAIN_TICK)
                for key, _ in ready:
                    if not self.proxy_ended:
                        key.data()
                silence = 0.0 if ready else silence + _DRAIN_TICK
                if silence > timeout():
                    raise ProxyLost

    def _catch_up(self) -> None:
        """Reads the events that the proxy has sent so far."""
        with suppress(BlockingIOError):
            while self._proxy_events.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                self._read_proxy()

    def _answer_proxy(self) -> None:
        """A question is answered after all that came before it. The proxy asks nothing more until it has the answer."""
        self._catch_up()
        if self.proxy_ended:
            return
        try:
            question, _ = process.receive(self._questions)
        except (EOFError, ConnectionError):
            raise ProxyLost from None
        # A request is judged where its head stands, and all before that has been read.
        if self._has_sensors and not isinstance(question, RequestRefusal | TurnAsked):
            self._sequencer.drain()
        answer = self.enforcer.ask(question)
        with suppress(ConnectionError):  # The end of its events says so.
            process.send(self._questions, (answer, self.enforcer.awaits_turn))

    def _read_report(self) -> None:
        try:
            self.reports.update([self._gate.report()])
        except GateLost:
            if not (self._gate.is_replaced or self.is_ending):
                raise
            self.selector.unregister(self._gate)

    def _read_proxy(self) -> None:
        try:
            data = self._proxy_events.recv(2**20, socket.MSG_DONTWAIT)
            if not data:
                raise ProxyLost
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            if self._has_sensors:
                self._sequencer.drain()
            for line in lines:
                event = event_log.decode(line.lstrip(process.WAITS + process.TURNS))
                self._sink.emit(event)
                self.proxy_ended = event == Ended("packets")
                if line.startswith((process.WAITS, process.TURNS)):
                    self._sequencer.begin_period()
                    self._sequencer.dropped_root.stop()
                if line.startswith(process.WAITS):
                    self._proxy_events.send(b".")
        except BlockingIOError:
            pass
        except ConnectionError:
            raise ProxyLost from None
