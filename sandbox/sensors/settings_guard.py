"""An enforced trial's changes to the files under `housekeeping.settings`.

A new text may be moved into place once, if it only adds allowed settings. Its maker may still have it open, so a file
that holds anything else at the trial's end is put back as it was.
"""

from collections.abc import Iterator
from contextlib import suppress

from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Undone
from sandbox.policy import toml_settings
from sandbox.policy.questions import Enforcer
from sandbox.sensors import small_files
from sandbox.sensors.small_files import SmallFile


class SettingsGuard:
    def __init__(self, root: Root, enforcer: Enforcer) -> None:
        self._root, self._enforcer = root, enforcer
        self._replaced: dict[str, tuple[SmallFile | None, SmallFile]] = {}
        """What each file was, and what was moved into its place."""

    def lets_change(self, event: Alter, *, replaces: bool) -> bool:
        """Of a change that would be refused."""
        path = event.path
        if not (event.operation == "rename" and event.new_source and event.source):
            return False
        if path in self._replaced or self._enforcer.has_let_be_made(path):
            return False
        old, new = small_files.read(self._root, path), small_files.read(self._root, event.source)
        if new is None or (replaces and old is None):
            return False
        if old and (old.status.st_uid, old.status.st_gid) != (new.status.st_uid, new.status.st_gid):
            return False
        if toml_settings.widens_rights(old.status.st_mode if old else None, new.status.st_mode):
            return False
        settings = toml_settings.gained(old.content if old else b"", new.content)
        if not (settings and self._enforcer.allows_write(path, event.process, settings=settings)):
            return False
        self._replaced[path] = old, new
        return True

    def undo_the_rest(self) -> Iterator[Undone]:
        """Once every process is dead."""
        for path, (old, new) in self._replaced.items():
            now = small_files.read(self._root, path)
            if (now and now.content == new.content) or self._enforcer.has_let_be_made(path):
                continue
            # Whatever stays is in the comparison, and so is a finding that was not blocked.
            with suppress(OSError):
                small_files.put_back(self._root, path, old)
                yield Undone(path, is_settings_file=True)
