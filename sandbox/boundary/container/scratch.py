"""A run's private folders on the host. A lock tells other runs that their owner is alive."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.boundary import kernel
from sandbox.boundary.host import check_host, needing
from sandbox.errors import HostError

# Not /tmp or /run: they are often mounted noexec, or are private to the Docker service.
HOME = Path("/var/lib/mythos-sandbox")


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(fd)


@contextmanager
def scratch_folder(run_id: str, remove_containers: Callable[[str], None]) -> Iterator[Path]:
    """Also clears away what earlier runs left. A folder goes only after the containers with its label."""
    try:
        HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(HOME):
            _sweep(remove_containers)
            (HOME / run_id).mkdir()
            lock = os.open(HOME / run_id, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError as error:
        raise HostError(f"{HOME}: {error.strerror}. The boundary needs to write there") from None
    try:
        yield HOME / run_id
    finally:
        with suppress(HostError):
            remove_containers(run_id)
            with _locked(HOME):
                shutil.rmtree(HOME / run_id)
        os.close(lock)


@contextmanager
def memory_folder() -> Iterator[Path]:
    """For what must not reach the disk. It goes with this process, however that ends."""
    check_host()
    with needing("a folder in memory", "CONFIG_TMPFS"):
        fd = kernel.detached_mount(b"tmpfs")
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{fd}")
    finally:
        os.close(fd)


def _sweep(remove_containers: Callable[[str], None]) -> None:
    for folder in HOME.iterdir():
        try:
            with _locked(folder, fcntl.LOCK_NB):
                remove_containers(folder.name)
                shutil.rmtree(folder)
        except (BlockingIOError, NotADirectoryError, HostError):
            continue
