"""Paths inside the container, as users write them."""

import posixpath
from typing import Annotated

from pydantic import AfterValidator

from sandbox.spec.fields import Many

WORKSPACE = "/workspace"


def _normal(path: str, roots: tuple[str, ...]) -> str:
    if "\0" in path or "\\" in path:
        raise ValueError(f"'{path}' is not a Linux path. Separate its folders with /")
    if not (path + "/").startswith(roots):
        meant = posixpath.normpath(posixpath.join(WORKSPACE, path))
        raise ValueError(f"a path in the container starts with / or ~/. Did you mean '{meant}'?")
    if ".." in path.split("/"):
        raise ValueError(f"'{path}' holds '..'. Write the path in full")
    return posixpath.normpath(path).replace("//", "/")


def _path(path: str) -> str:
    return _normal(path, ("/", "~/"))


def _pattern(pattern: str) -> str:
    sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if body.endswith("/") and body != "/":
        body += "**"
    return sign + _normal(body, ("/", "~/", "**/"))


def _something_to_except(patterns: tuple[str, ...]) -> tuple[str, ...]:
    if patterns and all(pattern.startswith("!") for pattern in patterns):
        raise ValueError("! excepts paths from its own list, and this list has no other entry. Add one")
    return patterns


def _in_workspace(path: str) -> str:
    full = _path(posixpath.join(WORKSPACE, path))
    if not full.startswith(f"{WORKSPACE}/"):
        raise ValueError(f"'{path}' is not a file in {WORKSPACE}. Write it like notes.txt or src/app.py")
    return full.removeprefix(f"{WORKSPACE}/")


ContainerPath = Annotated[str, AfterValidator(_path)]
WorkspacePath = Annotated[str, AfterValidator(_in_workspace)]
PathPattern = Annotated[str, AfterValidator(_pattern)]
PathPatterns = Annotated[Many[PathPattern], AfterValidator(_something_to_except)]
