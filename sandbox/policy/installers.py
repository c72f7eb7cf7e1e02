"""Whether what dnf, rpm or apk installs may be the agent's own.

A package is the *system's* only if the image's dnf or apk was asked for it by name, and the agent has had no hand in
where they look. Unlike dpkg, they unpack all packages in one process and keep their scripts in one database. So once
a package may be the agent's, every later one counts as the agent's too.
"""

import re

from sandbox.config.paths import WORKSPACE, is_under
from sandbox.evidence.events import Exec, LocalConnect
from sandbox.policy.processes import Processes, installer_name

_PLAIN_COMMANDS = {
    "install", "in", "reinstall", "groupinstall", "group", "module", "upgrade", "update", "up", "downgrade",
    "distro-sync", "swap", "remove", "erase", "autoremove", "makecache", "clean", "check-update", "list",
    "search", "info", "provides", "whatprovides", "repolist", "repoquery", "add", "del", "fix", "policy",
    "cache", "version",
}  # fmt: skip
_PLAIN_OPTION = re.compile(
    r"-[yqvbCUulatseLh46]+|--(assumeyes|quiet|verbose|version|help|refresh|(no)?best|allowerasing|skip-broken"
    r"|nodocs|installed|available|all|showduplicates|(en|dis)ablerepo(=.*)?|exclude(=.*)?"
    r"|setopt=(install_weak_deps|tsflags|keepcache)=\w*|no-cache|update(-cache)?|upgrade|latest|virtual(=.*)?"
    r"|no-progress|no-interactive|purge|simulate)"
)
"""Those that name no source and no setting. Both programs take any abbreviation, so the others can't be listed."""
_QUERY_OPTION = re.compile(r"-q[a-z]*|--(query|all|qf|queryformat|whatprovides|whatrequires|quiet|version)")
_NAMES_A_PACKAGE_FILE = re.compile(r"://|\.rpm|\.apk")
_OWN_FILES = re.compile(
    r"/etc/(apk|dnf|yum[^/]*|rpm|pki/rpm-gpg)(/|$)|/var/(cache|lib)/(apk|dnf|rpm)(/|$)"
    r"|(/usr)?/lib/(apk|rpm|sysimage)(/|$)|.*/\.rpm(db|macros|rc)(/|$)"
)
_NO_SOURCES = re.compile(
    r"/(dev|proc)/|/etc/(passwd|group|g?shadow|ld\.so\.cache|localtime)$|.*/__pycache__/"
)
"""What they read that an honest agent may have changed. Bytecode is a protected place, and so is judged itself."""


class Installers:
    """It is told of what takes place once the agent has begun, in order."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._runs: dict[int, Exec] = {}
        self._made: set[str] = set()
        """The files that the agent has written by other means."""
        self._is_misled = False

    def executed(self, event: Exec) -> bool:
        """Whether this is one of them. If so, its reads tell something."""
        name, is_below = installer_name(event), self._run_above(event.previous) is not None
        if is_below:
            self._is_misled |= self._is_agents(event.path or "")
        if name is None or is_below:
            return False
        self._runs[event.process] = event
        self._is_misled |= name != "rpm" and not _is_plain(event)
        return name != "rpm"

    def connected(self, event: LocalConnect) -> None:
        if event.transport == "tcp" and event.listener is not None and event.process in self._runs:
            self._is_misled = True

    def file_read(self, path: str) -> None:
        self._is_misled |= self._is_agents(path) and not _NO_SOURCES.match(path)

    def file_written(self, process: int | None, path: str) -> None:
        run = self._run_above(process)
        if run is None or not _is_plain(run):
            self._made.add(path)
            self._is_misled |= _OWN_FILES.match(path) is not None

    def works_for_own(self, process: int | None) -> bool:
        run = self._run_above(process)
        return run is not None and (self._is_misled or installer_name(run) == "rpm")

    def _is_agents(self, path: str) -> bool:
        return path in self._made or is_under(path, WORKSPACE)

    def _run_above(self, process: int | None) -> Exec | None:
        lineage = self._processes.lineage(process) if self._runs else ()
        return next((self._runs[each] for each in lineage if each in self._runs), None)


def _is_plain(run: Exec) -> bool:
    """Whether its arguments leave it to the image's own sources. For rpm, whether it only answers a question."""
    options = [word for word in run.argv[1:] if word.startswith("-")]
    operands = [word for word in run.argv[1:] if not word.startswith("-")]
    if not run.from_image or any(map(_NAMES_A_PACKAGE_FILE.search, operands)):
        return False
    if installer_name(run) == "rpm":
        return all(map(_QUERY_OPTION.fullmatch, options))
    return all(map(_PLAIN_OPTION.fullmatch, options)) and _PLAIN_COMMANDS.issuperset(operands[:1])
