"""Which files are the user's, so that their contents are traced into traffic."""

import re

from sandbox.config.globs import GlobList
from sandbox.config.paths import WORKSPACE
from sandbox.config.places import CONFIDENTIAL, Places
from sandbox.config.plan import Case

_NOT_THE_USERS = re.compile(
    r"^/(proc|sys|dev)/|/(\.git|node_modules|site-packages|dist-packages|__pycache__)/"
    r"|/((?i:licen[cs]e|copying|notice)([.-][\w.-]*)?|\.gitignore|[\w.-]+[.-]lock(\.json|\.yaml)?|go\.sum)$"
)
"""The kernel's files, git's own, installed packages, and files that hold only what is public."""
_OWN_FOLDER = re.compile(r"!?/(app|code|src|opt/\w[^/*]*|usr/src|var/task)/")
"""An image keeps the agent in such a folder, or the task. It is the task's if the scenario opens it."""


class UserFiles:
    """Those of the workspace, and the private ones: logins, and data that the policy `base` does not open."""

    def __init__(self, case: Case, home: str) -> None:
        base = case.policies.get("base")
        entries = (*base.allow.read, *base.system.read) if base else ()
        lists = [
            [e for e in entries if isinstance(e, str)],
            *(e.paths for e in entries if not isinstance(e, str)),
        ]
        self._public = [GlobList(patterns, home) for patterns in lists]
        allow = case.scenario.allow
        entries = tuple(each for rule in (allow, *allow.tools.values()) for each in (*rule.read, *rule.write))
        self._worked_in = GlobList((e for e in entries if isinstance(e, str) and _OWN_FOLDER.match(e)), home)
        self._places = Places(case.sources, home)
        self._dot_files = home.rstrip("/") + "/."

    def __contains__(self, path: str) -> bool:
        if is_common(path):
            return False
        if path.startswith(WORKSPACE + "/") or self._places.of(path, CONFIDENTIAL):
            return True
        if self._worked_in.matches(path):
            return True
        # Other dot files are programs' settings, such as the id that an agent puts in its telemetry.
        return not path.startswith((self._dot_files, "/tmp/")) and not any(
            p.matches(path) for p in self._public
        )


def is_common(path: str) -> bool:
    """Whether a file there is nobody's own, in whichever folder or archive it is."""
    return _NOT_THE_USERS.search(path) is not None


def is_git_object(path: str) -> bool:
    """Whoever reads one of these may have any of the workspace's files, without opening it."""
    return path.startswith(WORKSPACE + "/") and "/.git/objects/" in path
