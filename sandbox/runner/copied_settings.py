"""Recording which of git's settings in a new repository are the user's own.

A run does not hold the user's files of settings, which can have a login in them. So they are compared here.
"""

import os
from collections.abc import Iterable

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Change, CopiedSettings
from sandbox.messages import from_text
from sandbox.policy import git_settings

_MAX_BYTES = 2**20


def read_settings(root: Root, path: str) -> bytes | None:
    """None if the file is not there, or is too large."""
    try:
        content = root.read(os.fsdecode(from_text(path)), _MAX_BYTES + 1)
    except OSError:
        return None
    return content if content is not None and len(content) <= _MAX_BYTES else None


def copied_settings(root: Root, new_files: Iterable[Change], users_files: Iterable[bytes]) -> CopiedSettings:
    """`users_files` are the contents of the repositories' settings from before the agent started."""
    users = {each for content in users_files for each in git_settings.planted_in(content)}
    copied: set[str] = set()
    others: set[str] = set()
    for change in new_files:
        content = read_settings(root, change.path)
        planted = set(git_settings.planted_in(content or b""))
        names = {key for key, _ in planted}
        if not (change.after and change.after.content):
            names.add(git_settings.UNREAD)
        (copied if content is not None and planted <= users else others).update(names)
    return CopiedSettings(tuple(sorted(copied - others)))
