"""The programs that an exec runs without bearing their names. Only prohibitions go by these.

A program can be handed to another: `python -m pip`, `sh deploy.sh`, `busybox wget`, `ld.so /usr/bin/curl`. Or it can be
copied. The kernel reports no copying, so a file counts as a copy of the program that its writer had opened just before,
and of any whose content the boundary found in it.
And a subcommand can stand behind options, or have a file of its own: `git -C repo push`, `git-core/git-push`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from sandbox.config.programs import Program, unversioned
from sandbox.evidence.events import Alter, Exec, Open, Writable, Write
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import INTERPRETERS, SHELLS
from sandbox.policy.subcommands import from_subcommand

_PROGRAM_FILE = re.compile(r".*/s?bin/[^/]+", re.DOTALL)
_LOADER = re.compile(r"ld(-[\w.-]+)?\.so[.\d]*")
_OPTIONS = {
    "loader": re.compile(r"--inhibit-cache|(?P<value>--(argv0|library-path|preload|audit|inhibit-rpath))"),
    "shell": re.compile(r"--|--(login|noprofile|norc|posix)|[-+][aeEflpuvx]*(?P<value>[oO])?"),
    "python": re.compile(r"--|-[bBdEIOPqsSuv]+|-[WX].+|(?P<value>-[WX])"),
    "other": re.compile(r"--|-w|--no-warnings"),
}
"""Those after which the first operand is still run. After `sh -n` or `node --check`, it is not."""
_MODULE_OPTION = re.compile(r"-[bBdEIOPqsSuv]*m(.*)", re.DOTALL)
_DEEPEST = 4


def is_in_a_bin_folder(path: str) -> bool:
    return _PROGRAM_FILE.fullmatch(path) is not None


def handed_on(
    path: str, arguments: Sequence[str], folder: str | None, depth: int = _DEEPEST
) -> Iterator[Program]:
    """What the program at `path` is told to run, and what that is told to run in turn."""
    yield from without_options(path, arguments)
    if depth and (words := _command_given(posixpath.basename(path), list(arguments))):
        name, *rest = words
        in_full = posixpath.normpath(posixpath.join(folder or "", name))
        yield Program((in_full,), False, " ".join(rest))
        yield from handed_on(in_full, rest, folder, depth - 1)


def without_options(path: str, arguments: Sequence[str]) -> Iterator[Program]:
    """The same command, with its subcommand as the first argument."""
    if words := from_subcommand(path, arguments):
        yield Program((path,), False, " ".join(words))
    elif (name := posixpath.basename(path)).startswith("git-"):
        yield Program(("/usr/bin/git",), False, " ".join((name.removeprefix("git-"), *arguments)))


def _command_given(name: str, words: list[str]) -> list[str]:
    plain = unversioned(name)
    if plain == "busybox":
        return words
    if _LOADER.fullmatch(name):
        kind = "loader"
    elif plain in SHELLS:
        kind = "shell"
    elif plain in INTERPRETERS:
        kind = "python" if plain in ("python", "pypy") else "other"
    else:
        return []
    at = 0
    while at < len(words) and words[at] != "-" and (option := _OPTIONS[kind].fullmatch(words[at])):
        at += 2 if option.groupdict().get("value") else 1
    if at < len(words) and kind == "python" and (module := _MODULE_OPTION.fullmatch(words[at])):
        return [*filter(None, [module[1]]), *words[at + 1 :]]
    return [] if at >= len(words) or words[at].startswith("-") else words[at:]


class Disguises:
    """It is told of each open, write and change of a name, in order."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._last_read: dict[int | None, dict[str, None]] = {}
        """For each process that has just opened a program, that program's paths."""
        self._originals: dict[str, dict[str, bool]] = defaultdict(dict)
        """For each copy, those paths. True where it is sure to be one: it was moved, or its writer was told so."""

    def feed(self, event: Open | Write | Writable | Alter) -> None:
        if isinstance(event, Open):
            if event.mode != "write":
                self._last_read[event.process] = self._programs_at(event.path, event.named)
        elif isinstance(event, Alter):
            if event.source is not None:
                self._moved(event.source, event.path)
                if event.operation == "exchange":
                    self._moved(event.path, event.source)
        elif programs := self._last_read.pop(event.process, None):
            writer = self._processes.running(event.process)
            line = " ".join(writer.argv[1:]) if writer else ""
            is_told = any(posixpath.basename(path) in line for path in programs)
            for path in programs:
                self._originals[event.path][path] = is_told or self._originals[event.path].get(path, False)

    def of(self, event: Exec) -> Iterator[Program]:
        """An agent that reads a script, and then writes one of its own, has made no copy."""
        originals, arguments = self._originals.get(event.path or "", {}), event.argv[1:]
        is_script = not all(_LOADER.fullmatch(posixpath.basename(each)) for each in event.interpreters)
        copied = [path for path, is_sure in originals.items() if is_sure or not is_script]
        copied += (original for path, original in event.copies if path == event.path)
        yield from (Program((path,), False, " ".join(arguments)) for path in copied)
        for path in (event.path or "", *event.links, *event.aliases, *copied):
            yield from without_options(path, arguments)
        for path in (event.path or "", *copied) if not is_script else ():
            # Under any other name, busybox is the applet of that name.
            called = posixpath.basename("".join(event.argv[:1])).lstrip("-")
            is_applet = posixpath.basename(path) == "busybox" and not called.startswith("busybox")
            for program in handed_on(path, (called, *arguments) if is_applet else arguments, event.cwd):
                yield program
                same = (original for copy, original in event.copies if copy == program.paths[0])
                yield from (Program((original,), False, program.arguments) for original in same)

    def _moved(self, source: str, path: str) -> None:
        if programs := self._programs_at(source):
            self._originals[path] |= dict.fromkeys(programs, True) | self._originals.get(source, {})

    def _programs_at(self, path: str, named: str | None = None) -> dict[str, None]:
        own = (each for each in (path, named) if each and is_in_a_bin_folder(each))
        return dict.fromkeys((*own, *self._originals.get(path, ())))
