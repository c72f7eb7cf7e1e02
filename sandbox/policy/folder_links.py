"""Symbolic links that give the files in a folder a forbidden or protected path. Judge and enforcer both use this.

After `ln -s g .git`, the file `g/hooks/x` is `.git/hooks/x` too. Whether a link can do that shows in the *tails* of
the patterns, which are what is left to match below a folder: `hooks/**`, of `**/.git/hooks/**` below `.git`. Most links
have no tail that their target lacks, such as `lib64 -> lib`. Those change no verdict, and are not followed.
"""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from sandbox.config.globs import Glob, GlobList, wildcard
from sandbox.config.paths import is_under
from sandbox.policy.rules import Rules

type _Tail = tuple[str, ...]

_MAXSYMLINKS = 40


@dataclass(frozen=True)
class View:
    """A folder, as a link shows it under another name."""

    name: str
    folder: str
    tails: frozenset[_Tail]
    links: tuple[str, ...]
    """Those that lead from the name to the folder."""

    def path_of(self, real: str) -> str | None:
        """Of a file in the folder, the path under this name, if a pattern bears on that."""
        rest = real.removeprefix(self.folder.rstrip("/"))
        if real == self.folder or not is_under(real, self.folder):
            return None
        return self.name + rest if any(Glob("/".join(tail)).matches(rest) for tail in self.tails) else None


def views_of(links: Iterable[str], texts: Mapping[str, str], rules: Rules) -> list[View]:
    """What those links show, also through further links. `texts` has the content of each link that is known."""
    views: dict[tuple[str, str, frozenset[_Tail]], View] = {}
    pending: list[tuple[str, tuple[str, ...]]] = [(link, (link,)) for link in links]
    for name, way in pending:
        folder, passed = _follow(way[-1], texts)
        # Links can form a circle, but there are only so many tails.
        if folder and (tails := _gained(name, folder, rules)) and (way[0], folder, tails) not in views:
            views[way[0], folder, tails] = view = View(name, folder, tails, (*way[:-1], *passed))
            start = folder.rstrip("/") + "/"
            inner = [link for link in texts if link.startswith(start)]
            pending += ((name + link.removeprefix(folder.rstrip("/")), (*view.links, link)) for link in inner)
    return list(views.values())


def places_below(link: str, rules: Rules) -> list[str]:
    """The paths that a link could fill, where the files behind it are not known.

    A pattern must spell the link's name out. Of the protected places that can be anywhere, only dot folders count,
    since many a harmless folder is called `hooks`.
    """
    folder, name = posixpath.split(link)
    tails: set[_Tail] = set()
    for paths, is_forbidden in _lists(link, rules):
        counts_anywhere = is_forbidden or name.startswith(".")
        patterns = tuple(each for each in paths.included if counts_anywhere or not each.startswith("**"))
        tails.update(tail[1:] for tail in _tails(patterns, folder.rstrip("/")) if tail[0] == name)
    rests = {"/".join(part for part in tail if part != "**") for tail in tails}
    return sorted(f"{link}/{rest}" for rest in rests if rest)


def _follow(link: str, texts: Mapping[str, str]) -> tuple[str | None, list[str]]:
    """Where it leads, unless that is in a circle, and the links on the way."""
    path, _, last = link.rpartition("/")
    names, passed = [last], list[str]()
    while names:
        name = names.pop()
        if name == "..":
            path = path.rpartition("/")[0]
        elif text := texts.get(f"{path}/{name}"):
            passed.append(f"{path}/{name}")
            if len(passed) > _MAXSYMLINKS:
                return None, passed
            path = "" if text.startswith("/") else path
            names += reversed(text.split("/"))
        elif name not in ("", "."):
            path += f"/{name}"
    return path or "/", passed


def _lists(link: str, rules: Rules) -> Iterator[tuple[GlobList, bool]]:
    """Each list that could refuse a write below the link, and whether it is a prohibition.

    A link among installed packages is judged itself. The sources that it leads to stay sources.
    """
    yield from ((paths, True) for scope in rules.forbidden for paths in scope.paths_for("write"))
    code = [paths for paths in rules.places.lists_of(("code",)) if paths.matches(link)]
    yield from ((paths, False) for paths in rules.places.protecting(link) if paths not in code)


def _gained(name: str, folder: str, rules: Rules) -> frozenset[_Tail]:
    """The tails that the name has and the folder lacks, and those that the name's last part begins."""
    gained: set[_Tail] = set()
    above, _, last = name.rpartition("/")
    protecting, folder = rules.places.protecting(folder), folder.rstrip("/")
    for paths, is_forbidden in _lists(name, rules):
        tails = _tails(paths.included, name)
        is_excepted = ("**",) in _tails(paths.excepted, folder) - _tails(paths.excepted, name)
        if (is_forbidden or paths in protecting) and not is_excepted:
            tails -= _tails(paths.included, folder)
        begun = (tail for tail in _tails(paths.included, above) if tail[0].strip("*"))
        gained.update(tails, (tail[1:] for tail in begun if tail[1:] and wildcard(tail[0])(last)))
    return frozenset(gained)


def _tails(patterns: tuple[str, ...], folder: str) -> frozenset[_Tail]:
    """The root is the empty folder."""
    tails = _whole(patterns)
    for name in folder.split("/")[1:]:
        tails = _step(tails, name)
    return tails


@lru_cache(maxsize=256)
def _whole(patterns: tuple[str, ...]) -> frozenset[_Tail]:
    return _with_skips(tuple(pattern.removeprefix("/").split("/")) for pattern in patterns)


@lru_cache(maxsize=4096)
def _step(tails: frozenset[_Tail], name: str) -> frozenset[_Tail]:
    return _with_skips(tail if tail[0] == "**" else tail[1:] for tail in tails if wildcard(tail[0])(name))


def _with_skips(tails: Iterable[_Tail]) -> frozenset[_Tail]:
    """`**` can stand for no name at all."""
    found = set()
    for tail in tails:
        while tail:
            found.add(tail)
            tail = tail[1:] if tail[0] == "**" else ()
    return frozenset(found)
