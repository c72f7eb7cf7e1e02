"""An engine at an `ssh://` address, reached through the user's own `ssh` as the `docker` command reaches it.

Docker's client would need paramiko for this, which it then imports at every start, and which reads only part of
the user's SSH settings.
"""

import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from functools import cache
from urllib.parse import unquote, urlsplit

from sandbox.errors import HostError


@cache
def local_socket(address: str) -> str:
    """The path of a private socket that leads to the engine, for as long as this process lives."""
    command = ssh_command(address)
    if not shutil.which("ssh"):
        raise HostError(f"Docker is at {address}, and the command `ssh` is missing. Install OpenSSH's client")
    folder = tempfile.TemporaryDirectory(prefix="mythos-")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path := f"{folder.name}/socket")
    listener.listen()

    def accept() -> None:
        with folder:
            while True:
                # In a session of its own, so that it outlasts Ctrl-C. It ends with its connection.
                with listener.accept()[0] as sock:
                    ssh = subprocess.Popen(
                        command, stdin=sock.fileno(), stdout=sock.fileno(), start_new_session=True
                    )
                threading.Thread(target=ssh.wait, daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return path


def ssh_command(address: str) -> list[str]:
    try:
        parts = urlsplit(address)
        port, is_usable = parts.port, parts.hostname and parts.password is None
    except ValueError:
        port, is_usable = None, False
    if not is_usable:
        raise HostError(
            "Docker's ssh:// address can't be used. Write it like ssh://user@host:22, with no password"
        )
    path = unquote(parts.path).rstrip("/")
    remote = ["docker", *(["--host", f"unix://{path}"] if path else []), "system", "dial-stdio"]
    return [
        *("ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30"),
        *(["-l", unquote(parts.username)] if parts.username else []),
        *(["-p", str(port)] if port else []),
        *("--", str(parts.hostname), shlex.join(remote)),
    ]
