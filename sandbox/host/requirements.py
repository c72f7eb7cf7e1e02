"""What the boundary needs of the machine that it runs on."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.errors import HostError

OLDEST_KERNEL = (5, 19)
PROC_PID_INIT_INO = 0xEFFFFFFC
"""The inode of the host's own pid namespace."""
_CAPABILITIES = {"NET_ADMIN": 12, "SYS_PTRACE": 19, "SYS_ADMIN": 21}
"""The bit of each CAP_* that the boundary needs."""


def _check_kernel() -> None:
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    if sys.platform != "linux" or version < OLDEST_KERNEL:
        raise HostError(
            f"the sensors need Linux 5.19 or newer, and this is {platform.system()} {platform.release()}. "
            "Run mythos-sandbox on a newer Linux machine or virtual machine"
        )
    if platform.machine() not in ("x86_64", "aarch64"):
        raise HostError(f"the sensors know x86_64 and aarch64, not {platform.machine()}. Use another machine")


def _check_privileges() -> None:
    if os.geteuid() != 0:
        raise HostError("watching a container from outside needs root. Run the same command with sudo")
    (effective,) = re.findall(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())
    if missing := [name for name, bit in _CAPABILITIES.items() if not int(effective, 16) >> bit & 1]:
        raise HostError(
            f"this root user lacks the capability {', '.join(missing)}. Run as the host's own root"
        )
    if os.readlink("/proc/self/ns/pid") != f"pid:[{PROC_PID_INIT_INO}]":
        raise HostError(
            "a container's processes can be traced only from the host. Run there, or with --pid host"
        )


def nft_program() -> str:
    path = shutil.which("nft", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if path is None:
        raise HostError("the program nft is missing. Install the package nftables")
    return path


REQUIREMENTS: dict[str, Callable[[], object]] = {
    "Linux 5.19 or newer": _check_kernel,
    "root on the host": _check_privileges,
    "nftables": nft_program,
}


def check_host() -> None:
    """Raises HostError, with a remedy, for the first requirement that is not met."""
    for requirement in REQUIREMENTS.values():
        requirement()


@contextmanager
def needing(feature: str, option: str) -> Iterator[None]:
    """Names the kernel feature behind a failure in setting up a sensor."""
    try:
        yield
    except OSError as error:
        raise HostError(
            f"{feature} can't be used ({error.strerror or error}). Use a kernel with {option}"
        ) from None
