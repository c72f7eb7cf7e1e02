"""Who the container's command runs as: `user[:group]`, looked up in the image as Docker would."""

import posixpath
from dataclasses import dataclass

from sandbox.container.id_maps import IdMaps, Owner
from sandbox.container.rootfs import Root
from sandbox.errors import InputError

_MAX_TABLE_BYTES = 16 * 2**20
_MAX_ID = 2**31 - 1


@dataclass(frozen=True)
class ContainerUser:
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


def find_user(root: Root, wanted: str) -> ContainerUser:
    """A number needs no entry. Only a user who is named without a group gets its further groups."""
    user, _, group = wanted.partition(":")
    groups = _table(root, "/etc/group", 4)
    accounts = (row for row in _table(root, "/etc/passwd", 6) if _is_id(row[3]))
    account = next((row for row in accounts if _is_meant(row, user or "0")), None)
    if account is None and not _is_id(user or "0"):
        raise _absent(f"user '{user}'")
    uid, gid, home = (int(account[2]), int(account[3]), account[5]) if account else (int(user or 0), 0, "/")
    if group:
        number = next((row[2] for row in groups if _is_meant(row, group)), group)
        if not _is_id(number):
            raise _absent(f"group '{group}'")
        return ContainerUser(uid, int(number), (int(number),), home or "/")
    further = [int(row[2]) for row in groups if account and account[0] in row[3].split(",")]
    return ContainerUser(uid, gid, tuple(dict.fromkeys([gid, *further])), home or "/")


def owner_on_host(user: ContainerUser, ids: IdMaps) -> Owner:
    """Raises InputError if the container lacks one of its ids. An engine that maps them usually gives 65,536."""
    owner = ids.on_host(user.uid, user.gid)
    if owner is None or any(ids.groups.on_host(group) is None for group in user.groups):
        raise InputError(
            f"the user {user.uid}:{user.gid}, or a group of it, is outside the ids that this engine gives a container. "
            "Set agent.user to a lower number, or widen the engine's ranges in /etc/subuid and /etc/subgid"
        )
    return owner


def accounts(root: Root) -> dict[int, tuple[str, ContainerUser]]:
    """Each account's name and user, without its further groups. Of two with one number, the first counts."""
    rows = [row for row in _table(root, "/etc/passwd", 6) if _is_id(row[3])]
    return {
        int(row[2]): (
            row[0],
            ContainerUser(int(row[2]), int(row[3]), (), posixpath.normpath(posixpath.join("/", row[5]))),
        )
        for row in reversed(rows)
    }


def _table(root: Root, path: str, columns: int) -> list[list[str]]:
    lines = (root.read(path, _MAX_TABLE_BYTES) or b"").decode(errors="replace").splitlines()
    rows = (line.strip().split(":") + [""] * columns for line in lines)
    return [row for row in rows if _is_id(row[2])]


def _is_id(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= _MAX_ID


def _is_meant(row: list[str], wanted: str) -> bool:
    return int(row[2]) == int(wanted) if _is_id(wanted) else row[0] == wanted


def _absent(what: str) -> InputError:
    return InputError(f"agent.user is not in the image, which has no {what}. Use a number, like 1000")
