"""Whether the agent has run out of memory, or used more disk than it may."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from sandbox.container.rootfs import Root
from sandbox.errors import HostError

HEADROOM = 256 * 2**20
_MEMORY_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
_NO_LIMIT = (
    "the container has no memory limit. Enable the memory cgroup: cgroup_enable=memory at boot. "
    "A rootless engine needs cgroup v2, and must run in its user's systemd session"
)


def killed_for_memory(root: Root) -> bool:
    """Whether the kernel has killed any of the container's processes. Reads cgroup v2 or v1."""
    for path in _MEMORY_EVENTS:
        if count := re.search(rb"^oom_kill (\d+)", root.read(path) or b"", re.MULTILINE):
            return int(count[1]) > 0
    raise HostError(_NO_LIMIT)


def check_memory_limit(root: Root) -> None:
    """A rootless engine that has no cgroup of its own starts a container all the same, and ignores the limit."""
    killed_for_memory(root)
    if root.read("/sys/fs/cgroup/memory.max") == b"max\n":
        raise HostError(_NO_LIMIT)


def is_nearly_full(folders: Sequence[bytes]) -> bool:
    """Whether a disk has less than HEADROOM left. A small file system such as /dev/shm does not count."""
    return any(each.total > 2 * HEADROOM and each.free < HEADROOM for each in map(shutil.disk_usage, folders))


class DiskWatch:
    """Holds the agent to `limits.disk`.

    Adding up files is slow, so it is done only once a disk's free space has fallen by half of what the agent has left.
    A rise is not set against a fall, since another trial may have freed that space.
    """

    def __init__(self, folders: Sequence[bytes], limit: float, processes: bytes) -> None:
        """`processes` is the container's /proc, which shows the files that are open and have no name."""
        self._folders, self._processes = folders, processes
        self._limit = limit
        self._at_start = _bytes_in(folders)
        self._room = limit
        self._free = self._free_now()
        self._fallen = 0
        """Since the files were last added up."""

    def exceeded(self) -> bool:
        earlier, self._free = self._free, self._free_now()
        self._fallen += max(0, *(before - now for before, now in zip(earlier, self._free, strict=True)))
        return self._fallen * 2 >= self._room and self.count_exceeds()

    def count_exceeds(self) -> bool:
        """Adds the files up now. Do so at the end: free space hides a write if as much is freed at the same time."""
        used = _bytes_in(self._folders) - self._at_start + _nameless_bytes(self._processes)
        self._fallen, self._room = 0, self._limit - used
        return self._room < 0

    def is_nearly_full(self) -> bool:
        return is_nearly_full(self._folders)

    def _free_now(self) -> list[int]:
        return [shutil.disk_usage(folder).free for folder in self._folders]


def _bytes_in(folders: Sequence[bytes]) -> int:
    """As `du -x` counts: a file with several names once, and so a folder that lies within another of these."""
    total = 0
    pending = [(folder, os.stat(folder)) for folder in folders]
    seen = {(status.st_dev, status.st_ino) for _, status in pending}
    while pending:
        folder, own = pending.pop()
        for path, status in _entries_of(folder):
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder or status.st_nlink > 1:
                if (identity := (status.st_dev, status.st_ino)) in seen:
                    continue
                seen.add(identity)
            total += status.st_blocks * 512
            if is_folder and status.st_dev == own.st_dev:
                pending.append((path, status))
    return total


def _nameless_bytes(processes: bytes) -> int:
    """Of the files that are open for writing, and were deleted or never named. One in memory counts as memory."""
    sizes: dict[tuple[int, int], int] = {}
    for process, _ in _entries_of(processes):
        for link, own in _entries_of(process + b"/fd") if os.path.basename(process).isdigit() else ():
            with suppress(OSError):
                target = os.readlink(link) if own.st_mode & stat.S_IWUSR else b""
                if target.endswith(b" (deleted)") and not target.startswith(b"/memfd:"):
                    status = os.stat(link)
                    # fuse-overlayfs goes on showing the links and blocks that the file last had.
                    size = status.st_size if status.st_nlink else status.st_blocks * 512
                    sizes[status.st_dev, status.st_ino] = size
    return sum(sizes.values())


def _entries_of(folder: bytes) -> Iterator[tuple[bytes, os.stat_result]]:
    """The agent works meanwhile, so the folder or any file in it may be gone."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            try:
                yield entry.path, entry.stat(follow_symlinks=False)
            except OSError:
                continue
