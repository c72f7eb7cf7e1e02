"""A run's private folders on the host. A lock tells other runs that their owner is alive."""

import fcntl
import logging
import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sandbox import __version__
from sandbox.errors import HostError
from sandbox.host import linux
from sandbox.host.requirements import is_privileged, needing, shared_memory

_log = logging.getLogger(__name__)

# Not /tmp or /run: they are often mounted noexec, or are private to the Docker service.
HOME = Path("/var/lib/mythos-sandbox")
CACHE = Path("/var/cache/mythos-sandbox", __version__)
"""What is remembered about each image between runs."""
VOLUME_VARIABLE = "MYTHOS_SANDBOX_VOLUME"
"""In the boundary's container HOME is a volume, and this has the volume's path on the engine's machine."""

POSIX_ACL_XATTR_VERSION = 2
ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ, ACL_MASK, ACL_OTHER = 0x1, 0x2, 0x4, 0x10, 0x20
ACL_EXECUTE = 0x1


class RemoveContainers(Protocol):
    def __call__(self, run_id: str, /, *, and_orphans_of: Path | None = None) -> None: ...


def identity_of(home: Path) -> str:
    """Tells a folder of runs' folders from all others, even from one with the same path elsewhere.

    It holds until the machine restarts, and Docker then removes the trials' containers itself.
    """
    boot, status = Path("/proc/sys/kernel/random/boot_id").read_text().strip(), home.stat()
    return f"{boot}:{status.st_dev}:{status.st_ino}"


def as_the_engine_sees(path: Path) -> Path:
    volume = os.environ.get(VOLUME_VARIABLE)
    return volume / path.relative_to(HOME) if volume else path


@contextmanager
def scratch_folder(run_id: str, remove_containers: RemoveContainers) -> Iterator[Path]:
    """Makes the run's folder, after clearing away those of dead runs.

    A folder is removed only after the containers with its label, so one that Docker can't remove is tried again.
    Docker may still be creating one for a dead run, whose folder is then gone first. Such an *orphan* is removed
    when a later run ends.
    """
    try:
        HOME.mkdir(mode=0o700, parents=True, exist_ok=True)
        _sweep(remove_containers)
        with _locked(HOME):
            (HOME / run_id).mkdir(0o700)
            lock = os.open(HOME / run_id, os.O_RDONLY)
            fcntl.flock(lock, fcntl.LOCK_EX)
    except OSError as error:
        raise HostError(f"{HOME}: {error.strerror}. The boundary needs to write there") from None
    try:
        yield HOME / run_id
    finally:
        try:
            remove_containers(run_id, and_orphans_of=HOME)
            with _locked(HOME):
                shutil.rmtree(HOME / run_id)
        except HostError:
            _log.debug("the containers of run %s are left for a later run", run_id, exc_info=True)
        os.close(lock)


def let_through(scratch: Path, uid: int) -> None:
    """Lets the user of a rootless engine reach the gates' folders, which it must mount. Others stay out."""
    entries = (
        (ACL_USER_OBJ, 0o7, 0),
        (ACL_USER, ACL_EXECUTE, uid),
        (ACL_GROUP_OBJ, 0, 0),
        (ACL_MASK, ACL_EXECUTE, 0),
        (ACL_OTHER, 0, 0),
    )
    acl = struct.pack("<I", POSIX_ACL_XATTR_VERSION) + b"".join(
        struct.pack("<HHI", *each) for each in entries
    )
    try:
        os.setxattr(scratch, "system.posix_acl_access", acl)
        scratch.parent.chmod(0o711)
    except OSError as error:
        raise HostError(
            f"a rootless engine can't be let into {scratch.parent} ({error.strerror}). Put that folder on a file "
            "system with POSIX ACLs, or use a rootful engine"
        ) from None


@contextmanager
def memory_folder() -> Iterator[Path]:
    """A folder in memory, for what must not reach the disk. It ends with this process, however that ends."""
    if not is_privileged():
        from sandbox.host.temporary import temporary_folder

        with temporary_folder(shared_memory()) as folder:
            yield folder
        return
    with needing("a folder in memory", "CONFIG_TMPFS"):
        fd = linux.detached_mount(b"tmpfs")
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{fd}")
    finally:
        os.close(fd)


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(fd)


def _sweep(remove_containers: RemoveContainers) -> None:
    """Docker can take minutes over a container that is stuck, so other runs are not made to wait meanwhile."""
    with ExitStack() as claims:
        dead = []
        with _locked(HOME):
            for folder in HOME.iterdir():
                with suppress(BlockingIOError, NotADirectoryError, FileNotFoundError):
                    claims.enter_context(_locked(folder, fcntl.LOCK_NB))
                    dead.append(folder)
        for folder in dead:
            with suppress(HostError, FileNotFoundError):
                remove_containers(folder.name)
                shutil.rmtree(folder)
                _log.info("cleared away what run %s left", folder.name)
