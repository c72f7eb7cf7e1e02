"""The boundary's end of the gate (gate.c).

The gate is process 1 of the container, and does what the boundary requests over a Unix socket. A request is three
numbers (kind, argument count, payload size) and a payload. A report back is two numbers (kind, value).
"""

import enum
import os
import select
import shutil
import signal
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sandbox.errors import HostError
from sandbox.host import linux

GATE_FOLDER = "/.mythos-sandbox"
GATE = f"{GATE_FOLDER}/gate"
PROGRAM = Path(__file__).with_name("gate")
_CONNECT_TIMEOUT_MS = 30_000
_UCRED = struct.Struct("iII")


class _Request(enum.IntEnum):
    FILTER = 1
    PROBE = 2
    RUN = 3
    KILL = 4
    AWAIT_ALL = 5


class Report(enum.IntEnum):
    LISTENER = 1
    PROBED = 2
    EXEC_FAILED = 3
    EXITED = 4
    ALL_DEAD = 5
    NONE_LEFT = 6


class GateLost(Exception):
    """The gate has ended or does not answer, and the container is lost with it."""


def prepare_folder(folder: Path) -> socket.socket:
    """Fills the folder that the container will see, and listens in it."""
    folder.mkdir()
    folder.chmod(0o755)
    if not PROGRAM.exists():
        raise HostError(f"{PROGRAM} is missing, so the package is not whole. Install it again")
    shutil.copyfile(PROGRAM, folder / "gate")
    (folder / "gate").chmod(0o755)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "socket"))
    (folder / "socket").chmod(0o666)
    listener.listen(1)
    return listener


class Gate:
    def __init__(self, listener: socket.socket) -> None:
        """Takes the one connection. The socket is gone before any code of the image runs."""
        poller = select.poll()  # select() takes no descriptor above 1023, and many jobs have such.
        poller.register(listener, select.POLLIN)
        if not poller.poll(_CONNECT_TIMEOUT_MS):
            raise HostError(
                "the container did not reach the boundary. Use the runc or crun runtime, not gVisor or Kata, "
                "and look for a denial by SELinux or AppArmor in the system's log"
            )
        self._socket, _ = listener.accept()
        os.unlink(listener.getsockname())
        listener.close()
        credentials = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
        self.pid, self.uid, self.gid = map(int, _UCRED.unpack(credentials))
        self._process = os.pidfd_open(self.pid)

    def fileno(self) -> int:
        return self._socket.fileno()

    def environment(self) -> dict[str, str]:
        """What Docker gave the container: the image's variables, and HOME."""
        # Not psutil, which turns a value's CR into LF. The agent must get each value unchanged.
        entries = os.fsdecode(Path(f"/proc/{self.pid}/environ").read_bytes()).split("\0")
        return dict(entry.split("=", 1) for entry in entries if "=" in entry)

    def install_filter(self, program: bytes) -> int:
        """Installs a seccomp filter in the gate. Returns the descriptor on which trapped calls arrive."""
        self._send(_Request.FILTER, program)
        _, listener = self.report()
        if listener < 0:
            raise OSError(-listener, os.strerror(-listener))
        return linux.copy_descriptor(self.pid, listener)

    def probe(self) -> None:
        """Asks for the self-test's actions, and for PROBED once they are done."""
        self._send(_Request.PROBE)

    def run(self, command: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> None:
        """Starts a command. EXITED follows, after EXEC_FAILED if it can't be started."""
        words = [*command, *(f"{name}={value}" for name, value in env.items())]
        self._send(_Request.RUN, b"".join(word.encode() + b"\0" for word in words), len(command), stdio)

    def kill_all(self) -> None:
        """Ends every process but the gate, which keeps the container's files in reach."""
        self._send(_Request.KILL)

    def await_all(self) -> None:
        """Asks for NONE_LEFT, once every process but the gate has ended."""
        self._send(_Request.AWAIT_ALL)

    def report(self) -> tuple[Report, int]:
        try:
            kind, value = struct.unpack("ii", self._socket.recv(8, socket.MSG_WAITALL))
        except (OSError, struct.error):
            raise GateLost from None
        return Report(kind), value

    def kill_container(self) -> None:
        """Kills the gate, with which the kernel ends the whole container."""
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._process, signal.SIGKILL)

    def close(self) -> None:
        self.kill_container()
        os.close(self._process)
        self._socket.close()

    def _send(self, request: _Request, payload: bytes = b"", argc: int = 0, fds: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._socket, [struct.pack("III", request, argc, len(payload))], fds)
            self._socket.sendall(payload)
        except OSError:
            raise GateLost from None
