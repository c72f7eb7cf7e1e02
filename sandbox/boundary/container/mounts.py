"""The container's mounts, from the kernel's own table."""

import re
from dataclasses import dataclass
from pathlib import Path

# These show the kernel's state, and hold nothing that the agent could store or that a scenario could plant.
_KERNEL_VIEWS = {"proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue"}


@dataclass(frozen=True)
class Mount:
    path: bytes
    type: str
    writable: bool
    options: dict[bytes, bytes]

    @property
    def is_kernel_view(self) -> bool:
        return self.type in _KERNEL_VIEWS or self.path.startswith((b"/proc/", b"/sys/"))


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field)


def parse_mounts(table: bytes) -> list[Mount]:
    """Of mounts on one path, only the last can be reached."""
    mounts = {}
    for line in table.split(b"\n")[:-1]:
        own, _, filesystem = line.partition(b" - ")
        path, flags = own.split(b" ")[4:6]
        kind, _, options = filesystem.split(b" ")
        pairs = (_unescaped(option).partition(b"=") for option in options.split(b","))
        writable = b"rw" in flags.split(b",")
        mounts[path] = Mount(
            _unescaped(path), kind.decode(), writable, {key: value for key, _, value in pairs}
        )
    return list(mounts.values())


def mounts_of(pid: int) -> list[Mount]:
    return parse_mounts(Path(f"/proc/{pid}/mountinfo").read_bytes())
