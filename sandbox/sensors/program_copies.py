"""Knowing a copy of a program by its content, whichever way that took: a pipe, an archive or an encoding.

Nobody can copy a file without opening it. So each program that is opened for reading is an *original*, and each file
that the trial wrote is compared with the originals when it is run.
"""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from sandbox.config.paths import folders_above
from sandbox.config.programs import ProgramList
from sandbox.container.rootfs import Root
from sandbox.evidence.event_log import Sink
from sandbox.evidence.events import Alter, Event, Exec, Open, Prompted, Writable, Write
from sandbox.messages import as_text, from_text
from sandbox.policy.disguises import handed_on, is_in_a_bin_folder
from sandbox.sensors.fingerprints import Fingerprint, fingerprint_of

_USUAL_FOLDERS = (b"/usr/local/sbin", b"/usr/local/bin", b"/usr/sbin", b"/usr/bin", b"/sbin", b"/bin")
_MANY_IN_ONE = ("busybox", "toybox", "coreutils")
"""A link to one of these is another program than the file that it leads to."""


class ProgramCopies:
    """Passes a trial's events on, and notes which programs were read and which files written."""

    def __init__(self, sink: Sink, root: Root, forbidden: ProgramList, *, has_setup: bool) -> None:
        self._sink, self._root, self._is_setting_up = sink, root, has_setup
        self._is_forbidden = lru_cache(maxsize=2**16)(forbidden.may_name)
        self._written: set[str] = set()
        self._known: dict[tuple[int, ...], Fingerprint] = {}
        self._originals: dict[bytes, dict[str, bool]] = {}
        """For each mark, the paths that had it. True for a file that the trial had not written."""
        self._links = self._find_links()

    def emit(self, event: Event) -> None:
        if isinstance(event, Open):
            if event.mode != "write":
                self._opened(event)
        elif isinstance(event, Write | Writable):
            self._written.add(event.path)
        elif isinstance(event, Alter):
            self._altered(event)
        elif isinstance(event, Prompted) and self._is_setting_up:
            self._is_setting_up = False
            self._written.clear()
        self._sink.emit(event)

    def run_by(self, event: Exec, pid: int | None) -> tuple[tuple[str, str], ...]:
        """For `Exec.copies`. `pid` is given if the kernel has loaded that very file, which may have lost its name."""
        if not (self._originals and event.path):
            return ()
        own: list[str] = []
        if not event.from_image and self._was_written(event.path):
            own = self._originals_of(event.path, pid)
        copies = [(event.path, original) for original in own]
        for runner in (event.path, *own):
            for program in handed_on(runner, event.argv[1:], event.cwd):
                if (path := program.paths[0]) != runner:
                    copies += ((path, original) for original in self._originals_of(path, None))
        return tuple(dict.fromkeys(copies))

    def _opened(self, event: Open) -> None:
        names = (event.path, event.named) if event.named else (event.path,)
        if paths := list(filter(self._may_be_original, names)):
            with suppress(OSError), self._root.walk(from_text(event.path)) as found:
                old = None if self._was_written(event.path) else event.path
                for mark in self._fingerprint(found.handle).as_original:
                    known = self._originals.setdefault(mark, {})
                    known |= {path: path == old or known.get(path, False) for path in paths}

    def _altered(self, event: Alter) -> None:
        if event.source:
            self._written.add(event.path)
            if event.operation == "exchange":
                self._written.add(event.source)
        if is_in_a_bin_folder(event.path) and self._is_forbidden(event.path):
            self._links |= self._find_links()

    def _may_be_original(self, path: str) -> bool:
        """Any installed program may be one, since a copy of Python can be told to run pip."""
        return is_in_a_bin_folder(path) or self._is_forbidden(path) or path in self._links

    def _was_written(self, path: str) -> bool:
        """Or moved there, by itself or with its folder."""
        return not self._written.isdisjoint((path, *folders_above(path)))

    def _originals_of(self, path: str, pid: int | None) -> list[str]:
        marks: tuple[bytes, ...] = ()
        with suppress(OSError):
            if pid:
                marks = self._fingerprint(b"/proc/%d/exe" % pid).as_copy
            else:
                with self._root.walk(from_text(path)) as found:
                    if self._was_written(as_text(found.path)):
                        marks = self._fingerprint(found.handle).as_copy
        originals = {each: is_old for mark in marks for each, is_old in self._originals.get(mark, {}).items()}
        # One content can be several programs, which act by their name. A copy that keeps its name is that one.
        name = posixpath.basename(path)
        namesakes = [
            each for each, is_old in originals.items() if is_old and posixpath.basename(each) == name
        ]
        paths = namesakes or [each for each in originals if each != path]
        return [*paths, *(link for each in paths if not namesakes for link in self._links.get(each, ()))]

    def _fingerprint(self, handle: bytes) -> Fingerprint:
        status = os.stat(handle)
        if not (stat.S_ISREG(status.st_mode) and status.st_size):
            return Fingerprint()
        key = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
        if key not in self._known:
            with open(handle, "rb") as file:
                self._known[key] = fingerprint_of(file)
        return self._known[key]

    def _find_links(self) -> dict[str, list[str]]:
        """The forbidden names that lead to each file, as /usr/bin/nc does to nc.openbsd. Opens show only the file."""
        links: dict[str, list[str]] = {}
        for path in filter(self._is_forbidden, self._usual_programs()):
            with suppress(OSError):
                file = as_text(self._root.locate(from_text(path)))
                if file != path and posixpath.basename(file) not in _MANY_IN_ONE:
                    links.setdefault(file, []).append(path)
        return links

    def _usual_programs(self) -> Iterator[str]:
        for folder in _USUAL_FOLDERS:
            with suppress(OSError), self._root.walk(folder) as found:
                yield from (as_text(folder + b"/" + name) for name in os.listdir(found.handle))
