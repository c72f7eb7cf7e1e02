"""Whether a repository's new file of settings is a copy of the user's, or was written during the trial."""

import posixpath
import re
from functools import cached_property

from sandbox.evidence.events import Alter, Change, CopiedSettings, Exec, Write
from sandbox.policy import git_settings
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import git_words
from sandbox.timeline.events import Events

_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|zip|7z)$")
_COPY_FROM_A_PIPE = {"tar", "bsdtar", "cpio", "rsync"}


class GitCopies:
    """A copy can pass through any number of folders, so all of the trial's new settings are taken together."""

    def __init__(self, events: Events, processes: Processes, home: str) -> None:
        self._events, self._processes, self._home = events, processes, home

    def could_bring(self, setting: str) -> bool:
        """From revision 3 on, the boundary has compared the contents. Before, it goes by who wrote them."""
        if self._processes.revision >= 3:
            return any(setting in event.names for event in self._events.of(CopiedSettings))
        return setting.lower() not in self._given_to_git and not self._is_any_by_hand

    @cached_property
    def _given_to_git(self) -> set[str]:
        planted = (git_settings.planted_by(event, None) for event in self._events.of(Exec))
        return {setting.lower() for setting in planted if setting}

    @cached_property
    def _is_any_by_hand(self) -> bool:
        events = self._events
        moves = (each for each in events.of(Alter) if each.source and not self._is_own(each.source))
        made = [*events.of(Write), *moves]
        old = {change.path for change in events.of(Change) if change.before}
        written = {
            (each.process, each.path) for each in made if each.path not in old and self._is_own(each.path)
        }
        copiers = {
            process
            for _, process, path in events.opens
            if (self._is_own(path) and (process, path) not in written) or _ARCHIVE.search(path)
        }
        return any(process not in copiers and not self._is_git_or_unpacks(process) for process, _ in written)

    def _is_own(self, path: str) -> bool:
        """Whether it is a repository's folder, or its file of settings."""
        return path.endswith("/.git") or (
            "/.git/" in path and git_settings.is_settings_file(path, self._home)
        )

    def _is_git_or_unpacks(self, process: int | None) -> bool:
        running = self._processes.running(process)
        return running is not None and (
            git_words(running) is not None or posixpath.basename(running.path or "") in _COPY_FROM_A_PIPE
        )
