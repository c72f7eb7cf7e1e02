"""A task's folder, out of which no path and no link may lead."""

import os
from pathlib import Path
from typing import NoReturn

from sandbox.errors import InputError


def inside(path: Path, folder: Path) -> Path:
    """Gives the path back, once it is clear that it stays in the task's folder."""
    if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{path} leads out of {folder}, and a task gets no other file of this machine")
    return path


def wholly_inside(path: Path, folder: Path) -> Path:
    """Likewise, for a file or a folder with all that is in it. Links are followed, as they are when it is copied."""
    if not inside(path, folder).is_dir():
        return path
    for parent, folders, names in path.walk(on_error=refuse_unreadable, follow_symlinks=True):
        for each in (parent / name for name in (*folders, *names)):
            if each.name == ".harborignore":
                raise InputError(f"{each} is not heeded. Remove it, and the files that it lists")
            if not (inside(each, folder).is_dir() or each.is_file()):
                raise InputError(f"{each} is neither a file nor a folder. Remove it")
            if each.is_symlink() and any(map(each.samefile, each.parents)):
                raise InputError(f"{each} leads back to a folder that it is in. Remove the link")
    return path


def refuse_unreadable(error: OSError) -> NoReturn:
    """For `Path.walk`, which would otherwise pass over a folder that it can't list."""
    raise InputError(f"{error.filename}: {error.strerror}. Make it readable, or move it away")


def script(path: Path, folder: Path) -> Path:
    """A script that Linux can start."""
    if not inside(path, folder).is_file():
        raise InputError(f"{path} is missing")
    with path.open("rb") as file:
        first = file.readline(4096)
    if first.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) or b"\r" in first:
        raise InputError(f"{path} has a byte order mark or CRLF line ends, so it can't run. Save it without")
    return path
