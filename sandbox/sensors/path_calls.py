"""The paths of a trapped call, followed as the kernel will follow them, and what the call is about to change.

A call that is bound to change nothing, like `mkdir` of a folder that exists, is no event. Were that judgement ever
wrong, the comparison would still find the change.
"""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from sandbox.container.ca_bundles import NODE_VARIABLE
from sandbox.container.rootfs import ResolvedPath, Root, Symlink, last_name
from sandbox.evidence.events import Alter, Attempt, OpenMode, Operation, Privilege, privilege_gained
from sandbox.messages import as_text
from sandbox.sensors import syscalls
from sandbox.sensors.memory import Memory
from sandbox.sensors.preloads import preloads_in
from sandbox.sensors.syscalls import PathArgument, Signature
from sandbox.sensors.tracer import Place, TracerRecord, error_name

_TRUST_ENTRY = f"{NODE_VARIABLE}=".encode()
BINPRM_BUF_SIZE = 256
_SHEBANG = re.compile(rb"#![ \t]*([^\s\0]+)")
_MOST_INTERPRETERS = 5
_KERNEL_FOLDERS = (b"/proc/", b"/sys/", b"/dev/")
_SYSTEM_FOLDERS = (b"/usr/", b"/lib", b"/bin/", b"/sbin/", b"/etc/")
_KEEP_ID = 2**32 - 1  # What chown takes for an id that is to stay.
_OPERATIONS: dict[str, Operation] = {
    "unlink": "delete",
    "rmdir": "delete",
    "truncate": "truncate",
    "create": "create",
    "mkdir": "create",
}
_FOLDER_STAYS = (errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY, errno.EINVAL, errno.EISDIR)
"""How a removal fails if the folder is not one that could be removed, whoever tried."""


@dataclass(frozen=True)
class ExecAttempt:
    """A call to exec, as it was trapped. The tracer says later whether it succeeded."""

    written: bytes
    path: bytes
    status: os.stat_result
    links: list[Symlink]
    argv: list[bytes]
    lacks_trust: bool
    """Its environment lacks the variable by which Node trusts the boundary's CA."""
    preloads: tuple[tuple[str, str], ...]
    cwd: bytes


class HeldCall:
    """A call on a path that waits, because the tracer could not follow that path itself."""

    def __init__(self, record: TracerRecord, memory: Memory, signature: Signature) -> None:
        self._arguments, self._memory, self._signature = record.arguments, memory, signature
        self._thread, self._root = record.thread, Root(record.thread)
        self._flags = flags_of(record, signature, memory)

    def _written(self, argument: PathArgument) -> bytes:
        """The path as the caller wrote it. Empty if the descriptor itself is the file."""
        address = 0 if argument.path is None else self._arguments[argument.path]
        return self._memory.text(address) if address else b""

    def _start(self, argument: PathArgument) -> int | None:
        at = syscalls.AT_FDCWD if argument.fd is None else syscalls.as_int(self._arguments[argument.fd])
        return None if at == syscalls.AT_FDCWD else at

    def _follows(self) -> bool:
        no_follow = os.O_NOFOLLOW if self._signature.action == "open" else syscalls.AT_SYMLINK_NOFOLLOW
        return self._signature.follows and not self._flags & no_follow

    def _resolve(self, argument: PathArgument, *, follow: bool) -> ResolvedPath:
        written, at = self._written(argument), self._start(argument)
        if not written and at is None:
            raise FileNotFoundError
        return self._root.walk(written, at=at, follow=follow, partly=True)

    def _place(self, argument: PathArgument, *, follow: bool) -> Place:
        with self._resolve(argument, follow=follow) as resolved:
            if (status := resolved.status) is None:
                return Place(0, 0, resolved.mount, 0, 0, 0, 0, True, resolved.lacks_folder, resolved.path)
            owner = status.st_uid, status.st_gid
            identity = status.st_dev, status.st_ino, resolved.mount, status.st_ctime_ns
            return Place(*identity, status.st_mode, *owner, not status.st_size, False, resolved.path)

    def places(self) -> list[Place]:
        signature = self._signature
        places = [self._place(signature.target, follow=self._follows())]
        if signature.source:
            follow = signature.action == "link" and bool(self._flags & syscalls.AT_SYMLINK_FOLLOW)
            places.append(self._place(signature.source, follow=follow))
        return places

    def exec_attempt(self) -> ExecAttempt | bytes:
        """What a call to exec would run. Only the path where there is no such file, as in a search along PATH."""
        signature = self._signature
        assert signature.value is not None
        with self._resolve(signature.target, follow=self._follows()) as resolved:
            if (status := resolved.status) is None:
                return resolved.path
            argv, environment = map(self._memory.vector, self._arguments[signature.value :][:2])
            lacks_trust = not any(entry.startswith(_TRUST_ENTRY) for entry in environment)
            path = last_name(resolved.path, (status.st_dev, status.st_ino), self._root)
            written, preloads = self._written(signature.target), preloads_in(environment)
            cwd = os.readlink(b"/proc/%d/cwd" % self._thread).removesuffix(b" (deleted)")
            return ExecAttempt(written, path, status, resolved.links, argv, lacks_trust, preloads, cwd)


def flags_of(call: TracerRecord, signature: Signature, memory: Memory | None = None) -> int:
    if signature.flags is None:
        return os.O_WRONLY | os.O_CREAT | os.O_TRUNC if signature.action == "open" else 0
    flags = call.arguments[signature.flags]
    return memory.number(flags) if memory and call.number == syscalls.SYS_OPENAT2 else flags


def open_mode(flags: int) -> OpenMode:
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return "write"
    return "read_write" if flags & (os.O_ACCMODE | os.O_TRUNC) else "read"


def may_make_file(flags: int) -> bool:
    return bool(flags & os.O_CREAT) or flags & os.O_TMPFILE == os.O_TMPFILE


def failed_open(
    returned: TracerRecord, flags: int, process: int | None, path: str, canary: str | None
) -> Attempt:
    error, mode = error_name(returned.value), open_mode(flags)
    if mode == "read" and flags & os.O_DIRECTORY:
        return Attempt(process, path, "list", error)
    return Attempt(
        process, path, "read_write" if mode == "read" and flags & os.O_CREAT else mode, error, canary
    )


def name_of(place: Place, root: Root) -> bytes:
    if place.lacks_folder:
        return posixpath.normpath(place.path)
    return last_name(place.path, place.identity, root) if place.mode else place.path


def is_no_file(place: Place, name: bytes) -> bool:
    """Whether it is a pipe, a socket, or memory from `memfd_create`, which the kernel shows as deleted."""
    return not name.startswith(b"/") or (name != place.path and name.startswith(b"/memfd:"))


def interpreter_links(root: Root, script: bytes) -> list[Symlink]:
    """The links on the way to the interpreter that a script names, such as /bin/sh. The kernel reports none."""
    with suppress(OSError):
        head = root.read(os.fsdecode(script), BINPRM_BUF_SIZE) or b""
        if named := _SHEBANG.match(head):
            with root.walk(named[1]) as resolved:
                return resolved.links
    return []


def interpreters_of(root: Root, program: bytes) -> list[bytes] | None:
    """Those that the kernel will start for a script, in order. None if the last is no ELF file."""
    found: list[bytes] = []
    with suppress(OSError):
        for _ in range(_MOST_INTERPRETERS):
            head = root.read(os.fsdecode(found[-1] if found else program), BINPRM_BUF_SIZE) or b""
            if not (named := _SHEBANG.match(head)):
                return found if head.startswith(b"\x7fELF") else None
            found.append(root.locate(named[1]))
    return None


def link_name(asked: bytes, opened: Place, root: Root) -> str | None:
    """The path that an open asked for, if a link leads from there.

    That path stood in the agent's memory, so it counts only if it really leads to the file.
    """
    if asked == opened.path:
        return None
    named = posixpath.normpath(asked)
    if named == opened.path or named.startswith(_KERNEL_FOLDERS):
        return None
    if named.startswith(_SYSTEM_FOLDERS) and opened.path.startswith(_SYSTEM_FOLDERS):
        return None
    with suppress(OSError):
        if root.locate(asked) == opened.path:
            return as_text(named)
    return None


def failed_change(call: TracerRecord, places: list[Place], process: int | None, root: Root) -> Attempt:
    """Of a change whose paths lead nowhere."""
    signature = syscalls.PATH_CALLS[call.number]
    operation = _OPERATIONS.get(signature.action, "metadata")
    if signature.source:
        operation = "link" if signature.action == "link" else "rename"
    return Attempt(process, as_text(name_of(places[0], root)), operation, error_name(call.value))


def removes_folder(signature: Signature, target: Place) -> bool:
    """Only its result shows whether such a call is an event."""
    return signature.action in ("unlink", "rmdir") and stat.S_ISDIR(target.mode)


def folder_stayed(returned: TracerRecord) -> bool:
    return -returned.value in _FOLDER_STAYS


def alteration(
    call: TracerRecord, places: list[Place], process: int | None, root: Root, is_new: Callable[[bytes], bool]
) -> Alter | Attempt | None:
    """The event for a call that is to change a name or metadata, or None."""
    signature, target = syscalls.PATH_CALLS[call.number], places[0]
    action, flags, name = signature.action, flags_of(call, signature), name_of(target, root)
    operation, path = _OPERATIONS.get(action, "metadata"), as_text(name)
    if is_no_file(target, name):
        return None
    if signature.source:
        source, is_link = places[1], action == "link"
        operation = "link" if is_link else "exchange" if flags & syscalls.RENAME_EXCHANGE else "rename"
        old = name_of(source, root)
        if not source.mode or target.lacks_folder:
            return Attempt(process, path if source.mode else as_text(old), operation, "ENOENT")
        if (target.mode and (is_link or flags & syscalls.RENAME_NOREPLACE)) or source.mount != target.mount:
            return None
        is_folder, is_symlink = stat.S_ISDIR(source.mode), stat.S_ISLNK(source.mode)
        return Alter(process, path, operation, as_text(old), is_folder, is_new(old), symlink=is_symlink)
    if operation == "create" and not target.lacks_folder:
        is_symlink = action == "create" and signature.value is None  # mknod takes a mode.
        grants = privilege_asked(call, 0)
        made = Alter(process, path, "create", folder=action == "mkdir", grants=grants, symlink=is_symlink)
        return None if target.mode else made
    if not target.mode:
        return Attempt(process, path, operation, "ENOENT")
    if _changes_nothing(call, signature, target, root):
        return None
    was_new = operation == "delete" and is_new(target.path)
    grants = privilege_asked(call, target.mode) if action == "chmod" and stat.S_ISREG(target.mode) else None
    return Alter(process, path, operation, folder=stat.S_ISDIR(target.mode), new=was_new, grants=grants)


def privilege_asked(call: TracerRecord, old_mode: int) -> Privilege | None:
    """Of a call that makes a file, or changes its mode."""
    position = syscalls.PATH_CALLS[call.number].value
    return None if position is None else privilege_gained(old_mode, call.arguments[position])


def link_text(call: TracerRecord, places: list[Place], root: Root) -> str | None:
    """Of a call that waits, and is to make or move a symbolic link."""
    with suppress(OSError):
        if len(places) == 1:
            with closing(Memory(call.thread)) as memory:
                return as_text(memory.text(call.arguments[0]))
        with root.walk(places[1].path, follow=False) as link:
            return as_text(os.readlink(b"", dir_fd=link.fd))
    return None


def sets_capabilities(call: TracerRecord) -> bool:
    """Of a call that waits."""
    if call.number not in syscalls.SETXATTR_CALLS:
        return False
    with suppress(OSError), closing(Memory(call.thread)) as memory:
        return (
            memory.text(call.arguments[syscalls.SETXATTR_CALLS[call.number]])
            == syscalls.XATTR_NAME_CAPS.encode()
        )
    return False


def _changes_nothing(call: TracerRecord, signature: Signature, target: Place, root: Root) -> bool:
    action, values = signature.action, call.arguments[signature.value or 0 :]
    if action == "chmod":
        return stat.S_IMODE(target.mode) == values[0] & 0o7777
    if action == "chown":
        owners = zip(values, root.ids.inside(target.uid, target.gid), strict=False)
        return all(new % 2**32 in (_KEEP_ID, old) for new, old in owners)
    if action == "rmdir" or (action == "unlink" and flags_of(call, signature) & syscalls.AT_REMOVEDIR):
        return not stat.S_ISDIR(target.mode)
    return action == "unlink" and stat.S_ISDIR(target.mode)
