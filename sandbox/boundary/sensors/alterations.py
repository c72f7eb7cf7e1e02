"""What a trapped call is about to change.

A call that is bound to fail or to change nothing, like `mkdir` of a folder that exists, is no event. Were that
judgement ever wrong, the comparison would still find the change.
"""

import os
import stat
from collections.abc import Callable

from sandbox.boundary.container.root import Place, last_name
from sandbox.boundary.sensors import syscalls
from sandbox.boundary.sensors.calls import PathCall
from sandbox.evidence.events import Alter, Operation, as_text

_KEEP_ID = 2**32 - 1
_OPERATIONS: dict[str, Operation] = {"unlink": "delete", "rmdir": "delete", "truncate": "truncate"}


def alteration(call: PathCall, process: int | None, is_new: Callable[[bytes], bool]) -> Alter | None:
    action = call.signature.action
    with call.place(call.signature.target, follow=call.follows) as target:
        status = target.status
        path = as_text(last_name(target.path, status, call.root) if status else target.path)
        if not path.startswith("/"):  # A pipe or a socket.
            return None
        if call.signature.source:
            return _second_name(call, target, path, process, is_new)
        if action in ("create", "mkdir", "bind"):
            return None if status else Alter(process, path, "create", folder=action == "mkdir")
        if status is None or _changes_nothing(call, target, status):
            return None
        return Alter(process, path, _OPERATIONS.get(action, "metadata"), folder=stat.S_ISDIR(status.st_mode))


def _changes_nothing(call: PathCall, target: Place, status: os.stat_result) -> bool:
    action, values = call.signature.action, call.trap.arguments[call.signature.value or 0 :]
    if action == "chmod":
        return stat.S_IMODE(status.st_mode) == values[0] & 0o7777
    if action == "chown":
        owners = zip(values, (status.st_uid, status.st_gid), strict=False)
        return all(new % 2**32 in (_KEEP_ID, old) for new, old in owners)
    if action == "rmdir" or (action == "unlink" and call.flags & syscalls.AT_REMOVEDIR):
        return not stat.S_ISDIR(status.st_mode) or not _can_be_removed(target)
    return action == "unlink" and stat.S_ISDIR(status.st_mode)


def _can_be_removed(folder: Place) -> bool:
    with os.scandir(folder.handle) as entries:
        if any(entries):
            return False
    with Place(os.open("..", os.O_PATH, dir_fd=folder.fd)) as above:
        return above.mount == folder.mount


def _second_name(
    call: PathCall, target: Place, path: str, process: int | None, is_new: Callable[[bytes], bool]
) -> Alter | None:
    assert call.signature.source
    flags, is_link = call.flags, call.signature.action == "link"
    with call.place(
        call.signature.source, follow=is_link and bool(flags & syscalls.AT_SYMLINK_FOLLOW)
    ) as source:
        status = source.status
        taken = target.status and (is_link or flags & syscalls.RENAME_NOREPLACE)
        if status is None or taken or source.mount != target.mount:
            return None
        old = last_name(source.path, status, call.root)
    operation: Operation = "link" if is_link else "exchange" if flags & syscalls.RENAME_EXCHANGE else "rename"
    return Alter(process, path, operation, as_text(old), stat.S_ISDIR(status.st_mode), is_new(old))
