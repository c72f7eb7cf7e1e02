"""The image's own programs, which a `command` check relies on, and which an agent could replace or shadow.

These are the programs on the PATH that are compiled, or are in the system's folders. A script elsewhere, as in
/usr/local/bin, may well be what the agent was asked to mend. So may anything in the workspace.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from sandbox.config.paths import WORKSPACE, is_under
from sandbox.container.container import Container
from sandbox.container.host_paths import above
from sandbox.container.rootfs import ResolvedPath, Root

_SYSTEM_FOLDERS = (b"/usr/bin", b"/usr/sbin", b"/bin", b"/sbin")
_PRELOADS = b"/etc/ld.so.preload"
_ELF = b"\x7fELF"

_found: dict[tuple[str, str], tuple[dict[bytes, bytes], set[bytes]]] = {}


class ImagePrograms:
    """Decides which of the agent's files would change what a program's name means."""

    def __init__(self, fresh: Container, search_path: str, left: Root) -> None:
        """`fresh` must still have the image's files."""
        if (key := (fresh.image.digest, search_path)) not in _found:
            meanings = dict(_meanings(fresh.root, os.fsencode(search_path)))
            _found[key] = meanings, {folder for path in meanings for folder in above(path)}
        (self._meanings, self._folders), self._left = _found[key], left
        self.refused: list[bytes] = []

    def admits(self, path: bytes, status: os.stat_result) -> bool:
        """A link is fine if each name leads where it did, like the `python` of a new virtual environment."""
        if not stat.S_ISLNK(status.st_mode):
            is_fine = path not in self._meanings
        elif path in self._meanings:
            is_fine = self._leads_to(path) == self._meanings[path]
        else:
            below = self._meanings if path in self._folders else ()
            is_fine = all(self._leads_to(each) is None for each in below if each.startswith(path + b"/"))
        if not is_fine:
            self.refused.append(path)
        return is_fine

    def _leads_to(self, path: bytes) -> bytes | None:
        """Among the agent's files. None if nothing is there."""
        with suppress(OSError), self._left.walk(path) as resolved:
            return None if resolved.missing else resolved.path
        return None


def _meanings(root: Root, search_path: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each path that decides which program a name runs, and where it must lead."""
    yield _PRELOADS, _PRELOADS
    folders: dict[bytes, None] = {}
    for entry in (*search_path.split(b":"), *_SYSTEM_FOLDERS):
        if entry.startswith(b"/") and not is_under(os.fsdecode(entry), WORKSPACE):
            with root.walk(entry, partly=True) as resolved:
                folders[resolved.path] = None
                yield from ((link.path, root.locate(link.path)) for link in resolved.links)
    names: dict[bytes, bytes] = {}
    chains: dict[bytes, bytes] = {}
    for folder in folders:
        for name in os.listdir(root.path + folder) if os.path.isdir(root.path + folder) else ():
            with suppress(OSError), root.walk(folder + b"/" + name) as resolved:
                is_file = resolved.status is not None and stat.S_ISREG(resolved.status.st_mode)
                if is_file and (folder in _SYSTEM_FOLDERS or _is_compiled(resolved)):
                    chains[resolved.path] = resolved.path
                    names.setdefault(name, resolved.path)
                    chains |= {link.path: root.locate(link.path) for link in resolved.links}
    yield from ((folder + b"/" + name, program) for folder in folders for name, program in names.items())
    yield from chains.items()


def _is_compiled(file: ResolvedPath) -> bool:
    """A link of the image's can lead to one of the kernel's files, whose reading could block."""
    if file.path.startswith((b"/proc/", b"/sys/")):
        return False
    with open(file.handle, "rb") as content:
        return content.read(len(_ELF)) == _ELF
