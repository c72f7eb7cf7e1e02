"""Reaching a server on the loopback of another network namespace."""

import errno
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

ADDRESSES = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}
_LISTENING = "0A"
_PATIENCE = 10


def listening_ports(pid: int) -> set[int]:
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTENING}


def join(namespace: str) -> None:
    """Moves the calling thread, for good."""
    with open(namespace) as file:
        os.setns(file.fileno(), os.CLONE_NEWNET)


def connect_inside(namespace: str, port: int) -> socket.socket:
    def connect() -> socket.socket:
        join(namespace)
        for address in ADDRESSES.values():
            with suppress(OSError), socket.create_connection((address, port), _PATIENCE) as sock:
                # With no listener, a socket that was given this very port connects to itself.
                if sock.getpeername() != sock.getsockname():
                    return sock.dup()
        raise OSError(errno.ECONNREFUSED, f"nothing takes a connection on port {port} of its container")

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(connect).result()
