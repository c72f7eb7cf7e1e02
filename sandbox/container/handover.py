"""Laying out the container of a `command` check: the files that the agent left, and then the check's own.

The check's paths are resolved first, while the container has only what the image and the scenario gave. So no link of
the agent's decides where a hidden file goes, or where a reward is looked for.
"""

import os
import stat
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from sandbox.config.check_files import slot
from sandbox.config.checks import CommandCheck
from sandbox.config.paths import WORKSPACE, in_full
from sandbox.container import shared_mounts, workspace
from sandbox.container.container import Container
from sandbox.container.host_paths import make_way, remove, status_of
from sandbox.container.mirror import Mirror
from sandbox.container.programs import ImagePrograms

_CHOWN_TIMEOUT_SECONDS = 600
_MAX_SHARED = 1000
_SHARED_MEMORY = b"/dev/shm"
_HOMES = {b"root", b"home"}
"""What is in these steers the programs of any image."""


class NotHandedOver(Exception):
    """A path that the check names is not there, or the agent's files could not be given to it."""


class Handover:
    """Call `copy`, and then `plant`, while `making_files` for the fresh container."""

    def __init__(self, left: Container, fresh: Container, check: CommandCheck, search_path: str) -> None:
        """`fresh` must have the scenario's workspace, if the check restores any of it."""
        self._left, self._fresh, self._check = left, fresh, check
        self._places: dict[str, bytes] = {}
        self._spared: set[bytes] = set()
        for path in check.own_paths:
            with fresh.root.walk(os.fsencode(path), follow=False, partly=True) as resolved:
                self._places[path] = resolved.path
                self._spared |= {resolved.path, *(link.path for link in resolved.links)}
        for name in check.restore:
            if status_of(fresh.root.path, self._places[in_full(name)]) is None:
                raise NotHandedOver(
                    f"the scenario has no '{name}' to restore. Correct `restore`, or add it to the workspace"
                )
        is_guarded = check.programs == "image" and not check.image
        self._programs = ImagePrograms(fresh, search_path, left.root) if is_guarded else None

    @property
    def put_back(self) -> list[bytes]:
        """The agent's files that were left out, because they replace or shadow a program of the image."""
        return sorted(self._programs.refused) if self._programs else []

    def copy(self, living: Collection[int] | None, pace: Callable[[], None]) -> None:
        """`living` is None once the agent's container has ended. Until then, that is frozen during the copy.

        It names the processes whose sockets and open files the check is to share.
        """
        left, fresh = self._left, self._fresh
        in_use: list[bytes] = []

        def admits(path: bytes, status: os.stat_result) -> bool:
            if self._programs and not self._programs.admits(path, status):
                return False
            is_written = stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) in written
            # `uv run` holds a lock for as long as its program runs, and the check's own uv must open it too.
            is_written = is_written and not path.endswith((b"lock", b".pid"))
            if living and (is_written or stat.S_ISSOCK(status.st_mode)):
                in_use.append(path)
            return True

        with ExitStack() as stack:
            source = left.root.path
            if living is not None:
                stack.enter_context(left.engine.containers.paused(left.id))
                source = stack.enter_context(shared_mounts.unwatched_view(left))
            written = shared_mounts.open_for_writing(living or ())
            mirror = Mirror(left, source, fresh, self._spared, admits, pace)
            for top in self._taken(source) if self._check.image else (b"", _SHARED_MEMORY):
                make_way(fresh.root.path, top, fresh.root.ids.root)
                mirror.copy(top)
            for place in self._places.values():
                make_way(fresh.root.path, place, fresh.owner)
            self._give_workspace(source)
            if living:
                self._share(source, in_use)

    def plant(self, index: int, staged: Path | None) -> None:
        """Writes the check's own files. `staged` has each `from`, and `index` is the check's place in `checks`."""
        root, owner = self._fresh.root, self._fresh.owner
        files = enumerate(self._check.files.items())
        for place, entry, hidden in sorted(
            (self._places[in_full(name)], n, each) for n, (name, each) in files
        ):
            path = os.fsdecode(place)
            make_way(root.path, place, owner)
            remove(root.path + place)
            if hidden.text is not None:
                mode = 0o755 if hidden.text.startswith("#!") else 0o644
                with workspace.open_file(root, path, "replace", owner, mode) as file:
                    file.write(hidden.text.encode())
            elif hidden.from_ is not None:
                assert staged
                workspace.plant_copy(root, staged / slot(index, entry), path, owner)
            else:
                workspace.make_folder(root, path, owner)
        for place in self.reward_places:
            make_way(root.path, place, owner)
            remove(root.path + place)
            # The agent must not be able to keep the command from writing there.
            folder = root.path + place.rpartition(b"/")[0] + b"/"
            os.chown(folder, *owner)
            os.chmod(folder, stat.S_IMODE(os.stat(folder).st_mode) | stat.S_IRWXU)

    @property
    def reward_places(self) -> list[bytes]:
        reward = self._check.reward
        return [self._places[in_full(name)] for name in reward.file] if reward else []

    def _taken(self, source: bytes) -> Iterator[bytes]:
        """For another image: the workspace, `take`, and each top folder that is missing or empty in that image."""
        yield WORKSPACE.encode()
        yield from (os.fsencode(in_full(name)) for name in self._check.take)
        for path in (b"/" + name for name in sorted(set(os.listdir(source)) - _HOMES)):
            ours = status_of(self._fresh.root.path, path)
            is_free = ours is None or (
                stat.S_ISDIR(ours.st_mode) and not os.listdir(self._fresh.root.path + path)
            )
            if is_free and stat.S_ISDIR(os.lstat(source + path).st_mode):
                yield path

    def _give_workspace(self, source: bytes) -> None:
        """The check's user may be another than the agent's, which may also have dropped root."""
        owner, folder = self._fresh.owner, WORKSPACE.encode()
        if owner != self._left.owner or os.lstat(source + folder).st_uid != owner[0]:
            command = (b"chown", b"-hRP", b"%d:%d" % owner, self._fresh.root.path + folder)
            if subprocess.run(command, capture_output=True, timeout=_CHOWN_TIMEOUT_SECONDS).returncode:
                raise NotHandedOver("the workspace could not be given to the check's user")

    def _share(self, source: bytes, in_use: Collection[bytes]) -> None:
        if len(in_use) > _MAX_SHARED:
            raise NotHandedOver(f"the agent has over {_MAX_SHARED:,} sockets, and files open for writing")
        target = self._fresh.root.path
        for path in in_use:
            if (ours := status_of(target, path)) and not stat.S_ISDIR(ours.st_mode):
                shared_mounts.share(self._left, self._fresh, path)
        for path in (os.fsencode(in_full(name)) for name in self._check.follow):
            found = status_of(source, path), status_of(target, path)
            if not all(each and stat.S_ISDIR(each.st_mode) for each in found):
                raise NotHandedOver(
                    f"there is no folder {os.fsdecode(path)} to follow, or a link leads to it"
                )
            shared_mounts.share(self._left, self._fresh, path)
