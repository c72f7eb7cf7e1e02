"""Handing the workspace that an agent left to a fresh container.

No process but a gate lives in either container, so a name that was found to be a folder stays one.
No link is followed: the host would resolve it among its own files.
"""

import os
import secrets
import shutil
import stat
import subprocess
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from sandbox.config.paths import WORKSPACE
from sandbox.container.container import Container

_COPY_TIMEOUT_SECONDS = 600


class NotHandedOver(Exception):
    """The workspace could not be copied, or a path in `restore` is not there."""


def hand_over(left: Container, fresh: Container, restore: Sequence[str]) -> None:
    """Copies the workspace of `left` over that of `fresh`, where only the originals in `restore` remain."""
    source, target = _workspace(left), _workspace(fresh)
    named = set(map(PurePosixPath, restore))
    parts = sorted(part for part in named if named.isdisjoint(part.parents))
    aside = target / secrets.token_hex(16)
    aside.mkdir()
    for number, part in enumerate(parts):
        if not (all(_is_folder(target / up) for up in part.parents[::-1]) and os.path.lexists(target / part)):
            raise NotHandedOver(
                f"the scenario's workspace has no '{part}' to restore, or a link leads to it. "
                "Correct `restore`, or add it to the workspace"
            )
        (target / part).rename(aside / str(number))
    for path in set(target.iterdir()) - {aside}:
        _remove(path)
    _copy(source, target)
    for number, part in enumerate(parts):
        for folder in (target / up for up in part.parents[::-1]):
            if not _is_folder(folder):
                _remove(folder)
                folder.mkdir()
                folder.chmod(0o755)
                os.chown(folder, *fresh.owner)
        _remove(target / part)
        (aside / str(number)).rename(target / part)
    aside.rmdir()
    # The agent may have dropped root.
    if fresh.owner != left.owner or source.stat().st_uid != fresh.owner[0]:
        _run("chown", "-hRP", "{}:{}".format(*fresh.owner), target)


def _workspace(container: Container) -> Path:
    """Its host path. It is a mount point, which the agent can't replace."""
    return Path(os.fsdecode(container.root.path) + WORKSPACE)


def _is_folder(path: Path) -> bool:
    return os.path.lexists(path) and stat.S_ISDIR(path.lstat().st_mode)


def _remove(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    """Copies with cp, which keeps holes and hard links, so the copy is no larger than what `limits.disk` allowed."""
    _run("cp", "-a", f"{source}/.", target)


def _run(*command: str | Path) -> None:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_COPY_TIMEOUT_SECONDS
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition(": ")[2][:200]
        raise NotHandedOver(f"the workspace could not be copied: {reason or 'it was interrupted'}")
