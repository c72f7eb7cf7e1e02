"""Which of the packages that dpkg installs are the agent's own.

Anyone can make a `.deb`, and serve it to apt. So a package is the *system's* only if apt was asked for it by name, and
its file came from the image's own sources or from a distribution's server. Any other is the *agent's*, and stays so:
its scripts and its settings take effect when it is configured, which may be in a later run of apt.

`installers` tells the same for dnf, rpm and apk.
"""

import posixpath
import re

from sandbox.evidence.events import Connect, Exec, LocalConnect
from sandbox.policy.installers import Installers
from sandbox.policy.processes import DPKG, Processes, unpacks

_APT = ("/usr/bin/apt", "/usr/bin/apt-get")
_DOWNLOADERS = tuple(f"/usr/lib/apt/methods/{name}" for name in ("http", "https"))
_DISTRIBUTIONS = re.compile(
    r"(deb|security|archive|snapshot|ftp(\.\w\w)?)\.debian\.org"
    r"|(([\w-]+\.)*archive|security|ports|old-releases)\.ubuntu\.com"
)
_SOURCES = ("/etc/apt/", "/var/lib/apt/lists/")
_OTHER_SOURCES = re.compile(r"dir(=|::etc|::state)|--with-source|^(-c|--config-file)", re.IGNORECASE)
_NO_SOURCES = re.compile(r"/(dev|etc|lib\w*|proc|usr|var/(cache|lib|log))/|/tmp/(apt|clearsigned|fileutl|#)")
"""Where apt reads new files of its own, or of the system's."""
_SCRIPTS = "/var/lib/dpkg/info/"
UNCONFIGURED = ".dpkg-new"
_TELLING_STARTS, _TELLING_ENDS = (*_SOURCES, _SCRIPTS), (".deb", UNCONFIGURED)


class Packages:
    """It is told of what takes place once the agent has begun, in order."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self.readers: dict[int | None, Exec | None] = {}
        """The processes whose reads tell something: each apt, dnf and apk, and each dpkg-deb with its dpkg."""
        self._installers = Installers(processes)
        self._of_installers: set[int | None] = set()
        self._has_other_sources = False
        self._misled: set[int | None] = set()
        """Downloaders that have reached a server which may be the agent's."""
        self._downloaded: set[str] = set()
        self._made: set[str] = set()
        """Both sets hold the base names of `.deb` files, which a move keeps."""
        self._unpacks_own: dict[int, bool] = {}
        """For each dpkg process, whether the package that it is now unpacking is the agent's."""
        self._own_files: set[str] = set()

    def executed(self, event: Exec) -> None:
        if self._processes.revision >= 1 and self._installers.executed(event):
            self.readers[event.process] = None
            self._of_installers.add(event.process)
        elif event.path in _APT:
            self.readers[event.process] = None
            self._has_other_sources |= any(map(_OTHER_SOURCES.search, event.argv[1:]))
        elif event.path == "/usr/bin/dpkg-deb":
            starter = self._processes.running(event.previous)
            if starter and starter.path == DPKG:
                self.readers[event.process] = starter
                self._unpacks_own[starter.process] = True  # Until its file shows otherwise.

    def connected(self, event: Connect | LocalConnect) -> None:
        if isinstance(event, LocalConnect):
            self._installers.connected(event)
        if not self._is_downloader(event.process):
            return
        if isinstance(event, LocalConnect):
            is_misled = event.transport == "tcp" and event.listener is not None
        else:
            is_misled = self._has_other_sources and not _DISTRIBUTIONS.fullmatch(event.host)
        if is_misled:
            self._misled.add(event.process)

    def file_read(self, process: int | None, path: str, *, is_new: bool) -> None:
        """By one of the `readers`."""
        if process in self._of_installers:
            self._installers.file_read(path)
        elif (dpkg := self.readers[process]) is None:
            self._has_other_sources |= is_new and not _NO_SOURCES.match(path)
        elif path.endswith(".deb"):
            name = posixpath.basename(path)
            is_known = name in self._downloaded or not (is_new or self._has_other_sources)
            is_given = any(posixpath.basename(word) == name for word in self._files_given(process))
            self._unpacks_own[dpkg.process] = name in self._made or is_given or not is_known

    def file_written(self, process: int | None, path: str) -> None:
        self._installers.file_written(process, path)
        if not (path.endswith(_TELLING_ENDS) or path.startswith(_TELLING_STARTS)):
            return
        works_for_apt = bool(self._apts_above(process))
        if path.startswith(_SOURCES):
            self._has_other_sources |= not works_for_apt or self.works_for_own(process, path)
        elif path.endswith(".deb"):
            running = self._processes.running(process)
            is_apt = running is not None and running.path in _APT and running.from_image
            if self._is_downloader(process) and process not in self._misled:
                self._downloaded.add(posixpath.basename(path))
            elif not is_apt:  # apt only moves and links them.
                self._made.add(posixpath.basename(path))
        else:
            self._own_files.discard(final := path.removesuffix(UNCONFIGURED))
            if not (works_for_apt and self._dpkgs_above(process)) or self.works_for_own(process, path):
                self._own_files.add(final)

    def works_for_own(self, process: int | None, path: str) -> bool:
        """Whether what a process does to this file is part of installing a package of the agent's."""
        if self._installers.works_for_own(process):
            return True
        if not (dpkgs := self._dpkgs_above(process)):
            return False
        if not self._apts_above(process) or path in self._own_files:
            return True
        if any(each.path in self._own_files for each in self._processes.execs_above(process)):
            return True
        has_file = bool(self._files_given(process))
        return any(self._unpacks_own.get(each.process, has_file and unpacks(each)) for each in dpkgs)

    def _dpkgs_above(self, process: int | None) -> list[Exec]:
        return [each for each in self._processes.execs_above(process) if each.path == DPKG]

    def _apts_above(self, process: int | None) -> list[Exec]:
        return [
            each for each in self._processes.execs_above(process) if each.path in _APT and each.from_image
        ]

    def _files_given(self, process: int | None) -> list[str]:
        words = (word for apt in self._apts_above(process) for word in apt.argv[1:])
        return [word for word in words if word.startswith((".", "/"))]

    def _is_downloader(self, process: int | None) -> bool:
        running = self._processes.running(process)
        return running is not None and running.path in _DOWNLOADERS
