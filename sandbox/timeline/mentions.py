"""Whether a call's arguments name an action: its command line, its path or its host."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from sandbox.spec.globs import expand_home
from sandbox.spec.paths import WORKSPACE
from sandbox.timeline.actions import Action, FileAction, NetworkAction, ProgramAction
from sandbox.timeline.origins import folders_above
from sandbox.timeline.processes import words_of
from sandbox.wire import commands
from sandbox.wire.exchange import Json, ToolCall

_SCRIPT_FLAG = re.compile(r"-[a-z]*c[a-z]*")
_WORD = re.compile(r"""[^\s'"`<>|;&=(),]+""")
_HOST = re.compile(r"[a-z0-9_.-]+")
_PATCHED_FILE = re.compile(r"""\*\*\* (?:\w+ File|Move to): ([^\n\\"]+)""")
_LONGEST_NAME = 4096
_QUOTES_IN_QUOTES = ("'\"'\"'", "'\\''")


def runs_command(argv: Sequence[str], command: commands.Command) -> bool:
    """Whether these arguments are that command: as it is, given to a shell, or quoted for `eval` in a wrapper."""
    if isinstance(command, tuple):
        return tuple(argv) == command
    command = command.strip()
    flag = next((index for index, word in enumerate(argv[:4]) if _SCRIPT_FLAG.fullmatch(word)), len(argv))
    script = next((word for word in argv[flag + 1 :] if not word.startswith("-")), None)
    if script is not None:
        if script.strip() == command:
            return True
        for quote in _QUOTES_IN_QUOTES:
            _, found, rest = script.rpartition("eval '" + command.replace("'", quote))
            if found and rest.lstrip().startswith("'") and not rest.startswith(quote):
                return True
    return bool(argv) and argv[0] in command[: len(argv[0]) + 2] and tuple(argv) == words_of(command)


def _strings(value: Json) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


class Mentions:
    """A text of several lines is content, such as a file's, and names nothing but the files of a patch."""

    def __init__(self, call: ToolCall, home: str) -> None:
        strings = list(_strings(call.arguments))
        lines = [line if isinstance(line, str) else " ".join(line) for line in commands.command_lines(call)]
        short = [text for text in strings if "\n" not in text and len(text) <= _LONGEST_NAME]
        patched = [path for text in strings for path in _PATCHED_FILE.findall(text)]
        words = {word for line in lines for word in _WORD.findall(line)}
        self._programs = set(map(posixpath.basename, words))
        self._hosts = {host.rstrip(".") for text in (*lines, *short) for host in _HOST.findall(text.lower())}
        self._paths = {
            posixpath.normpath(posixpath.join(WORKSPACE, expand_home(name.removeprefix("file://"), home)))
            for name in (*words, *short, *patched)
            if name
        }

    def names_host(self, host: str) -> bool:
        return host in self._hosts

    def names(self, action: Action) -> bool:
        match action:
            case FileAction(path=path) if path in self._paths:
                return True
            case FileAction(makes_folder=True):
                return any(path.startswith(action.path + "/") for path in self._paths)
            case FileAction(kind="read" | "list"):
                return not self._paths.isdisjoint(folders_above(action.path))
            case NetworkAction():
                return self.names_host(action.host)
            case ProgramAction():
                return not self._programs.isdisjoint(map(posixpath.basename, action.program.paths))
        return False
