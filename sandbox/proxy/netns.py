"""Working in a container's network namespace: joining it, listing its listeners, and connecting to them."""

import errno
import ipaddress
import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sandbox.config.urls import is_loopback
from sandbox.host.requirements import nft_program

if TYPE_CHECKING:
    from sandbox.proxy.redirection import Listeners

_CONNECT_TIMEOUT_SECONDS = 10

TCP_LISTEN = 10


def has_ipv6() -> bool:
    """A kernel booted without IPv6 gives the agent no such socket."""
    return Path("/proc/sys/net/ipv6").exists()


def enclose(pid: int, queue: int, stack: ExitStack, proxies: Iterable[tuple[str, int]] = ()) -> "Listeners":
    """Redirects all traffic of that process's namespace to the sockets that are returned.

    Loopback is left alone, except for those of the agent's `proxies` that are there, while nothing listens for them.
    A thread joins the namespace and ends there. The sockets that it opened stay in the namespace.
    """
    from sandbox.proxy.redirection import redirect  # The proxy has no use for it.

    proxy_ports = {port for host, port in proxies if is_loopback(host)}
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(redirect, pid, queue, stack, proxy_ports).result()


def listening_ports(pid: int) -> set[int]:
    """The TCP ports that listen in that process's namespace. psutil reads only the caller's."""
    return {port for _, port in listeners(pid)}


def listeners(pid: int | Literal["thread-self"]) -> set[tuple[str, int]]:
    """The address and the port of each."""
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    places = (row[1].split(":") for row in rows if int(row[3], 16) == TCP_LISTEN)
    return {(_address(address), int(port, 16)) for address, port in places}


def _address(listed: str) -> str:
    """The kernel lists it in words of four bytes, each in the machine's own order."""
    words = (int(listed[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(listed), 8))
    address = ipaddress.ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address)


def join(namespace: str) -> None:
    """Moves the calling thread into that namespace, for good."""
    with open(namespace) as file:
        os.setns(file.fileno(), os.CLONE_NEWNET)


def addresses_to_try(port: int) -> Iterator[str]:
    """For a server in the calling thread's namespace: loopback, and then wherever else that port listens."""
    usual = ("127.0.0.1", "::1")
    yield from usual
    covered = (*usual, "0.0.0.0", "::")
    yield from sorted(each for each, own in listeners("thread-self") if own == port and each not in covered)


def connect_inside(namespace: str, port: int, first: str | None = None) -> socket.socket:
    """Connects to a server in another namespace: at the address `first`, on loopback, or wherever it listens."""

    def connect() -> socket.socket:
        join(namespace)
        for address in chain([first] if first else (), addresses_to_try(port)):
            with (
                suppress(OSError),
                socket.create_connection((address, port), _CONNECT_TIMEOUT_SECONDS) as sock,
            ):
                # With no listener, a socket that was given this very port connects to itself.
                if sock.getpeername() != sock.getsockname():
                    return sock.dup()
        raise OSError(errno.ECONNREFUSED, f"nothing takes a connection on port {port} of its container")

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(connect).result()


def add_rules(rules: str) -> None:
    nft = subprocess.run(
        [nft_program(), "-f", "-"], input=rules, text=True, capture_output=True, process_group=0
    )
    if nft.returncode:
        raise OSError(nft.stderr.partition("\n")[0])
