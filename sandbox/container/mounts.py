"""A container's mounts, from the kernel's own table, and the overlay layers of its root."""

import os
import re
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox.container.rootfs import Root
from sandbox.errors import HostError

# These show the kernel's state, and hold nothing that the agent could store or that a scenario could plant.
_KERNEL_VIEWS = {"proc", "sysfs", "cgroup", "cgroup2", "devpts", "mqueue"}
_OVERLAYS = ("overlay", "fuse.fuse-overlayfs")
_OPAQUE_ATTRIBUTES = ("trusted.overlay.opaque", "user.overlay.opaque", "user.fuseoverlayfs.opaque")
# A whiteout hides a name of a lower layer. It is a device 0:0 or, under fuse-overlayfs, a file with such a name.
_WHITEOUT_PREFIX = b".wh."
_OPAQUE_WHITEOUT = b".wh..opq"


@dataclass(frozen=True)
class Mount:
    path: bytes
    type: str
    writable: bool
    options: dict[bytes, bytes]

    @property
    def is_kernel_view(self) -> bool:
        return self.type in _KERNEL_VIEWS or self.path.startswith((b"/proc/", b"/sys/"))


def mounts_of(pid: int) -> list[Mount]:
    return parse_mounts(Path(f"/proc/{pid}/mountinfo").read_bytes())


def parent_of(pid: int) -> int:
    """Of a container's first process, this is the engine's shim or monitor."""
    return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def parse_mounts(table: bytes) -> list[Mount]:
    """Reads /proc/PID/mountinfo. Of mounts on one path only the last is kept, since it hides the others."""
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


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field)


class Layers:
    """The host folders of an overlay root.

    `upper` holds every name that the container has touched. `lowers` are the image, topmost first.
    """

    def __init__(self, upper: bytes, lowers: Sequence[bytes], *, named_whiteouts: bool) -> None:
        self.upper = upper
        self.lowers = lowers
        self._named_whiteouts = named_whiteouts
        self._listings: dict[bytes, dict[bytes, list[bytes]]] = {}

    @classmethod
    def find(cls, root: Mount, driver: Mapping[str, str], runtime: int | None = None) -> "Layers | None":
        """Asks the storage driver or, under containerd's image store, the mount's options. None if it is no overlay.

        `runtime` is a process among the engine's own mounts, through which folders are reached that are not here.
        """
        upper = os.fsencode(driver.get("UpperDir", "")) or root.options.get(b"upperdir", b"")
        lowers = (os.fsencode(driver.get("LowerDir", "")) or root.options.get(b"lowerdir", b"")).split(b":")
        if not upper and root.type not in _OVERLAYS:
            return None
        # containerd shortens a long list to paths from the folder of its snapshots, each of which is like 12/fs.
        snapshots = os.path.dirname(os.path.dirname(upper))
        paths = [upper, *(lower and os.path.join(snapshots, lower) for lower in lowers)]
        if all(map(os.path.isabs, paths)):
            if runtime and not all(map(os.path.isdir, paths)):
                with suppress(OSError):
                    theirs = Root(runtime)
                    paths = [theirs.path + theirs.locate(path) for path in paths]
            if all(map(os.path.isdir, paths)):
                return cls(paths[0], paths[1:], named_whiteouts=root.type != "overlay")
        raise HostError(
            f"the container's layers ({os.fsdecode(upper) or root.type}) are out of reach, so its files can't be "
            "compared. Run mythos-sandbox as root on the engine's own machine"
        )

    def touched(self, folder: bytes) -> list[bytes]:
        try:
            return os.listdir(self.upper + folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def is_revived(self, path: bytes) -> bool:
        """Of something that the image has deleted, or never had: whether it shows through from a lower layer.

        fuse-overlayfs 1.10 can overlook a whiteout once the folder above it is made again. A folder that shows through
        is copied up with the first change inside it, but only one that was made is opaque.
        """
        if not self._named_whiteouts:
            return False
        try:
            is_folder = stat.S_ISDIR(os.lstat(own := self.upper + path).st_mode)
        except (FileNotFoundError, NotADirectoryError):
            is_folder = None
        if is_folder is False or not any(os.path.lexists(lower + path) for lower in self.lowers):
            return False
        return not is_folder or not (_is_opaque(own) or os.path.lexists(own + b"/.wh." + _OPAQUE_WHITEOUT))

    def in_image(self, folder: bytes) -> dict[bytes, list[bytes]]:
        """Each name in one of the image's folders, with the host paths that make it up. The root is b""."""
        if folder not in self._listings:
            parent, _, name = folder.rpartition(b"/")
            parts = self.in_image(parent).get(name, []) if folder else self.lowers
            self._listings[folder] = self._merge(parts)
        return self._listings[folder]

    def _merge(self, parts: Sequence[bytes]) -> dict[bytes, list[bytes]]:
        merged: dict[bytes, list[bytes]] = {}
        hidden: set[bytes] = set()
        for part in parts:
            if not stat.S_ISDIR(os.lstat(part).st_mode):
                break
            with os.scandir(part) as listing:
                entries = list(listing)
            markers = {
                e.name.removeprefix(_WHITEOUT_PREFIX)
                for e in entries
                if self._named_whiteouts and e.name.startswith(_WHITEOUT_PREFIX)
            }
            for entry in entries:
                if _is_whiteout(entry):
                    hidden.add(entry.name)
                elif entry.name not in hidden and not (markers and entry.name.startswith(_WHITEOUT_PREFIX)):
                    merged.setdefault(entry.name, []).append(entry.path)
            hidden |= markers
            if _OPAQUE_WHITEOUT in markers or _is_opaque(part):
                break
        return merged


def _is_whiteout(entry: os.DirEntry[bytes]) -> bool:
    if entry.is_symlink() or entry.is_file() or entry.is_dir():
        return False
    status = entry.stat()
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def _is_opaque(folder: bytes) -> bool:
    for name in _OPAQUE_ATTRIBUTES:
        with suppress(OSError):
            if os.getxattr(folder, name) == b"y":
                return True
    return False
