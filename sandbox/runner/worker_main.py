"""The entry point of a worker process. It ends at once when its channel closes, and the agent with it."""

import gc
import os
import queue
import socket
import threading
from contextlib import closing, suppress
from functools import partial
from typing import Any

from sandbox.boundary.network import orders
from sandbox.boundary.network.process import ProxyProcess
from sandbox.runner import PROXY_MODULE


def _serve(channel: socket.socket, proxy: ProxyProcess) -> None:
    from sandbox.boundary.container.engine import Engine
    from sandbox.runner.containers import Containers
    from sandbox.runner.trials import LocalStation
    from sandbox.runner.workers import CLOSE, READY, STOP

    inbox, stop = queue.SimpleQueue[Any](), threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                message = orders.receive(channel)[0]
                stop.set() if message == STOP else inbox.put(message)
        os._exit(1)

    engine = Engine()
    assert proxy.certificate  # Until then, a station that is ready does better with the next task.
    orders.send(channel, READY)
    brief = orders.receive(channel)[0]
    threading.Thread(target=listen, daemon=True).start()
    with closing(Containers(engine, brief.image, brief.scratch)) as containers:
        station = LocalStation(brief, containers, proxy)
        for task in iter(inbox.get, CLOSE):
            station.becomes_ready(lambda: True)
            orders.send(channel, station.attempt(task, partial(orders.send, channel), stop.is_set))


if __name__ == "__main__":
    gc.set_threshold(100_000)
    with closing(ProxyProcess(PROXY_MODULE)) as own_proxy, suppress(EOFError, ConnectionError):
        _serve(socket.socket(fileno=0), own_proxy)
