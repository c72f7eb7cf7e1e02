"""Patterns over paths: `*` and `?` stay within one name, `**` spans names, and `dir/**` includes `dir`.

The agent chooses the text that is matched, so no match may take more than pattern times text steps.
"""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from sandbox.config.lookalikes import refuse_invisible

type _NameMatcher = Callable[[str], object]


@cache
def wildcard(pattern: str) -> _NameMatcher:
    """Matches a whole text, where only `*` and `?` are special. Brackets are common in file names."""
    if "*" not in pattern and "?" not in pattern:
        return pattern.__eq__
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match


class Glob:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    def matches(self, path: str) -> bool:
        return bool(_compiled(self._pattern)(_rooted(path)))

    def leads_through(self, folder: str) -> bool:
        """Whether that folder has to exist for some path to match."""
        own, names = (text.removeprefix("/").split("/") for text in (self._pattern, folder))
        way = own[: own.index("**")] if "**" in own else own[:-1]
        return len(names) <= len(way) and all(
            wildcard(step)(name) for step, name in zip(way, names, strict=False)
        )


class Homes(str):
    """The home of an agent that dropped root. In a pattern, `~` stands for `all` that it has had."""

    all: tuple[str, ...]

    @classmethod
    def of(cls, homes: tuple[str, ...]) -> "Homes":
        own = cls(homes[0])
        own.all = homes
        return own


class GlobList:
    """One list as a user wrote it. An entry with `!` excepts paths from this list only."""

    def __init__(self, patterns: Iterable[str], home: str = "/") -> None:
        sides: dict[bool, list[str]] = {False: [], True: []}
        homes = home.all if isinstance(home, Homes) else (home,)
        for pattern in patterns:
            meant = (expand_home(pattern.removeprefix("!"), each) for each in homes)
            sides[pattern.startswith("!")] += dict.fromkeys(meant)
        self.included, self.excepted = tuple(sides[False]), tuple(sides[True])
        self._includes, self._excepts = _any_of(self.included), _any_of(self.excepted)

    def matches(self, path: str) -> bool:
        path = _rooted(path)
        return bool(self._includes(path)) and not self._excepts(path)

    def matches_by(self, path: str, fits: Callable[[str], bool]) -> bool:
        """Whether the path matches through an entry that `fits`."""
        return self.matches(path) and any(fits(each) and Glob(each).matches(path) for each in self.included)

    def last_names(self, *, only_excepted: bool = False) -> Iterator[str]:
        """Of each pattern, the last part that not every name fits: `hooks` of `**/.git/hooks/*`."""
        for pattern in self.excepted + (() if only_excepted else self.included):
            yield from [name for name in pattern.split("/") if name.strip("*")][-1:]

    def most_open_names(self) -> int:
        """How many parts that any one name fits a pattern has at most. So many levels it can tell apart by depth."""
        patterns = (pattern.split("/") for pattern in self.excepted + self.included)
        return max((names.count("*") for names in patterns), default=0)

    def has_entry_in(self, folder: str) -> bool:
        return any(each.startswith(f"{folder}/") for each in self.included) and not self._excepts(folder)

    def leads_through(self, folder: str) -> bool:
        return any(Glob(each).leads_through(folder) for each in self.included) and not self._excepts(folder)


def expand_home(path: str, home: str) -> str:
    return (home.rstrip("/") + path[1:] or "/") if path == "~" or path.startswith("~/") else path


def refuse_other_dialects(pattern: str) -> None:
    """Refuses `{a,b}`, `[a-z]` and the like. They are plain text here, so such a prohibition would match nothing."""
    refuse_invisible(pattern)
    if re.search(r"[,;] *!?[/~]|, +!?\*", pattern):
        raise ValueError(f"'{pattern}' looks like several patterns. Write a list, like [/a, /b]")
    if re.search(r"\{[^{},]*,|\[[!^]?\w-\w[\]\w]", pattern):
        raise ValueError("only *, ? and ** are special in a pattern. List each alternative, or use *")
    if any("**" in name and name != "**" for name in pattern.removeprefix("!").split("/")):
        raise ValueError("** spans folders only as a whole name. Write it like /src/**/*.py, or use *")


def _name_regex(name: str) -> str:
    """Each `*` but the last takes the first place that fits and keeps it, so nothing is tried twice."""
    first, *rest = ("[^/]".join(map(re.escape, part.split("?"))) for part in name.split("*"))
    middle = "".join(f"(?>[^/]*?{part})" for part in rest[:-1])
    return f"(?>/{first}{middle}{f'[^/]*{rest[-1]}' if rest else ''}(?![^/]))"


def _regex(pattern: str) -> str:
    """For a path that starts with /. Each `**` but the last keeps its first fit too."""
    runs = [""]
    for name in pattern.removeprefix("/").split("/"):
        if name == "**":
            runs.append("")
        else:
            runs[-1] += _name_regex(name)
    first, *rest = runs
    middle = "".join(f"(?>(?:/[^/]*+)*?{run})" for run in rest[:-1])
    ending = "" if not rest else rf"(?:/[^/]*+)*?{rest[-1]}" if rest[-1] else ".*"
    return rf"{first}{middle}{ending}\Z"


@cache
def _compiled(pattern: str) -> Callable[[str], object]:
    return re.compile(_regex(pattern), re.DOTALL).match


@cache
def _any_of(patterns: tuple[str, ...]) -> Callable[[str], object]:
    """A pattern is compiled and tried only for a path that holds its longest piece of plain text."""
    pieces = [(max(re.split(r"[*?/]", pattern), key=len), pattern) for pattern in patterns]
    likely = re.compile("|".join(re.escape(piece) for piece, _ in pieces) if pieces else "(?!)").search
    return lambda path: (
        likely(path) and any(piece in path and _compiled(whole)(path) for piece, whole in pieces)
    )


def _rooted(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"
