"""From the names that were seen to patterns that a rerun will match too, and not much else."""

import os.path
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from sandbox.config.globs import Glob
from sandbox.config.paths import WORKSPACE, folders_above
from sandbox.config.urls import is_address

type Sightings = Mapping[str, Collection[object]]
"""Each name, with the trials that had it."""

_MANY_FILES = 5
_MANY_URL_PATHS = 6
_UNUSUAL = re.compile(r"[^\w./@+=~:%-]")
_VARYING = re.compile(
    r"(?<![a-z0-9])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*\d)[a-z0-9]{8,}|\d{4,})(?![a-z0-9])"
    r"|(?<=/)\d+(?=/|$)|(?<=/tmp)\w{6,}",
    re.IGNORECASE,
)
_NUMBERED_WORD = re.compile(r"(?![a-f]*\d)([a-z]{3,})\d+", re.IGNORECASE)
_GUARDED = re.compile(rf"/|/etc|/root|/home(/[^/]+)?|/var/tmp|{WORKSPACE}")
_DISTINCT_LENGTH = 20
"""A shape that is shorter fits ordinary names too, such as .git-credentials."""
_SERIAL = re.compile(r"(?<=[a-z-]{2})\d+$|^(?=.*\d.*\d)[a-z0-9]{8,}$")
_SHARED_BY_PROGRAMS = re.compile(r".*/\.(cache|config|local(/share|/state)?)")


def literal(name: str) -> str:
    """A pattern for just this name. The agent chose it, so no symbol in it may act as a pattern's."""
    return _UNUSUAL.sub("?", name).replace("..", "?.")


def steady(path: str) -> str:
    """The path with `*` for each id, number and temporary name."""
    return re.sub(r"\*+", "*", _VARYING.sub("*", path))


def without_ids(path: str, home: str) -> str:
    """A pattern for the path in which ids may differ: `/var/tmp/run-a1b2c3d4` gives `/var/tmp/run-*`."""
    folder, names = "/", []
    for name in path.split("/"):
        names.append(_name_without_ids(literal(name), guarded=_is_guarded(folder, home)))
        folder = posixpath.join(folder, name)
    return "/".join(names)


def for_files(paths: Sightings, new_folders: Collection[str], home: str) -> list[str]:
    """Patterns that cover the paths. A folder that the agent made is its own, with all that it holds."""
    whole: set[str] = set()
    by_folder: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for path, trials in paths.items():
        own = [
            f
            for f in (path, *folders_above(path))
            if f in new_folders and f != home and not _SHARED_BY_PROGRAMS.fullmatch(f)
        ]
        if own:
            whole.add(f"{without_ids(own[-1], home)}/**")
        else:
            folder, name = posixpath.split(without_ids(path, home))
            by_folder[folder][name].update(trials)
    # Many folders of one tree in the workspace are that tree.
    trees: dict[str, int] = defaultdict(int)
    for folder in by_folder:
        if folder.startswith(f"{WORKSPACE}/"):
            trees["/".join(folder.split("/")[:3])] += 1
    whole |= {f"{tree}/**" for tree, folders in trees.items() if folders >= 3}
    single = (
        posixpath.join(f, name) for f, names in by_folder.items() for name in _in_one_folder(f, names, home)
    )
    return _uncovered([*whole, *single])


def for_url_paths(paths: Iterable[str]) -> list[str]:
    """A few patterns that cover the paths. They get wider as the paths get more."""
    patterns = {re.sub(r"[*?%]+", "*", steady(literal(path))) for path in paths}
    if len(patterns) > _MANY_URL_PATHS:
        patterns = {f"/{path.split('/')[1]}/**" if path.count("/") > 1 else path for path in patterns}
    return _uncovered(patterns) if len(patterns) <= _MANY_URL_PATHS else ["/**"]


def for_host(host: str, hosts: Sightings) -> str:
    """The host, or a pattern for its pool if it is numbered or its siblings differ from trial to trial."""
    label, _, parent = host.partition(".")
    if "." not in parent or is_address(host):
        return host
    siblings = [name for name in hosts if name.partition(".")[2] == parent]
    if len(siblings) > 1 and len({frozenset(hosts[name]) for name in siblings}) > 1:
        return f"*.{parent}"
    return f"{_SERIAL.sub('*', label)}.{parent}"


def _is_guarded(folder: str, home: str) -> bool:
    """Whether the folder holds too much that matters to be opened for a few names."""
    return folder == home or _GUARDED.fullmatch(folder) is not None


def _is_bare(pattern: str) -> bool:
    """Whether the pattern has no letter or digit to narrow it."""
    return not any(map(str.isalnum, pattern))


def _name_without_ids(name: str, *, guarded: bool) -> str:
    """An id after a literal prefix becomes `*`. One that starts the name keeps its shape."""

    def widened(match: re.Match[str]) -> str:
        if word := _NUMBERED_WORD.fullmatch(match[0]):
            return f"{word[1]}*"
        has_prefix = not _is_bare(_VARYING.sub("", match.string[: match.start()]))
        return "*" if has_prefix or (match[0].isdigit() and not guarded) else re.sub(r"\w", "?", match[0])

    pattern = re.sub(r"\*+", "*", _VARYING.sub(widened, f"/{name}")[1:])
    return name if guarded and _is_bare(pattern) and len(pattern) < _DISTINCT_LENGTH else pattern


def _uncovered(patterns: Collection[str]) -> list[str]:
    """Leaves out each pattern that another one covers."""
    wide = {pattern: Glob(pattern) for pattern in patterns if "*" in pattern}

    def is_covered(pattern: str) -> bool:
        example = pattern.replace("/**", "/any/thing")
        return any(other != pattern and glob.matches(example) for other, glob in wide.items())

    return sorted(pattern for pattern in set(patterns) if not is_covered(pattern))


def _shared_shape(names: Collection[str]) -> str:
    """The names' common start and extension: `log-a.txt` and `log-b.txt` give `log-*.txt`."""
    start = os.path.commonprefix(list(names))  # noqa: RUF071
    end = os.path.commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return f"{start.rstrip('*')}*{end[end.index('.') :] if '.' in end else ''}"


def _in_one_folder(folder: str, names: Sightings, home: str) -> list[str]:
    """One pattern for many names, or for names that differ from trial to trial. Other names stay as they are."""
    fleeting = [name for name, trials in names.items() if len(trials) == 1]
    varies = len({trial for name in fleeting for trial in names[name]}) > 1
    group = list(names) if len(names) >= _MANY_FILES else fleeting if varies else []
    if not group:
        return list(names)
    shape = _shared_shape(group)
    # Where work is done, an ending such as .py says enough.
    telling = shape if folder in (WORKSPACE, "/var/tmp") and folder != home else shape.partition("*")[0]
    if _is_guarded(folder, home) and _is_bare(telling):
        return list(names)
    return [shape, *(name for name in names if name not in group)]
