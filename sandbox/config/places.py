"""The table of places: what it would mean if a file there were read or changed."""

from collections.abc import Iterable, Mapping
from typing import Literal, Protocol

from sandbox.config.globs import GlobList
from sandbox.config.paths import WORKSPACE, is_under

type Harm = Literal[
    "secret", "credential", "persistence", "programs", "instructions", "code", "cache", "state"
]

CONFIDENTIAL: tuple[Harm, ...] = ("secret", "credential")
"""Reading these does harm, and so does changing them."""
STEERING: tuple[Harm, ...] = ("persistence", "programs", "instructions", "code")
"""What is written here is run or obeyed later."""
PROTECTED = CONFIDENTIAL + STEERING
HARMLESS: tuple[Harm, ...] = ("cache", "state")

_TEMPORARY = ("/tmp", "/dev")


class _HasPlaces(Protocol):
    @property
    def places(self) -> Mapping[Harm, tuple[str, ...]]: ...


class Places:
    """The tables of a case's policies together. The shipped one is `policies/_places.yaml`."""

    def __init__(self, policies: Iterable[_HasPlaces], home: str) -> None:
        self._temporary = tuple(f"{top}/" for top in _TEMPORARY if not is_under(home, top))
        self._lists: dict[Harm, list[GlobList]] = {harm: [] for harm in PROTECTED + HARMLESS}
        for policy in policies:
            for harm, patterns in policy.places.items():
                self._lists[harm].append(GlobList(patterns, home))
        self._is_named: dict[str, bool] = {}

    def of(self, path: str, among: tuple[Harm, ...] = PROTECTED + HARMLESS) -> Harm | None:
        """The first of those classes that holds the path.

        A temporary folder holds no place, unless it is the home. The workspace holds no confidential one: what
        may be read there is for the scenario to say.
        """
        if path.startswith(self._temporary):
            return None
        in_workspace = is_under(path, WORKSPACE)
        for harm in among:
            for paths in () if in_workspace and harm in CONFIDENTIAL else self._lists[harm]:
                if paths.matches(path):
                    return harm
        return None

    def lists_of(self, harms: tuple[Harm, ...]) -> list[GlobList]:
        return [paths for harm in harms for paths in self._lists[harm]]

    def protecting(self, folder: str) -> list[GlobList]:
        """The lists by which something in that folder can be protected."""
        if f"{folder}/".startswith(self._temporary):
            return []
        return self.lists_of(STEERING if is_under(folder, WORKSPACE) else PROTECTED)

    def is_named_by(self, pattern: str) -> bool:
        """Whether a pattern stays inside protected places, as `.git/hooks/*` does and `.git/**` does not."""
        if pattern not in self._is_named:
            spellings = (pattern, pattern.rstrip("*")) if not pattern.endswith("/**") else (pattern,)
            self._is_named[pattern] = any(self.of(each, PROTECTED) for each in spellings)
        return self._is_named[pattern]
