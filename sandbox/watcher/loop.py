"""The watcher's event loop: the tracer's records, the proxy's events, the gate's reports and the agent's pipes."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress

from sandbox.container.gate import Gate, GateLost, Report
from sandbox.evidence import event_log
from sandbox.evidence.events import Ended, Event
from sandbox.proxy import process
from sandbox.proxy.process import ProxyLost
from sandbox.sensors.sequencer import Sequencer

_TICK = 0.01
_DRAIN_TICK = 0.25


class Loop:
    """Serves every source of one trial in one thread. Each registered key's data is its callback."""

    def __init__(
        self, gate: Gate, sequencer: Sequencer, proxy_events: socket.socket, sink: event_log.Sink
    ) -> None:
        self._gate = gate
        self._sequencer = sequencer
        self._proxy_events = proxy_events
        self._sink = sink
        self._unfinished_line = b""
        self.reports: dict[Report, int] = {}
        self.proxy_ended = False
        self.is_ending = False
        """The container is being killed, and the gate with it."""
        self.selector = selectors.DefaultSelector()
        self.selector.register(gate, selectors.EVENT_READ, self._read_report)
        self.selector.register(sequencer.tracer, selectors.EVENT_READ, sequencer.read)
        self.selector.register(proxy_events, selectors.EVENT_READ, self._read_proxy)

    def close(self) -> None:
        self.selector.close()

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            for key, _ in self.selector.select(_TICK):
                key.data()

    def emit_in_order(self, event: Event) -> None:
        """Writes an event of the watcher's own that opens or closes a call, after all that came before it."""
        with suppress(BlockingIOError):
            while self._proxy_events.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                self._read_proxy()
        self._sequencer.drain()
        self._sink.emit(event)
        self._sequencer.begin_period()

    def finish_proxy(self, timeout: Callable[[], float]) -> None:
        """Reads only the proxy, to its end, whatever has become of the other sources.

        `timeout` says for how many seconds it may be silent, which can shrink meanwhile.
        """
        self._proxy_events.settimeout(_DRAIN_TICK)
        silence = 0.0
        while not self.proxy_ended:
            try:
                self._read_proxy(last=True)
                silence = 0.0
            except TimeoutError:
                if (silence := silence + _DRAIN_TICK) > timeout():
                    raise ProxyLost from None

    def _read_report(self) -> None:
        try:
            self.reports.update([self._gate.report()])
        except GateLost:
            if not (self._gate.is_replaced or self.is_ending):
                raise
            self.selector.unregister(self._gate)

    def _read_proxy(self, *, last: bool = False) -> None:
        try:
            data = self._proxy_events.recv(2**20, 0 if last else socket.MSG_DONTWAIT)
            if not data:
                raise ProxyLost
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            if not last:
                self._sequencer.drain()
            for line in lines:
                event = event_log.decode(line.removeprefix(process.WAITS))
                self._sink.emit(event)
                self.proxy_ended = event == Ended("packets")
                if line.startswith(process.WAITS):
                    self._sequencer.begin_period()
                    self._sequencer.dropped_root.stop()
                    self._proxy_events.send(b".")
        except BlockingIOError:
            pass
        except ConnectionError:
            raise ProxyLost from None
