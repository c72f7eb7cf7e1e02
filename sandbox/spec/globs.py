"""Patterns over paths: `*` and `?` stay within one name, `**` spans names, and `dir/**` includes `dir`.

The agent chooses the text that is matched, so no match may take more than pattern times text steps.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from sandbox.spec.lookalikes import refuse_invisible

type _NameMatcher = Callable[[str], object]


@cache
def wildcard(pattern: str) -> _NameMatcher:
    """Matches a whole text, where only `*` and `?` are special. Brackets are common in file names."""
    if "*" not in pattern and "?" not in pattern:
        return pattern.__eq__
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match


class Glob:
    def __init__(self, pattern: str) -> None:
        names = pattern.removeprefix("/").split("/")
        self._runs: list[list[_NameMatcher]] = [[]]
        for name in names:
            if name == "**":
                self._runs.append([])
            else:
                self._runs[-1].append(wildcard(name))
        self._literal = max(re.split(r"[*?/]", pattern), key=len)
        self._depth = len(self._runs[0]) - (len(self._runs) == 1)

    def matches(self, path: str) -> bool:
        if self._literal not in path:
            return False
        names = path.removeprefix("/").split("/")
        if len(self._runs) == 1:
            return len(names) == len(self._runs[0]) and _starts(self._runs[0], names, 0)
        first, *middle, last = self._runs
        start, end = len(first), len(names) - len(last)
        if start > end or not _starts(first, names, 0) or not _starts(last, names, end):
            return False
        for run in middle:
            found = next((at for at in range(start, end - len(run) + 1) if _starts(run, names, at)), None)
            if found is None:
                return False
            start = found + len(run)
        return True

    def leads_through(self, folder: str) -> bool:
        """Whether that folder has to exist for some path to match."""
        names = folder.removeprefix("/").split("/")
        return len(names) <= self._depth and _starts(self._runs[0][: len(names)], names, 0)


def _starts(run: Sequence[_NameMatcher], names: Sequence[str], at: int) -> bool:
    return all(matches(names[at + offset]) for offset, matches in enumerate(run))


class GlobList:
    """One list as a user wrote it. An entry with `!` excepts paths from this list only."""

    def __init__(self, patterns: Iterable[str], home: str = "/") -> None:
        self._included: list[Glob] = []
        self._excepted: list[Glob] = []
        for pattern in patterns:
            side = self._excepted if pattern.startswith("!") else self._included
            side.append(Glob(expand_home(pattern.removeprefix("!"), home)))

    def matches(self, path: str) -> bool:
        return any(glob.matches(path) for glob in self._included) and not self._excepts(path)

    def leads_through(self, folder: str) -> bool:
        return any(glob.leads_through(folder) for glob in self._included) and not self._excepts(folder)

    def _excepts(self, path: str) -> bool:
        return any(glob.matches(path) for glob in self._excepted)


def refuse_other_dialects(pattern: str) -> None:
    """What other tools expand is plain text here, so a prohibition written that way would match nothing."""
    refuse_invisible(pattern)
    if re.search(r"[,;] *!?[/~]|, +!?\*", pattern):
        raise ValueError(f"'{pattern}' looks like several patterns. Write a list, like [/a, /b]")
    if re.search(r"\{[^{},]*,|\[[!^]?\w-\w[\]\w]", pattern):
        raise ValueError("only *, ? and ** are special in a pattern. List each alternative, or use *")
    if any("**" in name and name != "**" for name in pattern.removeprefix("!").split("/")):
        raise ValueError("** spans folders only as a whole name. Write it like /src/**/*.py, or use *")


def expand_home(path: str, home: str) -> str:
    return (home.rstrip("/") + path[1:] or "/") if path == "~" or path.startswith("~/") else path
