"""The proxy process, as the watching process holds it. Starting it early hides the time that its imports take."""

import socket
import subprocess
import sys
from collections.abc import Sequence

from sandbox.boundary.network import orders

# Collecting garbage takes a tenth of the time of the imports, which make none.
_START = (
    "import gc, runpy, sys; gc.set_threshold(100_000); runpy.run_module(sys.argv[1], run_name='__main__')"
)


class ProxyLost(Exception):
    pass


class ProxyProcess:
    def __init__(self, module: str) -> None:
        """`module` is run with the channel as its standard input. It ends when the channel does."""
        self._module = module
        self.restart()

    def restart(self) -> None:
        self._certificate: orders.Certificate | None = None
        self._channel, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that Ctrl-C reaches only the process that ends trials in order.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, self._module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )

    @property
    def certificate(self) -> orders.Certificate:
        """The CA's key never leaves the proxy process."""
        try:
            self._certificate = self._certificate or orders.receive(self._channel)[0]
        except (EOFError, OSError):
            raise ProxyLost from None
        return self._certificate

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def order(self, order: orders.Serve | orders.Drain, fds: Sequence[int] = ()) -> None:
        try:
            orders.send(self._channel, order, fds)
        except OSError:
            raise ProxyLost from None

    def close(self) -> None:
        self._channel.close()
        self._process.kill()
        self._process.wait()
