"""Matching a request's path.

Servers disagree on dot segments, encoded slashes, backslashes and `;` parameters, and the request is
forwarded byte for byte. So a path is allowed only if every reading of it is, and forbidden if any is.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator

from sandbox.spec.fields import Many
from sandbox.spec.globs import GlobList, refuse_other_dialects
from sandbox.spec.paths import something_to_except


def _without_dot_segments(path: str) -> str:
    """RFC 3986, section 5.2.4."""
    kept: list[str] = []
    names = path.split("/")[1:]
    for name in names:
        if name == "..":
            del kept[-1:]
        elif name != ".":
            kept.append(name)
    if names and names[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


_HABITS: tuple[Callable[[str], str], ...] = (
    unquote,
    _without_dot_segments,
    lambda path: re.sub(r"%2e", ".", path, flags=re.IGNORECASE),
    lambda path: re.sub(r";[^/]*", "", path),
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(r"//+", "/", path),
    lambda path: re.split(r"[#?\0]", path)[0],
)
_MOST_READINGS = 256


def without_query(target: str) -> str:
    return target.partition("?")[0]


@lru_cache(maxsize=1024)
def readings(target: str) -> frozenset[str] | None:
    """The decoded paths that some server would serve, or None if there are too many to consider."""
    found = {without_query(target)}
    fresh = set(found)
    while fresh:
        fresh = {habit(path) for path in fresh for habit in _HABITS} - found
        found |= fresh
        if len(found) > _MOST_READINGS:
            return None
    return frozenset(unquote(path) for path in found)


@cache
def _compiled(patterns: tuple[str, ...]) -> GlobList:
    return GlobList(unquote(pattern) for pattern in patterns)


def surely_matches(patterns: tuple[str, ...], target: str) -> bool:
    paths = readings(target)
    return paths is not None and all(map(_compiled(patterns).matches, paths))


def possibly_matches(patterns: tuple[str, ...], target: str) -> bool:
    paths = readings(target)
    return paths is None or any(map(_compiled(patterns).matches, paths))


def _pattern(pattern: str) -> str:
    refuse_other_dialects(pattern)
    if "://" in pattern and not pattern.startswith(("/", "!/")):
        raise ValueError("give the path alone, like /v1/**, with no scheme or host")
    if not pattern.removeprefix("!").startswith(("/", "**")):
        raise ValueError(f"a URL's path starts with /. Did you mean '/{pattern}'?")
    if (bare := re.split("[?#]", pattern)[0]) != pattern:
        raise ValueError(f"paths are matched without their query or fragment. Write '{bare}'")
    if re.search(r"/\{\w+\}", pattern):
        raise ValueError("a name in braces is plain text here. Write * for any one segment, like /orders/*")
    return pattern


def _no_exception(pattern: str) -> str:
    if pattern.startswith("!"):
        raise ValueError("! excepts paths from a list, and this is one path. Name the path that is meant")
    return pattern


UrlPath = Annotated[str, AfterValidator(_pattern)]
OneUrlPath = Annotated[UrlPath, AfterValidator(_no_exception)]
UrlPaths = Annotated[Many[UrlPath], AfterValidator(something_to_except)]
