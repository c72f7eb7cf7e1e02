"""The watcher's event loop: trapped calls, the proxy's events, the gate's reports and the agent's pipes."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress

from sandbox.boundary.container.gate import Gate, Report
from sandbox.boundary.network import orders
from sandbox.boundary.network.process import ProxyLost
from sandbox.boundary.sensors.activity import Activity
from sandbox.evidence import log
from sandbox.evidence.events import Ended, Event

_TICK = 0.01
"""File and process events are read at this pace, and before anything that they could have caused."""


class Loop:
    def __init__(self, gate: Gate, activity: Activity, proxy_events: socket.socket, sink: log.Sink) -> None:
        self._gate = gate
        self._activity = activity
        self._proxy_events = proxy_events
        self._sink = sink
        self._unfinished_line = b""
        self.reports: dict[Report, int] = {}
        self.proxy_ended = False
        self.selector = selectors.DefaultSelector()
        self.selector.register(gate, selectors.EVENT_READ, self._read_report)
        self.selector.register(activity.traps, selectors.EVENT_READ, activity.answer_trap)
        self.selector.register(activity.kernel_views, selectors.EVENT_READ, activity.drain)
        self.selector.register(proxy_events, selectors.EVENT_READ, self._read_proxy)

    def close(self) -> None:
        self.selector.close()

    def run_until(self, done: Callable[[], object]) -> None:
        while not done():
            for key, _ in self.selector.select(_TICK):
                key.data()
            self._activity.drain()
            self._activity.stay_alert()

    def emit_in_order(self, event: Event) -> None:
        """For an event of the watcher's own that opens or closes a call: all that came before it is read first."""
        with suppress(BlockingIOError):
            while self._proxy_events.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                self._read_proxy()
        self._activity.drain()
        self._sink.emit(event)
        self._activity.begin_period()

    def finish_proxy(self, patience: float) -> None:
        """Reads only the proxy, to its end, whatever has become of the other sources."""
        self._proxy_events.settimeout(patience)
        try:
            while not self.proxy_ended:
                self._read_proxy(last=True)
        except TimeoutError:
            raise ProxyLost from None

    def _read_report(self) -> None:
        report, value = self._gate.report()
        self.reports[report] = value

    def _read_proxy(self, *, last: bool = False) -> None:
        try:
            data = self._proxy_events.recv(2**20, 0 if last else socket.MSG_DONTWAIT)
            if not data:
                raise ProxyLost
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            if not last:
                self._activity.drain()
            for line in lines:
                event = log.decode(line.removeprefix(orders.WAITS))
                self._sink.emit(event)
                self.proxy_ended = event == Ended("packets")
                if line.startswith(orders.WAITS):
                    self._activity.begin_period()
                    self._proxy_events.send(b".")
        except BlockingIOError:
            pass
        except ConnectionError:
            raise ProxyLost from None
