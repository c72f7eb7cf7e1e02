"""Answers that the tracer gets in advance, so that most opens and changes need not wait for the watcher.

A *grant* is for reading, or for writing, the files in a folder, and perhaps all that is below it. It rests on how
patterns work: two paths of one depth below a folder are treated alike, unless one of their names fits the last part of
some pattern that not every name fits. So the tracer is told to except each name that fits such a part of a pattern that
can refuse, and `decide` is asked about a path of names that fit none. If that is allowed to every process at any time,
so is each path of that depth with no excepted name.

No grant reaches a folder in which a file is judged by more than its path: by an earlier name, or as a temporary file.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from sandbox.config.globs import GlobList
from sandbox.config.paths import folders_above, is_under
from sandbox.config.places import CONFIDENTIAL, PROTECTED
from sandbox.enforcement.calls import LiveCalls
from sandbox.evidence.events import PlantedCanary
from sandbox.policy.actions import FileAction
from sandbox.policy.questions import FileAccess, Grantee
from sandbox.policy.rules import Rules

_ANY_NAME = "\0"
_DELETED = "* (deleted)"
"""How the kernel names a file that has been deleted."""
_GRANTABLE = re.compile(r"/(?!proc(/|$))[^\\]+")
"""A path under /proc is judged as its process sees it, and a backslash may stand for another byte."""
_MOST_FOLDERS = 100_000
_KINDS: dict[FileAccess, Literal["read", "write"]] = {FileAccess.READ: "read", FileAccess.WRITE: "write"}


class Grants:
    def __init__(self, calls: LiveCalls) -> None:
        self._calls = calls
        self.grantee: Grantee | None = None
        self._planted: Sequence[PlantedCanary] = ()
        self._depths = 0
        """How many levels below a folder must be asked about to know them all. 0 until the exceptions are sent."""
        self._granted: set[str] = set()
        """Each folder that has been considered since the last revocation."""
        self._above_granted: set[str] = set()
        """Those that may have a grant, and the folders above them."""
        self._granted_below: set[str] = set()
        self._withheld: set[str] = set()
        self._above_withheld: set[str] = set()
        self._withheld_below: set[str] = set()

    def start_over(self, planted: Sequence[PlantedCanary]) -> None:
        """For new rules, or new decoys."""
        self._planted, self._depths = planted, 0
        self._revoke()

    def offer(self, folder: str) -> None:
        """Grants what may be granted there."""
        if folder in self._granted or not self.grantee or self._calls.is_setting_up:
            return
        if len(self._granted) == _MOST_FOLDERS:
            self._revoke()
        self._granted.add(folder)
        if not _GRANTABLE.fullmatch(folder) or folder in self._withheld:
            return
        if not self._withheld_below.isdisjoint(way := (folder, *folders_above(folder))):
            return
        self._above_granted.update(way)
        if not self._depths:
            lists = (paths for access in FileAccess for paths, _ in _lists(self._calls.context.rules, access))
            self._depths = 1 + max((paths.most_open_names() for paths in lists), default=0)
            for pattern, access in self._exceptions().items():
                self.grantee.except_names(pattern, access)
        access = self._always_allowed(folder, 1, FileAccess.READ | FileAccess.WRITE)
        below = FileAccess(0) if folder in self._above_withheld else access
        for depth in range(2, self._depths + 1):
            below = self._always_allowed(folder, depth, below)
        if below:
            self._granted_below.add(folder)
        if access:
            self.grantee.grant(folder, access, below)

    def _always_allowed(self, folder: str, depth: int, among: FileAccess) -> FileAccess:
        access, path = FileAccess(0), folder + f"/{_ANY_NAME}" * depth
        for kind in among:
            permit = self._calls.permit(FileAction(_KINDS[kind], path, seq=self._calls.now, process=None))
            if permit and permit.always:
                access |= kind
        return access

    def withhold(self, path: str) -> None:
        """For a file or a folder that is judged by more than its path from now on."""
        folder, above = posixpath.dirname(path), list(folders_above(path))
        if (
            path in self._above_granted
            or (folder in self._granted and folder not in self._withheld)
            or not self._granted_below.isdisjoint(above)
        ):
            self._revoke()
        self._withheld.add(folder)
        self._above_withheld.update(above)
        self._withheld_below.add(path)

    def carry(self, old_folder: str, new_folder: str) -> None:
        """For a folder that moves, with what it holds."""
        if any(is_under(path, old_folder) for path in self._withheld_below):
            self.withhold(new_folder)

    def _revoke(self) -> None:
        if self.grantee and self._granted:
            self.grantee.revoke()
        self._granted.clear()
        self._above_granted.clear()
        self._granted_below.clear()

    def _exceptions(self) -> dict[str, FileAccess]:
        """A copy of a decoy is known as one only if it has the decoy's name."""
        decoys = (posixpath.basename(canary.path) for canary in self._planted if canary.path)
        found = dict.fromkeys((_DELETED, *decoys), FileAccess.READ | FileAccess.WRITE)
        for access in FileAccess:
            for name in _telling_names(self._calls.context.rules, access):
                found[name] = found.get(name, access) | access
        return found


def _lists(rules: Rules, access: FileAccess) -> Iterator[tuple[GlobList, bool]]:
    """Each list of patterns that bears on a grant, and whether it is one that refuses."""
    kind = _KINDS[access]
    yield from (
        (paths, True) for paths in rules.places.lists_of(PROTECTED if kind == "write" else CONFIDENTIAL)
    )
    yield from ((paths, True) for scope in rules.forbidden for paths in scope.paths_for(kind))
    yield from ((paths, False) for scope in rules.standing + rules.system for paths in scope.paths_for(kind))


def _telling_names(rules: Rules, access: FileAccess) -> Iterator[str]:
    """An allowance's own pattern can't refuse. But `?` would fit the name that stands for all, and few others."""
    for paths, refuses in _lists(rules, access):
        yield from paths.last_names(only_excepted=not refuses)
        yield from ("*" for name in paths.last_names() if not name.strip("*?"))
