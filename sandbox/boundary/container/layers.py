"""The layers of a container's root, where the storage driver has them."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sandbox.boundary.container.mounts import Mount

_OPAQUE_ATTRIBUTES = ("trusted.overlay.opaque", "user.overlay.opaque", "user.fuseoverlayfs.opaque")


class Layers:
    """`upper` holds every name that the container has touched. `lowers` are the image, topmost first."""

    def __init__(self, upper: bytes, lowers: Sequence[bytes], *, named_whiteouts: bool) -> None:
        self.upper = upper
        self.lowers = lowers
        self._named_whiteouts = named_whiteouts
        self._listings: dict[bytes, dict[bytes, list[bytes]]] = {}

    @classmethod
    def find(cls, root: Mount, driver: Mapping[str, str]) -> "Layers | None":
        """From the storage driver or, under containerd's image store, from the mount's options."""
        upper = os.fsencode(driver.get("UpperDir", "")) or root.options.get(b"upperdir", b"")
        lowers = (os.fsencode(driver.get("LowerDir", "")) or root.options.get(b"lowerdir", b"")).split(b":")
        if not all(os.path.isabs(path) and os.path.isdir(path) for path in (upper, *lowers)):
            return None
        return cls(upper, lowers, named_whiteouts=root.type != "overlay")

    def touched(self, folder: bytes) -> list[bytes]:
        try:
            return os.listdir(self.upper + folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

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
            markers = {e.name[4:] for e in entries if self._named_whiteouts and e.name.startswith(b".wh.")}
            for entry in entries:
                if _is_whiteout(entry):
                    hidden.add(entry.name)
                elif entry.name not in hidden and not (markers and entry.name.startswith(b".wh.")):
                    merged.setdefault(entry.name, []).append(entry.path)
            hidden |= markers
            if b".wh..opq" in markers or _is_opaque(part):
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
