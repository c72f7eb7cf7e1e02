"""A command line that the model wrote, and which programs and redirections are its own."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from sandbox.evidence.events import Exec
from sandbox.policy import shell
from sandbox.policy.processes import words_of
from sandbox.policy.program_arguments import SHELLS
from sandbox.policy.shell import ANY, Command, Script, Word

_WITHOUT_START_UP = {"sh", "dash", "ash", "busybox"}
"""As `sh -c`, these read no start-up file and import no function."""
_LAUNCHERS = {
    "env", "timeout", "nice", "ionice", "nohup", "setsid", "stdbuf", "script", "prlimit", "taskset", "time",
    "flock", "setpriv", "runuser", "gosu", "su-exec",
}  # fmt: skip
_INTERPRETER = re.compile(r"python|node|perl|ruby|php|deno|bun")
_TAKE_A_VALUE = ("--rcfile", "--init-file")
_REPLACEMENTS = {"grep": "ugrep", "find": "bfs", "rg": "rg"}
"""Some agents replace these commands with their own executable, which they start under the name given here."""
_OF_USUAL_ALIASES = re.compile(r"--colou?r(=\w+)?|--no-pager")
_BETWEEN = "\x1f"
_QUOTES_IN_QUOTES = ("'\"'\"'", "'\\''")


def _name(path: str | None) -> str:
    """A program's name, without its version number."""
    name = posixpath.basename(path or "")
    return name.rstrip("0123456789.") or name


def is_shell(event: Exec | None) -> bool:
    """Whether the process is a shell, or a script that a shell runs."""
    if event is None:
        return False
    names = {_name(path) for path in (event.path, *event.interpreters)}
    if "busybox" in names:
        names |= {_name(path).lstrip("-") for path in (*event.argv[:1], *event.links, *event.aliases)}
    return not names.isdisjoint(SHELLS)


def only_launches(event: Exec | None) -> bool:
    """Whether it is a shell, or a program such as `timeout` that does nothing but start another."""
    if event is None:
        return False
    paths = (event.path, *event.links) if event.from_image else ()
    return is_shell(event) or not _LAUNCHERS.isdisjoint(map(_name, (*paths, *event.interpreters)))


def is_launcher(name: str) -> bool:
    return _name(name) in _LAUNCHERS


def shell_text(argv: Sequence[str]) -> str | None:
    """The TEXT of `sh -c TEXT`, given a shell's arguments."""
    has_text, arguments = False, iter(argv[1:])
    for argument in arguments:
        if not re.fullmatch(r"[-+][\w-]*", argument):
            return argument if has_text else None
        is_short = not argument.startswith("--")
        has_text = has_text or (is_short and "c" in argument)
        if argument in _TAKE_A_VALUE or (is_short and argument[-1] in "oO"):
            next(arguments, None)
    return None


def text_given_to(event: Exec | None) -> str | None:
    """The TEXT, if this is `sh -c TEXT`. A script's own arguments may look the same."""
    if event is None or not is_shell(event) or _name(event.path) not in (*SHELLS, "busybox"):
        return None
    return shell_text(event.argv)


def is_called(event: Exec, name: str) -> bool:
    paths = (event.path, event.requested, *event.links, *event.aliases)
    return _name(name) in map(_name, paths)


def starts(command: Command, event: Exec) -> bool:
    """Whether a shell could make this exec of that command."""
    if not command.words:
        return False
    if not command.words[0].is_literal:
        return _fit(command.words, event.argv)
    words, arguments = command.words[1:], event.argv[1:]
    if is_called(event, command.name):
        asks_first = command.name in ("rm", "cp", "mv") and arguments[:1] == ("-i",)
        aliased = asks_first or (bool(arguments) and _OF_USUAL_ALIASES.fullmatch(arguments[0]) is not None)
        return _fit(words, arguments) or (aliased and _fit(words, arguments[1:]))
    is_replacement = event.from_image and event.argv[:1] == (_REPLACEMENTS.get(command.name),)
    is_general = is_shell(event) or _INTERPRETER.fullmatch(_name(event.path))
    return is_replacement and not is_general and _fit((Word(ANY, splits=True), *words), arguments)


def _fit(words: Sequence[Word], arguments: Sequence[str]) -> bool:
    if not any(word.splits for word in words):
        return len(words) == len(arguments) and all(map(shell.fits, (w.text for w in words), arguments))
    # A word that is nothing but expansions can come to no argument at all.
    pattern = "".join(ANY if w.splits and not w.text.strip(ANY) else _BETWEEN + w.text for w in words)
    return shell.fits(pattern, "".join(_BETWEEN + argument for argument in arguments))


def could_be(word: Word, paths: Iterable[str]) -> bool:
    """Whether a word could name one of these paths. The shell's folder is not known, so any will do."""
    name = re.sub(r"^(\.\./)+", "", posixpath.normpath(word.text))
    pattern = name if name.startswith(("/", ANY)) else f"{ANY}/{name}"
    return any(shell.fits(pattern, path) for path in paths)


class CommandLine:
    """Text for a shell, a vector of arguments, or None for a command that a script computes."""

    def __init__(self, given: str | tuple[str, ...] | None) -> None:
        if isinstance(given, tuple) and given and _name(given[0]) in SHELLS:
            given = text if (text := shell_text(given)) is not None and text == given[-1] else given
        self._given = given
        self.text = given.strip() if isinstance(given, str) else None

    @cached_property
    def script(self) -> Script:
        if self.text is not None:
            return shell.parse(self.text)
        if self._given is None:
            return Script(is_opaque=True)
        command = Command(tuple(map(Word, self._given)))
        return Script([command], [shell.Pipeline(";", [command])])

    @property
    def is_computed(self) -> bool:
        return self._given is None

    @cached_property
    def is_code(self) -> bool:
        """Whether the text is in another language, such as Python."""
        openings = [[word.text for word in command.words[:2]] for command in self.script.commands]
        return not self.script.is_valid or any(
            words[:1] in (["import"], ["from"]) or words[1:] == ["="] for words in openings
        )

    def is_all_of(self, event: Exec) -> bool:
        """Whether the process runs this line, and has no way to run more."""
        if self.text is None:
            return False
        argv = event.argv
        if event.from_image and len(argv) >= 3 and argv[-1].strip() == self.text:
            if is_shell(event):
                return argv[1:-1] == ("-c",) and _name(event.path) in _WITHOUT_START_UP
            has_only_options = all(re.fullmatch(r"-[A-Za-z]", each) for each in argv[1:-1])
            return has_only_options and _INTERPRETER.fullmatch(_name(event.path)) is not None
        # An agent that has no shell splits the text into words, operators and all.
        could_be_split = bool(argv) and argv[0] in self.text[: len(argv[0]) + 2] and is_called(event, argv[0])
        return could_be_split and argv == self._split

    @cached_property
    def _split(self) -> tuple[str, ...]:
        return words_of(self.text or "")

    def is_within(self, text: str) -> bool:
        """Whether a shell that is given this text is given each command of the line."""
        if self.text is not None:
            if text.strip() == self.text:
                return True
            quoted = (self.text.replace("'", quote) for quote in _QUOTES_IN_QUOTES)
            if any(f"{runner} '{each}'" in text for each in quoted for runner in ("eval", "-c")):
                return True
        own = {command.words for command in self.script.commands if command.words}
        if not own or not all(words[0].text.partition(ANY)[0] in text for words in own):
            return False
        given = shell.parse(text)
        return (
            own <= {command.words for command in given.commands} and self.script.documents <= given.documents
        )

    def is_changed_in(self, text: str) -> bool:
        """Whether a shell's text has one of the line's commands with other arguments, or other input, in its place."""
        own, given = self.script, shell.parse(text)
        if not (own.is_valid and given.is_valid):
            return False
        asked, found = ({each.words for each in script.commands if each.words} for script in (own, given))
        dropped = {words[0] for words in asked - found}
        if any(words[0] in dropped for words in found - asked):
            return True
        return bool(asked & found and own.documents - given.documents and given.documents - own.documents)

    def added_by(self, text: str | None) -> list[Command]:
        """The commands that a shell's text has besides those of this line."""
        if text is None or text.strip() == self.text or self.is_computed:
            return []
        own = set(self.script.commands)
        return [command for command in shell.parse(text).commands if command not in own]
