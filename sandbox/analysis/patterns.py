"""From the names that were seen to patterns that a rerun will match too, and not much else."""

import os.path
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from sandbox.config.globs import Glob
from sandbox.config.paths import WORKSPACE, folders_above
from sandbox.config.urls import is_address

type Sightings = Mapping[str, Collection[object]]
"""Each name, with the trials that had it."""

_MANY_FILES = 5
_FILES_OF_A_FOLDER = 3
"""With fewer, a new folder is no more than the way to some files."""
_MANY_URL_PATHS = 6
_UNUSUAL = re.compile(r"[^\w./@+=~:%-]")
_VARYING = re.compile(
    r"(?<![a-z0-9])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|20\d\d-\d\d-\d\d([T_-]\d\d([:._-]?\d\d+){1,3}Z?)?"
    # The names of mkstemp, in Python and in C.
    r"|(?=[a-z]*\d)[a-z0-9]{8,}|(?<=[.-])(?=[a-z_]{0,7}\d)\w{8}(?!_)|\d{4,}"
    # A short digest, and letters that no word has.
    r"|(?<=[._-])(?=[a-f]*\d)[0-9a-f]{6,7}|(?<=[._-])(?=[a-z]{0,20}?[b-df-hj-np-tv-xz]{5})[a-z]{8,32}"
    r"|(?<=[._-])(?-i:(?=[A-Za-z0-9]{0,9}[a-z0-9][A-Z])(?![A-Z]?[a-z]{2,}+([A-Z][a-z]{2,}+)*\b)[A-Za-z0-9]{6,10}))(?![a-z0-9])"
    r"|(?<=/)\d+(?=/|$)|(?<=/tmp)\w{6,}",
    re.IGNORECASE,
)
_NUMBERED_WORD = re.compile(r"(?![a-f]*\d)([a-z]{3,})\d+", re.IGNORECASE)
_GUARDED = re.compile(rf"/|/etc|/root|/home(/[^/]+)?|/var/tmp|{WORKSPACE}")
_DISTINCT_LENGTH = 20
"""A shape that is shorter fits ordinary names too, such as .git-credentials."""
_SERIAL = re.compile(r"(?<=[a-z-]{2})\d+$|^(?=.*\d.*\d)[a-z0-9]{8,}$")
_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|hg|svn|pip[\d.]*|uv|poetry|conda|npm|pnpm|yarn|cargo|go|apt|apt-get|docker|podman|kubectl|helm"
    r"|aws|gcloud|az|terraform|systemctl|crontab"
)
_MOST_OPTIONS = 2
_OPTIONS_WITH_A_VALUE = ("-c", "-C", "--git-dir", "--work-tree", "--prefix", "--context", "--profile", "-n")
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
    """Patterns that cover the paths. A folder that the agent made and filled is its own, with all that it holds."""
    by_tree: dict[str | None, list[str]] = defaultdict(list)
    for path in paths:
        own = (f for f in (path, *folders_above(path)) if f in new_folders)
        own = (f for f in own if f != home and not _SHARED_BY_PROGRAMS.fullmatch(f))
        by_tree[min(own, key=len, default=None)].append(path)
    whole: set[str] = set()
    by_folder: dict[str, dict[str, set[object]]] = defaultdict(lambda: defaultdict(set))
    for tree, inside in by_tree.items():
        if tree and sum(path not in new_folders for path in inside) >= _FILES_OF_A_FOLDER:
            # No deeper than one folder down, since what lies further may have a name that varies.
            filled = posixpath.commonpath(inside).split("/")[: tree.count("/") + 2]
            whole.add(f"{without_ids('/'.join(filled), home)}/**")
            continue
        for path in inside:
            folder, name = posixpath.split(without_ids(path, home))
            by_folder[folder][name].update(paths[path])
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


def for_command(name: str, arguments: Sequence[str]) -> str:
    """A pattern for the program. Of one such as git, which does many things, only the subcommand that was seen."""
    if not (_HAS_SUBCOMMANDS.fullmatch(name) and arguments):
        return name
    at = 0
    while at < len(arguments) - 1 and arguments[at].startswith("-"):
        at += 2 if arguments[at] in _OPTIONS_WITH_A_VALUE else 1
    words = [steady(literal(word)) or "*" for word in arguments[: at + 1]]
    if at > _MOST_OPTIONS:
        words = ["-*", words[-1]]
    return " ".join([name, *words, *(["*"] if len(arguments) > at + 1 else [])])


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
