"""Folding many paths into a few groups, by their folders."""

import os.path
from collections import defaultdict
from collections.abc import Sequence


def common_folder(paths: Sequence[str]) -> str:
    """With a slash at its end. It is empty for names that are no paths."""
    start = os.path.commonprefix(list(paths))  # noqa: RUF071
    return start[: start.rfind("/") + 1]


def fold(paths: Sequence[str], most: int) -> list[list[str]]:
    """At most so many groups. While there is room, the largest gives up its largest subfolder."""
    if len(paths) <= most:
        return [[path] for path in sorted(paths)]
    pending, whole = [sorted(paths)], list[list[str]]()
    while pending and (room := most - len(pending) - len(whole)) > 0:
        pending.sort(key=len)
        group = pending.pop()
        if len(largest := _largest_subfolder(group)) > 1 and len(group) > room + 1:
            taken = set(largest)
            pending += largest, [path for path in group if path not in taken]
        elif len(group) <= room + 1:
            whole += ([path] for path in group)
        else:
            whole.append(group)
    return sorted(pending + whole)


def _largest_subfolder(paths: Sequence[str]) -> list[str]:
    start, subfolders = len(common_folder(paths)), defaultdict(list)
    for path in paths:
        name, slash, _ = path[start:].partition("/")
        subfolders[name + slash].append(path)
    return max(subfolders.values(), key=len)
