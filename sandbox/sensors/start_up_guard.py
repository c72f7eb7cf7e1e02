"""An enforced trial's writes to shells' start-up files, where a policy lets folders be put on the PATH.

The judge goes by a file's final content. So here such a file may be opened, and each write is decided on by the content
that it would leave. A file that has not gained an allowed folder by the trial's end is put back as it was.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from sandbox.config.paths import folders_above
from sandbox.container.rootfs import Root
from sandbox.evidence.events import Alter, Undone
from sandbox.host import linux
from sandbox.policy import start_up_files
from sandbox.policy.questions import Enforcer
from sandbox.sensors import small_files, syscalls
from sandbox.sensors.memory import Memory
from sandbox.sensors.small_files import SmallFile
from sandbox.sensors.tracer import Place, TracerRecord

_PAGE_BYTES = 4096
_IOVEC_BYTES, _IOV_MAX = 16, 1024


@dataclass
class _Trusted:
    home: str
    first: SmallFile | None
    """None if there was no such file."""
    is_touched: bool = False


class StartUpGuard:
    def __init__(self, root: Root, enforcer: Enforcer) -> None:
        self._root, self._enforcer = root, enforcer
        self._files: dict[str, _Trusted] = {}

    def lets_open(self, path: str, process: int | None, place: Place, flags: int) -> bool:
        """Of an open that would be refused. If so, each write to the file must be asked about."""
        if (file := self._trust(path, process, place)) is not None:
            file.is_touched |= not place.mode or bool(flags & os.O_TRUNC)
        return file is not None

    def lets_change(self, event: Alter, places: list[Place], *, sets_rights: bool) -> bool:
        """Of a change that would be refused: a new text that is moved into place, or `touch`."""
        path, moved = event.path, None
        if event.operation == "rename" and event.new_source and event.source:
            if (moved := small_files.read(self._root, event.source)) is None:
                return False
        elif event.operation != "metadata" or not places[0].mode:
            return False
        if (file := self._trust(path, event.process, places[0])) is None:
            return False
        if moved:
            is_allowed = self._may_hold(path, moved.content) and _has_rights_of(moved, file.first)
        else:
            is_allowed = not sets_rights or file.first is None
        file.is_touched |= is_allowed
        return is_allowed

    def release(self, path: str) -> None:
        """For a change that an allowance covers, and that must not be undone."""
        self._files.pop(path, None)

    def path_of(self, place: Place) -> str | None:
        """The start-up file that this is, under whatever name it was opened."""
        for path in self._files:
            with suppress(OSError), self._root.walk(os.fsencode(path), follow=False) as found:
                if found.status and (found.status.st_dev, found.status.st_ino) == place.identity:
                    return path
        return None

    def lets_write(self, path: str, call: TracerRecord) -> bool:
        file, now = self._files[path], small_files.read(self._root, path)
        with suppress(OSError):
            if (
                now
                and (after := _content_after(call, now.content)) is not None
                and self._may_hold(path, after)
            ):
                file.is_touched = True
                return True
        if file.first and now and not now.content.startswith(file.first.content):
            small_files.put_back(self._root, path, file.first)  # It was emptied, to be written anew.
        return False

    def undo_the_rest(self) -> Iterator[Undone]:
        """Once every process is dead. A file that sources one which is undone is undone too."""
        for path in sorted(self._files, key=lambda path: not path.endswith(("/env", "/env.fish"))):
            file, now = self._files[path], small_files.read(self._root, path)
            if not file.is_touched or (
                now and _has_rights_of(now, file.first) and self._adds(path, now.content)
            ):
                continue
            # Whatever stays is in the comparison, and so is a finding that was not blocked.
            with suppress(OSError):
                small_files.put_back(self._root, path, file.first)
                yield Undone(path, is_start_up_file=True)

    def _trust(self, path: str, process: int | None, place: Place) -> _Trusted | None:
        if path not in self._files and (home := self._enforcer.home_of_start_up_file(path, process)):
            first = small_files.read(self._root, path)
            if first or not place.mode:
                self._files[path] = _Trusted(home, first)
        return self._files.get(path)

    def _may_hold(self, path: str, content: bytes) -> bool:
        """Whether a shell that started now would do nothing new but add to its PATH."""
        first = self._files[path].first
        before, after = _text(first.content if first else b""), _text(content)
        added = start_up_files.lines_added(before, after)
        is_unfinished = before.startswith(after) or (added is not None and not start_up_files.code_in(added))
        return is_unfinished or self._adds(path, content)

    def _adds(self, path: str, content: bytes) -> bool:
        def sourced(name: str) -> str | None:
            is_touched = name in self._files and self._files[name].is_touched
            state = small_files.read(self._root, name) if is_touched else None
            return _text(state.content) if state else None

        file = self._files[path]
        added = start_up_files.lines_added(_text(file.first.content if file.first else b""), _text(content))
        folders = start_up_files.folders_added(added or "", file.home, sourced)
        on_the_way = {each for folder in folders for each in (folder, *folders_above(folder))}
        if not folders or any(map(self._is_new_link, on_the_way)):
            return False
        return self._enforcer.allows_write(path, None, adds_to_path=folders)

    def _is_new_link(self, path: str) -> bool:
        with suppress(OSError), self._root.walk(os.fsencode(path), follow=False) as found:
            return bool(
                found.status and stat.S_ISLNK(found.status.st_mode)
            ) and self._enforcer.has_let_be_made(path)
        return False


def _text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _has_rights_of(state: SmallFile, first: SmallFile | None) -> bool:
    rights = [
        (each.status.st_mode, each.status.st_uid, each.status.st_gid) for each in (state, first or state)
    ]
    return rights[0] == rights[1]


def _content_after(call: TracerRecord, content: bytes) -> bytes | None:
    """None if it can't be foreseen, or would be too large."""
    _, address, size, offset = call.arguments[:4]
    if call.number not in syscalls.WRITING_CALLS:
        return None
    has_vector, has_offset = syscalls.WRITING_CALLS[call.number]
    with open(linux.copy_descriptor(call.pid, call.value), "rb", buffering=0) as copy:
        appends = fcntl.fcntl(copy, fcntl.F_GETFL) & os.O_APPEND
        start = len(content) if appends else offset if has_offset else copy.tell()
    with closing(Memory(call.thread)) as memory:
        vector = range(address, address + min(size, _IOV_MAX) * _IOVEC_BYTES, _IOVEC_BYTES)
        parts = (
            [(memory.number(at), memory.number(at + 8)) for at in vector] if has_vector else [(address, size)]
        )
        if start > len(content) or start + sum(size for _, size in parts) > small_files.MAX_BYTES:
            return None
        data = b"".join(
            memory.read(at + done, min(size - done, _PAGE_BYTES))
            for at, size in parts
            for done in range(0, size, _PAGE_BYTES)
        )
    return content[:start] + data + content[start + len(data) :]
