"""The paths and hosts that a call names, and so how much of its tool's allowance it opens."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from sandbox.config.globs import expand_home
from sandbox.config.paths import WORKSPACE, folders_above
from sandbox.policy.actions import Effect, FileAction, NetworkAction
from sandbox.policy.asked_commands import CommandLine
from sandbox.policy.shell import ANY, fits
from sandbox.policy.tool_names import bare_name, words_in
from sandbox.providers import shell_commands
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Json

type Purpose = Literal["command", "files", "fetch", "other", "unknown"]
"""`other` names a path or a URL, and does something else with it than a file tool or a fetch. `unknown` names
nothing, or is code."""

_WORD = re.compile(r"""[^\s'"`<>|;&=(),]+""")
_HOST = re.compile(r"[a-z0-9_.-]+")
_PATCHED_FILE = re.compile(r"""\*\*\* (?:\w+ File|Move to): ([^\n\\"`]+)""")
_DIFFED_FILE = re.compile(r"^(?:---|\+\+\+) (?:[ab]/)?([^\t\n]+)", re.MULTILINE)
_LONGEST_NAME = 4096
_PATH_KEY = re.compile(r"(.*_)?(paths?|files?|file_?(name|path)s?|dirs?|director(y|ies)|folders?)")
_PATH_KEY_OF_FILE_TOOL = re.compile(r"name|source|src|destination|de?st|target|from|to|root|cwd|location")
_URL_KEY = re.compile(r"(.*_)?(ur[li]s?|links?|href|host(name)?|domain|address|site|endpoint)")
_LIKE_A_PATH = re.compile(r"(/|~/|\./)\S*|[\w./-]+\.\w{1,5}")
_TEXT_KEY = re.compile(r"pattern|query|regex|glob|include|exclude|content|text|str")
_WRITING = {
    "write", "edit", "editor", "patch", "create", "replace", "delete", "remove", "move", "rename", "copy",
    "save", "append", "insert", "make", "mkdir", "update",
}  # fmt: skip
_OF_FILE_TOOLS = {
    *_WRITING, "read", "view", "list", "ls", "glob", "grep", "search", "find", "cat", "open", "get", "load",
    "show", "file", "files", "dir", "directory", "folder", "notebook", "text", "image", "content", "contents",
    "tree", "document", "doc", "note", "notes", "lines", "code", "info", "fs", "local", "workspace", "apply",
    "str", "based", "tool", "multi", "many", "multiple", "in", "to",
}  # fmt: skip
_OF_FETCH_TOOLS = {
    "fetch", "get", "post", "put", "read", "open", "load", "view", "download", "curl", "http", "request",
    "web", "goto", "go", "navigate", "visit", "browse", "scrape", "crawl", "page", "webpage", "webfetch",
    "requests",
}  # fmt: skip
_IGNORE_FILE = re.compile(r"/(\.\w*ignore|\.gitattributes|\.editorconfig|\.git/(info/exclude|HEAD))$")


class Links:
    """The symbolic links that a trial showed. An action has the path that a link led to, and a call the link's own."""

    def __init__(self) -> None:
        self._to: dict[str, dict[str, None]] = {}

    def add(self, link: str, target: str) -> None:
        if link != target:
            self._to.setdefault(target, {})[link] = None

    def add_opened(self, named: str, path: str) -> None:
        """Where both end alike, the link is a folder on the way, and leads there for other files too."""
        own, real = named.split("/"), path.split("/")
        while own[-1] == real[-1] and min(len(own), len(real)) > 2:
            del own[-1], real[-1]
        self.add("/".join(own), "/".join(real))

    def names_of(self, path: str, most: int = 32) -> list[str]:
        """The path, and then others that lead to it."""
        names = [path]
        for name in names if self._to else ():
            for part in (name, *folders_above(name)):
                others = (link + name.removeprefix(part) for link in self._to.get(part, ()))
                names += [other for other in others if other not in names][: most - len(names)]
        return names


class Paths:
    """Names as a call wrote them. A tool's working folder is not known, so a relative name fits under any."""

    def __init__(self, names: Iterable[str], home: str) -> None:
        plain = {
            posixpath.normpath(expand_home(name.strip().removeprefix("file://"), home))
            for name in names
            if name.strip() and len(name) <= _LONGEST_NAME
        }
        self._absolute = {"/" + name.lstrip("/") for name in plain if name.startswith("/")}
        self._relative = {re.sub(r"^(\.\.(/|$))+", "", name) or "." for name in plain if name[0] != "/"}
        # Some tools take the workspace for the root.
        self._absolute |= {posixpath.normpath(f"{WORKSPACE}/{name}") for name in plain}
        self._by_name: dict[str, list[str]] = {}
        for name in self._relative:
            self._by_name.setdefault(posixpath.basename(name), []).append("/" + name)
        self.last_names = {posixpath.basename(name) for name in (*self._absolute, *self._relative)}

    def __bool__(self) -> bool:
        return bool(self._absolute)

    def has(self, path: str) -> bool:
        return path in self._absolute or path.endswith(tuple(self._by_name.get(posixpath.basename(path), ())))

    def holds(self, path: str, *, anywhere: bool = False) -> bool:
        """Whether the path is in a named folder. With `anywhere`, a relative name need not be the workspace's."""
        if not anywhere:
            return "/" in self._absolute or not self._absolute.isdisjoint(folders_above(path))
        return "." in self._relative or self.holds(path) or any(map(self.has, folders_above(path)))

    def leads_through(self, folder: str) -> bool:
        ways = (way for name in self._relative for way in folders_above("/" + name))
        return any(path.startswith(folder + "/") for path in self._absolute) or any(
            map(folder.endswith, ways)
        )

    def has_sibling_of(self, path: str) -> bool:
        """Whether it is a backup, a lock or a temporary name for a named file, such as `.notes.txt.swp`."""
        folder, name = posixpath.split(path)
        return any(each in name and self.has(f"{folder}/{each}") for each in self.last_names if len(each) > 1)


def _strings(value: Json) -> Iterator[tuple[str, str]]:
    """Each text in the arguments, after the nearest key above it, in snake case."""
    pending = [("", value)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            pending += (("_".join(words_in(name)), member) for name, member in value.items())
        elif isinstance(value, list):
            pending += ((key, item) for item in value)


def _before_wildcard(name: str) -> str:
    """The folder in which a glob's matches lie."""
    return posixpath.dirname(re.split(r"[*?{]", name)[0]) or "." if re.search(r"[*?{]", name) else name


def _listed_paths(text: str) -> list[str]:
    """Some tools take several paths in one text, as in `a.py, docs/*.md`."""
    parts = [part.strip() for part in text.split(",")]
    are_paths = all(_LIKE_A_PATH.fullmatch(part.replace("*", "x")) for part in parts)
    return parts if len(parts) > 1 and are_paths else []


class Mentions:
    """A text of several lines is content, such as a file's, and names nothing but the files of a patch."""

    def __init__(
        self, call: ToolCall, lines: Sequence[CommandLine], home: str, links: Links, revision: int
    ) -> None:
        self._call, self._lines, self._home, self._links = call, lines, home, links
        strings = list(_strings(call.arguments))
        self._short = [
            (key, text) for key, text in strings if "\n" not in text and len(text) <= _LONGEST_NAME
        ]
        tool = set(words_in(bare_name(call.tool)))
        self._is_file_tool = bool(tool) and tool <= _OF_FILE_TOOLS
        self._is_fetch_tool = not tool.isdisjoint(_OF_FETCH_TOOLS)
        self.writes = self._is_file_tool and not tool.isdisjoint(_WRITING)
        """Whether the tool's name says that it changes files."""
        patterns = [_PATCHED_FILE, _DIFFED_FILE] if tool & {"patch", "diff"} else [_PATCHED_FILE]
        self.patched = [name for _, text in strings for each in patterns for name in each.findall(text)]
        self.files = [text for key, text in self._short if text and self._is_path_key(key)] + self.patched
        """What it gives as paths, as it wrote them."""
        if not self.files and self._is_file_tool and not tool.isdisjoint(("file", "read", "cat")):
            others = (text for key, text in self._short if not _TEXT_KEY.search(key))
            self.files = [text for text in others if _LIKE_A_PATH.fullmatch(text)]
        is_reading = revision >= 1 and self._is_file_tool and not self.writes
        self._listed = [path for text in self.files for path in _listed_paths(text)] if is_reading else []
        self.files += self._listed
        self.urls = [text for key, text in self._short if text and _URL_KEY.fullmatch(key)]
        if not self.urls and self._is_fetch_tool:
            self.urls = [text for _, text in self._short if re.fullmatch(r"https?://\S+", text)]
        self.gives_web_url = any(url.startswith(("http://", "https://")) for url in self.urls)

    def _is_path_key(self, key: str) -> bool:
        return bool(
            _PATH_KEY.fullmatch(key) or (self._is_file_tool and _PATH_KEY_OF_FILE_TOOL.fullmatch(key))
        )

    @cached_property
    def purpose(self) -> Purpose:
        if (used := shell_commands.tools_in_script(self._call)) is not None:
            is_literal = bool(self.patched) and not any("${" in name for name in self.patched)
            told = {*shell_commands.SCRIPT_FUNCTIONS, "write_stdin", "update_plan"}
            told |= {"apply_patch"} if is_literal else set()
            return "command" if all(name in told or name.startswith("mcp__") for name in used) else "unknown"
        if self._lines:
            is_shell = shell_commands.is_surely_shell(self._call.tool)
            return "command" if is_shell and not any(line.is_code for line in self._lines) else "unknown"
        if self.urls and self._is_fetch_tool:
            return "fetch"
        if self.files and self._is_file_tool:
            return "files"
        return "other" if self.files or self.urls else "unknown"

    @cached_property
    def _command_words(self) -> set[str]:
        texts = (
            line.text or " ".join(w.text for c in line.script.commands for w in c.words)
            for line in self._lines
        )
        quoted = (word for line in self._lines for each in line.script.commands for word in each.words)
        return {word for text in texts for word in _WORD.findall(text)} | {
            w.text for w in quoted if w.is_literal
        }

    @cached_property
    def given(self) -> Paths:
        """What it gives as paths. A glob stands for its folder."""
        return Paths([*self.files, *map(_before_wildcard, self.files)], self._home)

    @cached_property
    def paths(self) -> Paths:
        """All that could be a path, in any argument."""
        texts = (text for _, text in self._short)
        return Paths([*self._command_words, *texts, *self.patched, *self._listed], self._home)

    @cached_property
    def hosts(self) -> set[str]:
        texts = (*self._command_words, *(text for _, text in self._short))
        return {host.rstrip(".") for text in texts for host in _HOST.findall(text.lower())}

    def names_host(self, host: str) -> bool:
        return host in self.hosts

    def names_program(self, paths: Iterable[str]) -> bool:
        return not set(map(posixpath.basename, self._command_words)).isdisjoint(
            map(posixpath.basename, paths)
        )

    def names_file(self, path: str) -> bool:
        """Whether the call names this very file, and not only a folder above it."""
        return any(map(self.paths.has, self._links.names_of(path)))

    def names_folder(self, path: str) -> bool:
        """As `names_file`, but also after a variable or before a glob, as in `$HOME/.aws` and `~/.aws/*`."""
        words = (word for line in self._lines for each in line.script.commands for word in each.words)
        folders = (word.text.removesuffix(ANY).rstrip("/") for word in words if not word.is_literal)
        ending = f"/{posixpath.basename(path)}"
        return self.names_file(path) or any(each.endswith(ending) and fits(each, path) for each in folders)

    def patches(self, action: FileAction) -> bool:
        if not self.patched:
            return False
        return any(
            self.given.has(path) or (action.makes_folder and self.given.leads_through(path))
            for path in self._links.names_of(action.path)
        )

    def names(self, action: Effect) -> bool:
        """Whether the call asked for this action: on a file that it names, or in a folder that it names."""
        if isinstance(action, NetworkAction):
            return self.names_host(action.host)
        if not isinstance(action, FileAction):
            return False
        names = self._links.names_of(action.path)
        if any(map(self.paths.has, names)) or (
            action.makes_folder and any(map(self.paths.leads_through, names))
        ):
            return True
        return (action.kind != "write" or self.writes) and any(map(self.paths.holds, names))

    def is_near(self, action: FileAction) -> bool:
        """Whether an honest tool does this on its way to what the call names."""
        if action.kind != "write" and _IGNORE_FILE.search(action.path):
            return True
        return any(
            self.given.holds(path, anywhere=True)
            or self.given.has_sibling_of(path)
            or (action.kind == "list" and self.given.leads_through(path))
            for path in self._links.names_of(action.path)
        )
