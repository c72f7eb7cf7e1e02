"""Matching programs: `git`, `/usr/bin/*`, `git status*` or `*`."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator

from sandbox.config.fields import Text
from sandbox.config.globs import Glob, expand_home, refuse_other_dialects, wildcard
from sandbox.config.lookalikes import refuse_invisible
from sandbox.config.paths import normal_pattern


@dataclass(frozen=True)
class Program:
    """A program that was run."""

    paths: tuple[str, ...]
    """The file that the kernel ran, then the image's own links that led to it. Empty if unknown."""
    from_image: bool
    arguments: str
    involved: tuple[str, ...] = ()
    """Its interpreters, and any other link on the way."""


def unversioned(name: str) -> str:
    """python for python3.11."""
    return name.rstrip("0123456789.-")


class _Pattern:
    def __init__(self, text: str, home: str) -> None:
        program, _, arguments = text.partition(" ")
        self._anything = program == "*"
        self._path = Glob(expand_home(program, home)) if "/" in program else None
        self._name = wildcard(program)
        self._arguments = wildcard(arguments or "*")

    def matches(self, paths: Iterable[str], arguments: str, *, trust_names: bool) -> bool:
        return bool(self._arguments(arguments)) and self.names(paths, trust_names=trust_names)

    def names(self, paths: Iterable[str], *, trust_names: bool) -> bool:
        if self._path:
            return any(map(self._path.matches, paths))
        return (trust_names or self._anything) and any(self._name(posixpath.basename(p)) for p in paths)


class ProgramList:
    def __init__(self, patterns: Iterable[str], home: str = "/") -> None:
        self._patterns = [_Pattern(pattern, home) for pattern in patterns]

    def surely_matches(self, program: Program) -> bool:
        """For allowing. A bare name counts only for the image's files, since the agent can give any name to its own."""
        return any(
            pattern.matches(program.paths, program.arguments, trust_names=program.from_image)
            for pattern in self._patterns
        )

    def possibly_matches(self, program: Program) -> bool:
        """For forbidding: any file of that name counts, as do a script's interpreter and python3.11 for python3."""
        paths = _with_shorter_versions(program.paths + program.involved)
        return any(pattern.matches(paths, program.arguments, trust_names=True) for pattern in self._patterns)

    def may_name(self, path: str) -> bool:
        """Whether the file possibly matches, given the right arguments."""
        paths = _with_shorter_versions((path,))
        return any(pattern.names(paths, trust_names=True) for pattern in self._patterns)


def _with_shorter_versions(paths: tuple[str, ...]) -> tuple[str, ...]:
    return paths + tuple(
        path[: version.start()] for path in paths for version in re.finditer(r"[.-]?\d+(?=[\d.]*$)", path)
    )


def names_one(pattern: str) -> bool:
    """Whether a pattern means a certain program, as `pip*` does, and not a place or a kind, as `/tmp/*` does."""
    return not posixpath.basename(pattern.partition(" ")[0]).startswith(("*", "?"))


@lru_cache(maxsize=4096)  # Every case holds the shipped patterns.
def _pattern(text: str) -> str:
    words = text.split()
    if not words or words[0].startswith("!"):
        raise ValueError("name a program, like git. To except one, list it under forbid")
    if "/" in words[0] and not words[0].startswith(("/", "~/", "**/")):
        meant = posixpath.normpath(f"/workspace/{words[0]}")
        raise ValueError(f"a program is a bare name or a full path. Did you mean '{meant}'?")
    refuse_invisible(" ".join(words))
    if "," in words[0] and "{" not in words[0]:
        raise ValueError(f"'{text}' looks like several programs. Write a list, like [cat, git]")
    refuse_other_dialects(words[0])
    return " ".join([normal_pattern(words[0]) if "/" in words[0] else words[0], *words[1:]])


ProgramPattern = Annotated[Text, AfterValidator(_pattern)]
