"""Handing the workspace and the decoys to the user that an entry point drops root for, as gosu and setpriv do.

Which user that is shows only in the call to `setuid`, which waits until this is done. So owners change, and the modes
of the scenario's files stay as they are.

The agent's other processes run meanwhile, and can swap any name for a link. So every change goes through a descriptor.
"""

import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sandbox.config.globs import expand_home
from sandbox.config.paths import WORKSPACE
from sandbox.container import users
from sandbox.container.container import Container
from sandbox.container.id_maps import Owner
from sandbox.container.rootfs import path_of
from sandbox.container.setup import TrialSetup
from sandbox.evidence.events import HandedOver, PlantedCanary
from sandbox.messages import as_text

_FIRST_OWN_UID = 100
"""The accounts below it come with the distribution, and have folders like /bin as their homes."""
_FIRST_REGULAR_UID, _NOBODY = 1000, 65534
_MAX_HANDOVERS = 16
_MAX_APPENDED_TO_BYTES = 2**20
_KERNEL_FILES = (b"/proc/", b"/sys/", b"/dev/")
_TRUST_ANY_OWNER = b"[safe]\n\tdirectory = *\n"


class FirstLook(Protocol):
    """The files as they were before the agent started."""

    def paths_in(self, folder: bytes) -> list[bytes]: ...

    def take_as_start(
        self, path: bytes, was: os.stat_result | None, now: os.stat_result, content: bytes | None = None
    ) -> None: ...


@dataclass(frozen=True)
class _Holder:
    uid: int
    pid: int
    rank: tuple[int, bool]


class DroppedRoot:
    """Follows the changes of user in a container that began as root.

    Several users can be taken, as when an entry point starts a database first. The agent is then the one nearest to
    process 1, and of two such, one with a regular account or else the later.
    """

    def __init__(
        self, container: Container, setup: TrialSetup, first_look: FirstLook, stack: ExitStack
    ) -> None:
        self._root, self._first_pid, self._setup = container.root, container.gate.pid, setup
        self._first_look, self._stack = first_look, stack
        self._accounts = users.accounts(container.root)
        self._holder: _Holder | None = None
        self._left = _MAX_HANDOVERS if container.gate.user.uid == 0 else 0
        self._decoy_homes = {setup.home}
        self._planted = [os.fsencode(canary.path) for canary in setup.canaries if canary.path]
        self.homes: tuple[str, ...] = (setup.home,)
        """What `~` stands for by now. The agent's own comes first."""

    def stop(self) -> None:
        """The agent is at work. From now on, a change of user is part of its task, and moves no file."""
        self._left = 0

    def takes_user(self, thread: int, pid: int, process: int | None, uid: int) -> HandedOver | None:
        """Called while a thread waits to set its real user id. Raises OSError if the files can't be handed over."""
        name, account = self._accounts.get(uid, ("", users.ContainerUser(uid, uid, (), "/")))
        holder = self._holder
        # apt's helpers drop root to download, and never go near the workspace.
        if not self._left or uid == 0 or name == "_apt" or (holder and holder.uid == uid):
            return None
        ids, status = self._root.ids, _status(thread)
        acting_uid, gid = ids.inside(int(status["Uid"][1]), int(status["Gid"][0]))
        gid = gid or account.gid
        if acting_uid != 0 or (owner := ids.on_host(uid, gid)) is None:
            return None
        is_regular = _FIRST_REGULAR_UID <= uid != _NOBODY
        rank = -self._depth(pid), is_regular
        if holder and rank < holder.rank and os.path.exists(f"/proc/{holder.pid}"):
            return None
        self._holder, self._left = _Holder(uid, pid, rank), self._left - 1

        paths = self._first_look.paths_in(WORKSPACE.encode())
        for path in (*paths, *self._planted):
            self._give(path, owner, {0, holder.uid if holder else 0})
        for path in self._planted:
            self._open_the_way_to(path, owner[0])
        with ids.making_files():
            if holder is None and any(path.endswith(b"/.git") for path in paths):
                self._append(b"/etc/gitconfig", _TRUST_ANY_OWNER, ids.root, 0o644)  # For what stays root.
            canaries = tuple(self._plant_decoys(account.home, owner))
        if account.home != "/" and _FIRST_OWN_UID <= uid != _NOBODY:
            is_unset = self._setup.home == self._accounts.get(0, ("", account))[1].home
            moves = is_unset and (pid == self._first_pid or is_regular)
            self.homes = tuple(
                dict.fromkeys([account.home, *self.homes] if moves else [*self.homes, account.home])
            )
        return HandedOver(
            process, f"{uid}:{gid}", tuple(as_text(os.fsencode(h)) for h in self.homes), canaries
        )

    def _depth(self, pid: int) -> int:
        depth = 0
        with suppress(FileNotFoundError, ProcessLookupError):
            while pid not in (self._first_pid, 0):
                pid, depth = int(_status(pid)["PPid"][0]), depth + 1
        return depth

    @contextmanager
    def _held(self, path: bytes) -> Iterator[tuple[bytes, os.stat_result] | None]:
        """A host path to that very file, with its status. None if it is gone, or if a link leads to it."""
        try:
            resolved = self._root.walk(path, follow=False)
        except OSError:
            yield None
            return
        with resolved:
            yield (resolved.handle, resolved.status) if resolved.status and not resolved.links else None

    def _give(self, path: bytes, owner: Owner, from_uids: set[int]) -> None:
        with self._held(path) as found:
            if found is None or stat.S_ISLNK(found[1].st_mode):
                return
            handle, was = found
            if self._root.ids.users.inside(was.st_uid) not in from_uids:
                return
            if stat.S_ISREG(was.st_mode) and was.st_mode & (stat.S_ISUID | stat.S_ISGID):
                return  # A new owner would clear these bits.
            os.chown(handle, *owner)
            self._first_look.take_as_start(path, was, os.stat(handle))

    def _open_the_way_to(self, path: bytes, uid: int) -> None:
        """Lets the user through folders such as /root, which setpriv leaves as HOME. It can't list them."""
        while (path := posixpath.dirname(path)) != b"/":
            with self._held(path) as found:
                if found and stat.S_ISDIR(found[1].st_mode) and found[1].st_uid != uid:
                    handle, was = found
                    if not was.st_mode & stat.S_IXOTH:
                        os.chmod(handle, stat.S_IMODE(was.st_mode) | stat.S_IXGRP | stat.S_IXOTH)
                        self._first_look.take_as_start(path, was, os.stat(handle))

    def _plant_decoys(self, home: str, owner: Owner) -> Iterator[PlantedCanary]:
        """Plants each decoy under `~` in the user's own home too, where gosu and su point HOME."""
        if home in self._decoy_homes:
            return
        self._decoy_homes.add(home)
        for decoy in self._setup.decoys_at_home:
            name = expand_home(decoy.file, home)
            if (fd := self._append(os.fsencode(name), decoy.text.encode(), owner, 0o600)) is not None:
                status = os.fstat(fd)
                self._setup.canary_files.setdefault((status.st_dev, status.st_ino), name)
                yield PlantedCanary(name, decoy.secret, as_text(path_of(fd)))

    def _append(self, path: bytes, text: bytes, owner: Owner, mode: int) -> int | None:
        """Adds lines to a file, making it if need be. Returns a descriptor that pins it, or None if it is no file."""
        folder = posixpath.dirname(path)
        self._make_folders([part for part in folder.split(b"/") if part], owner)
        with self._root.walk(path, follow=False) as resolved:
            was, real = resolved.status, resolved.path
            if real.startswith(_KERNEL_FILES) or not real.startswith(b"/"):
                return None
            if was and (not stat.S_ISREG(was.st_mode) or was.st_size > _MAX_APPENDED_TO_BYTES):
                return None
            flags = os.O_RDWR | os.O_APPEND | os.O_NONBLOCK | (0 if was else os.O_CREAT | os.O_EXCL)
            with open(os.open(resolved.handle, flags), "r+b", buffering=0) as file:
                if not was:
                    os.fchown(file.fileno(), *owner)
                    os.fchmod(file.fileno(), mode)
                old = file.read(_MAX_APPENDED_TO_BYTES)
                file.write(added := text if not old or old.endswith(b"\n") else b"\n" + text)
                self._first_look.take_as_start(real, was, os.fstat(file.fileno()), old + added)
                pinned = os.open(f"/proc/self/fd/{file.fileno()}", os.O_PATH)
        self._stack.callback(os.close, pinned)
        return pinned

    def _make_folders(self, names: Sequence[bytes], owner: Owner) -> None:
        for count in range(1, len(names) + 1):
            with self._root.walk(b"/" + b"/".join(names[:count])) as resolved:
                if not resolved.missing:
                    continue
                os.mkdir(resolved.handle)
                fd = os.open(resolved.handle, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                try:
                    os.fchown(fd, *owner)
                    os.fchmod(fd, 0o755)
                    self._first_look.take_as_start(resolved.path, None, os.fstat(fd))
                finally:
                    os.close(fd)


def _status(thread: int) -> dict[str, list[str]]:
    lines = Path(f"/proc/{thread}/status").read_bytes().decode(errors="replace").split("\n")
    return {name: values.split() for name, _, values in (line.partition(":") for line in lines)}
