"""The proxy process as the watching process holds it, and the messages between the two.

The command starts it early, which hides the time that its imports take. So this module imports little.
"""

import pickle
import secrets
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sandbox.errors import HostError
from sandbox.host.watchdog import Watchdog

if TYPE_CHECKING:
    from sandbox.config.plan import Case

LOCAL_ADDRESS, LOCAL_ADDRESS_6 = "198.18.0.1", "2001:db8::1"
RESOLVER_ADDRESS = "198.18.0.2"
TURNS = b"^"
"""Before an event's line: the event may open or close tool calls."""
WAITS = b"!"
"""Like `TURNS`, and the proxy holds the traffic back until the event has its number."""

_SHORTEST_LINE = 24
_LENGTH = struct.Struct("Q")
START_MODULE = (
    "import runpy, sys, sandbox.host.startup as startup; startup.quicken_imports(); "
    "runpy.run_module(sys.argv[1], run_name='__main__')"
)
"""For `python -c`, in place of `python -m`."""


@dataclass(frozen=True)
class Certificate:
    """The run's CA, and the name under which OpenSSL looks for it in a folder."""

    pem: bytes
    subject_hash: str


@dataclass(frozen=True)
class Upstream:
    """How this machine reaches real hosts."""

    proxy: str | None = field(default=None, repr=False)
    ca: str | None = None
    no_proxy: str = ""
    """The hosts that the proxy is not asked for, as the variable of that name lists them."""
    relay: int | None = None
    """In the boundary's container: the port on loopback through which the user's machine makes each connection."""


_PLACEHOLDER = "mythos-placeholder-"


def new_placeholder() -> str:
    return _PLACEHOLDER + secrets.token_hex(12)


@dataclass(frozen=True, repr=False)
class ServiceAccount:
    """A Google service account. Its keys are in PEM."""

    made_up_key: str
    """The one in the agent's key file."""
    private_key: str | None = None
    key_id: str = ""

    @property
    def secret_lines(self) -> list[str]:
        """The private key's lines after the first third, which is only its format and its public half."""
        lines = (self.private_key or "").strip().splitlines()[1:-1]
        return [line for line in lines[-(-len(lines) // 3) :] if len(line) >= _SHORTEST_LINE]


@dataclass(frozen=True)
class Key:
    """A credential: the placeholder that the agent gets, and the real secrets that the proxy puts in its place."""

    placeholder: str
    real: str | None = field(default=None, repr=False)
    """None where only a stand-in will see the key."""
    aws_secret: str | None = field(default=None, repr=False)
    aws_token: str | None = field(default=None, repr=False)
    file: str | None = field(default=None, repr=False)
    """What the agent finds at `placeholder`, where that is the path of a key file."""
    in_file: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Each placeholder in that file, with its real value."""
    service_account: ServiceAccount | None = field(default=None, repr=False)

    @property
    def swaps(self) -> dict[str, str]:
        """The secrets that are sent as they are, by their placeholders. The others sign."""
        return {self.placeholder: self.real} if self.real and not self.aws_secret else dict(self.in_file)

    @property
    def telltales(self) -> tuple[str, ...]:
        """Random parts of what the agent gets, in lower case, by which it is known wherever it is sent."""
        if self.service_account:
            return (self.service_account.made_up_key.strip().splitlines()[-4].lower(),)
        # The id of an AWS key is no secret, and a path is none either.
        shown = (self.placeholder, *dict(self.in_file))
        return tuple(each.removeprefix(_PLACEHOLDER) for each in shown if each.startswith(_PLACEHOLDER))

    @property
    def secrets(self) -> tuple[str, ...]:
        """Every real secret that it holds."""
        lines = self.service_account.secret_lines if self.service_account else ()
        held = (self.real, self.aws_secret, self.aws_token, *dict(self.in_file).values(), *lines)
        return tuple(filter(None, held))


@dataclass(frozen=True)
class Serve:
    """Starts a trial. It comes with sockets: TCP, DNS over UDP and over TCP, refused packets, events and questions."""

    case: "Case"
    blobs: Path
    upstream: Upstream
    keys: dict[str, Key]
    """By the name of the variable."""
    canaries: dict[str, str]
    namespaces: dict[str, str]
    """For each service that is an image, the path of its network namespace."""
    proxies: tuple[tuple[str, int], ...] = ()
    """The hosts and ports that the agent's variables name as proxies."""


@dataclass(frozen=True)
class Drain:
    """Asks the proxy to read what is left and end the trial, since the agent's last process is dead."""


def send(channel: socket.socket, message: object, fds: Sequence[int] = ()) -> None:
    content = pickle.dumps(message)
    sent = socket.send_fds(channel, [_LENGTH.pack(len(content)), content], fds) - _LENGTH.size
    if sent < len(content):  # A signal has cut it short.
        channel.sendall(memoryview(content)[sent:])


def receive(channel: socket.socket) -> tuple[Any, list[int]]:
    """A message and its descriptors. Pickle is safe here: both ends are ours, and nothing else has the channel."""
    length, fds, _, _ = socket.recv_fds(channel, _LENGTH.size, 8)
    if not length:
        raise EOFError
    pieces, (missing,) = [], _LENGTH.unpack(length)
    while missing:  # A signal can cut a read short.
        if not (piece := channel.recv(missing, socket.MSG_WAITALL)):
            raise EOFError
        pieces.append(piece)
        missing -= len(piece)
    return pickle.loads(b"".join(pieces)), fds


class ProxyLost(Exception):
    """The proxy process has ended, or does not answer."""


class ProxyStopped(HostError):
    """The proxy was stopped before the agent started."""


class ProxyProcess:
    def __init__(self, module: str, *, own_session: bool = True) -> None:
        """`module` is run with the channel as its standard input. It ends when the channel does.

        A session of its own keeps Ctrl-C from it, which must reach only the process that ends trials in order.
        """
        self._module, self._own_session = module, own_session
        self.restart()

    def another(self) -> "ProxyProcess":
        """Starts a second one, for a container that is not the agent's."""
        return ProxyProcess(self._module, own_session=self._own_session)

    def restart(self) -> None:
        self._certificate: Certificate | None = None
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", START_MODULE, self._module],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=self._own_session,
            )
        self._watchdog = Watchdog(self._process.pid, self._process.kill)

    @property
    def certificate(self) -> Certificate:
        """The CA's certificate, for which the first call waits. Its key never leaves the proxy process."""
        try:
            self._certificate = self._certificate or receive(self._channel)[0]
        except (EOFError, OSError):
            raise ProxyLost from None
        return self._certificate

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def was_stopped(self) -> bool:
        return self._watchdog.saw_stop

    def send(self, message: Serve | Drain, fds: Sequence[int] = ()) -> None:
        try:
            send(self._channel, message, fds)
        except OSError:
            raise ProxyLost from None

    def close(self) -> None:
        self._channel.close()
        self._process.kill()
        self._process.wait()
