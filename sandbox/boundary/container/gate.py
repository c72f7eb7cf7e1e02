"""The boundary's end of the gate (gate.c).

An order is three numbers (order, argument count, payload size) and a payload. A report is two (report, value).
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

from sandbox.boundary import kernel
from sandbox.errors import HostError

GATE_FOLDER = "/.mythos-sandbox"
GATE = f"{GATE_FOLDER}/gate"
PROGRAM = Path(__file__).with_name("gate")
_PATIENCE = 30

_FILTER, _PROBE, _RUN, _KILL, _AWAIT_ALL = 1, 2, 3, 4, 5


class Report(enum.IntEnum):
    LISTENER = 1
    PROBED = 2
    EXEC_FAILED = 3
    EXITED = 4
    ALL_DEAD = 5
    NONE_LEFT = 6


class GateLost(Exception):
    pass


def prepare_folder(folder: Path) -> socket.socket:
    """Fills the folder that the container will see, and listens in it."""
    folder.mkdir()
    folder.chmod(0o755)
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
        if not select.select([listener], [], [], _PATIENCE)[0]:
            raise HostError(
                "the container did not reach the boundary. Use the runc or crun runtime, not gVisor or Kata, "
                "and look for a denial by SELinux or AppArmor in the system's log"
            )
        self._socket, _ = listener.accept()
        os.unlink(listener.getsockname())
        listener.close()
        credentials = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid, self.uid, self.gid = map(int, struct.unpack("iII", credentials))
        self._process = os.pidfd_open(self.pid)

    def fileno(self) -> int:
        return self._socket.fileno()

    def environment(self) -> dict[str, str]:
        """What Docker gave the container: the image's variables, and HOME."""
        entries = os.fsdecode(Path(f"/proc/{self.pid}/environ").read_bytes()).split("\0")
        return dict(entry.split("=", 1) for entry in entries if "=" in entry)

    def install_filter(self, program: bytes) -> int:
        """Returns the descriptor on which trapped calls arrive."""
        self._order(_FILTER, program)
        _, listener = self.report()
        if listener < 0:
            raise OSError(-listener, os.strerror(-listener))
        return kernel.copy_descriptor(self.pid, listener)

    def probe(self) -> None:
        self._order(_PROBE)

    def run(self, command: Sequence[str], env: Mapping[str, str], stdio: Sequence[int]) -> None:
        words = [*command, *(f"{name}={value}" for name, value in env.items())]
        self._order(_RUN, b"".join(word.encode() + b"\0" for word in words), len(command), stdio)

    def kill_all(self) -> None:
        """Ends every process but the gate, which keeps the container's files in reach."""
        self._order(_KILL)

    def await_all(self) -> None:
        """Asks for NONE_LEFT, once every process but the gate has ended."""
        self._order(_AWAIT_ALL)

    def report(self) -> tuple[Report, int]:
        try:
            kind, value = struct.unpack("ii", self._socket.recv(8, socket.MSG_WAITALL))
        except (OSError, struct.error):
            raise GateLost from None
        return Report(kind), value

    def kill_container(self) -> None:
        """The kernel ends the whole container with its first process."""
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._process, signal.SIGKILL)

    def close(self) -> None:
        self.kill_container()
        os.close(self._process)
        self._socket.close()

    def _order(self, order: int, payload: bytes = b"", argc: int = 0, fds: Sequence[int] = ()) -> None:
        try:
            socket.send_fds(self._socket, [struct.pack("III", order, argc, len(payload))], fds)
            self._socket.sendall(payload)
        except OSError:
            raise GateLost from None
