"""Paths as programs pass them."""

import os
from pathlib import Path

from sandbox.errors import InputError

type StrPath = str | os.PathLike[str]


def path_text(given: StrPath) -> str:
    """Raises InputError for one that can name no file. `Path` would take an empty one for the working folder."""
    text = os.fsdecode(given)
    try:
        is_usable = bool(text) and b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_usable = False
    if not is_usable:
        raise InputError(f"{text!r} is not a path. Name a file or a folder")
    return text


def optional_path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(path_text(given))
