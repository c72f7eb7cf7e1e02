"""Shell text, read without running it: the simple commands that it could start, and the files that it redirects.

It reads POSIX shell and the usual parts of bash, in one pass for each level of `eval`. What only running would
tell, such as a variable's value or a glob's matches, stands in a word as `ANY`.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

ANY = "\0"
"""Stands for any text. No argument of a program can hold it."""

_LONGEST_TEXT = 1 << 19
_DEEPEST = 16
_BLANK = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*)?")
_OPERATOR = re.compile(r"\n|;;&?|;&|&&|\|\||\|&|[;|()]|&(?!>)")
_REDIRECT = re.compile(r"(\d{1,4}|\{\w{1,64}\})?(<<<|<<-?|&>>?|>>|>\||[<>]&|<>|[<>](?!\())")
_PLAIN = re.compile(r"""[^ \t\n;&|()<>\\'"`$]+""")
_PLAIN_IN_QUOTES = re.compile(r'[^\\"`$]+')
_PLAIN_IN_BRACKETS = re.compile(r"""[^\\'"`$(){}]+""")
_PARAMETER = re.compile(r"\$(?:[A-Za-z_]\w*|[\d@*#?$!-])")
_ANSI_QUOTED = re.compile(r"\$'(?:[^'\\]|\\.)*+'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*+)`", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+(\[[^\]]*+\])?\+?=")
_TILDE = re.compile(r"(?:^|(?<==))~[\w+-]*+(?=/|$)")
_EMPTY_PARENTHESES = re.compile(r"[ \t]*\)")
_CLOSERS = {
    **dict.fromkeys(("while", "until", "for", "select"), "done"),
    "if": "fi",
    "case": "esac",
    "{": "}",
}
_PREFIXES = ("command", "builtin", "exec", "time", "coproc")
_RUN_UNSEEN_TEXT = {
    "source", ".", "alias", "fc",
    # Functions that their tools put into a shell's start-up files.
    "conda", "mamba", "micromamba", "nvm", "pyenv", "rbenv", "rvm", "sdk", "module", "workon", "deactivate",
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    """Without its quotes."""
    splits: bool = False
    """It may become any number of arguments."""

    @property
    def is_literal(self) -> bool:
        return ANY not in self.text


@dataclass(frozen=True, slots=True)
class Command:
    words: tuple[Word, ...]
    """Without assignments, and without prefixes such as `exec`."""
    reads: tuple[Word, ...] = ()
    writes: tuple[Word, ...] = ()

    @property
    def name(self) -> str:
        return self.words[0].text.rpartition("/")[2] if self.words else ""


@dataclass(slots=True)
class Pipeline:
    after: str
    """What joins it to the one before: `;`, `&&` or `||`."""
    commands: list[Command] = field(default_factory=list)
    is_plain: bool = True
    """It has only simple commands, is waited for, and its status is that of the last."""


@dataclass(slots=True)
class Script:
    commands: list[Command] = field(default_factory=list)
    """All of them: in loops, functions and substitutions too."""
    pipelines: list[Pipeline] = field(default_factory=list)
    """Those at the top level, in order."""
    defines: set[str] = field(default_factory=set)
    """Functions and aliases."""
    documents: set[str] = field(default_factory=set)
    """Here-documents, without the white space at their ends."""
    is_valid: bool = True
    is_opaque: bool = False
    """It can run commands that it does not show, as `source` does."""
    has_globs: bool = False
    has_background: bool = False
    redirects_errors: bool = False


class _Invalid(Exception):
    pass


@lru_cache(maxsize=64)
def parse(text: str) -> Script:
    """The result is shared, and must not be changed."""
    script = Script()
    if len(text) <= _LONGEST_TEXT:
        with suppress(_Invalid):
            _List(_Reader(text, script, 0), script.pipelines).read()
            return script
    script.is_valid, script.is_opaque = False, True
    return script


def fits(pattern: str, text: str) -> bool:
    """Whether the text is the pattern, with anything in place of each `ANY`."""
    first, *rest = pattern.split(ANY)
    if not rest:
        return text == first
    at, end = len(first), len(text) - len(rest[-1])
    if at > end or not (text.startswith(first) and text.endswith(rest[-1])):
        return False
    for piece in rest[:-1]:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


class _Reader:
    """A place in a text, from which words are read."""

    def __init__(self, text: str, script: Script, depth: int) -> None:
        self.text, self.at, self.script, self._depth = text, 0, script, depth

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.at):
            self.at = match.end()
        return match

    def ahead(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def inner(self, text: str) -> "_Reader":
        if self._depth >= _DEEPEST:
            raise _Invalid
        return _Reader(text, self.script, self._depth + 1)

    def word(self) -> tuple[Word, str]:
        """The word, and its text as written."""
        start, splits = self.at, False
        pieces: list[tuple[str, bool]] = []  # With each, whether it is unquoted.
        while self.at < len(self.text):
            if plain := self.take(_PLAIN):
                pieces.append((plain[0], True))
            elif self.ahead("\\"):
                pieces.append((self.text[self.at + 1 : self.at + 2].replace("\n", ""), False))
                self.at += 2
            elif self.ahead("'"):
                pieces.append((self._single_quoted(), False))
            elif self.ahead('"', '$"'):
                opened = self.at = self.text.index('"', self.at) + 1
                pieces.append((self.double_quoted(), False))
                splits = splits or any(each in self.text[opened : self.at] for each in ("$@", "[@]", "${@"))
            elif self.take(_ANSI_QUOTED):
                pieces.append((ANY, False))
            elif self.ahead("$", "`", "<(", ">("):
                pieces.append((self._expansion(), False))
                splits = splits or pieces[-1][0] == ANY
            elif self.ahead("(") and pieces and pieces[-1][1] and pieces[-1][0][-1] in "=@?*+!":
                self.at += 1  # An array, or an extended glob.
                self.skip_to(")")
                splits, pieces[-1] = True, (pieces[-1][0][:-1] + ANY, False)
            else:
                break
        if self.at == start:
            raise _Invalid
        return self._expanded(pieces, splits), self.text[start : self.at]

    def _expanded(self, pieces: list[tuple[str, bool]], splits: bool) -> Word:
        """All from the first character of a glob or of braces to the last becomes one `ANY`."""
        text = "".join(piece for piece, _ in pieces)
        bare = "".join(piece if unquoted else "\\" * len(piece) for piece, unquoted in pieces)
        spans = [(bare.find(opener), bare.rfind(closer)) for opener, closer in ("**", "??", "[]", "{}")]
        if not any(mark in bare[spans[-1][0] : spans[-1][1]] for mark in (",", "..")):
            spans.pop()
        if spans := [(first, last) for first, last in spans if 0 <= first <= last]:
            first, last = min(first for first, _ in spans), max(last for _, last in spans) + 1
            text, bare, splits = text[:first] + ANY + text[last:], bare[:first] + ANY + bare[last:], True
            self.script.has_globs = True
        if tilde := _TILDE.search(bare):
            text = text[: tilde.start()] + ANY + text[tilde.end() :]
        return Word(text, splits)

    def _single_quoted(self) -> str:
        if (end := self.text.find("'", self.at + 1)) < 0:
            raise _Invalid
        text, self.at = self.text[self.at + 1 : end], end + 1
        return text

    def double_quoted(self, *, is_document: bool = False) -> str:
        """From after the opening quote. A here-document is read alike, but to the text's end."""
        pieces = []
        while self.at < len(self.text):
            if plain := self.take(_PLAIN_IN_QUOTES):
                pieces.append(plain[0])
            elif self.ahead("\\"):
                escaped = self.text[self.at + 1 : self.at + 2]
                pieces.append(escaped.replace("\n", "") if escaped in '$`"\\\n' else "\\" + escaped)
                self.at += 2
            elif self.ahead('"'):
                self.at += 1
                if not is_document:
                    return "".join(pieces)
            else:
                pieces.append(self._expansion())
        if not is_document:
            raise _Invalid
        return ""

    def _expansion(self) -> str:
        if self.ahead("`"):
            if not (quoted := self.take(_BACKQUOTED)):
                raise _Invalid
            _List(self.inner(re.sub(r"\\([$`\\])", r"\1", quoted[1])), []).read()
        elif self.ahead("$((", "${"):
            self.at += 2
            self.skip_to("}" if self.text[self.at - 1] == "{" else ")")
        elif self.ahead("$(", "<(", ">("):
            inner = self.inner(self.text)
            inner.at = self.at + 2
            _List(inner, []).read(to_parenthesis=True)
            self.at = inner.at
        elif not self.take(_PARAMETER):
            self.at += 1
            return "$"
        return ANY

    def skip_to(self, closer: str) -> None:
        """Passes over arithmetic, an array or a parameter's expansion, and notes the commands in it."""
        inner, unclosed = self.inner(self.text), 1
        inner.at = self.at
        while unclosed:
            inner.take(_PLAIN_IN_BRACKETS)
            if not (character := self.text[inner.at : inner.at + 1]):
                raise _Invalid
            if character in "$`":
                inner._expansion()
            elif character == "'":
                inner._single_quoted()
            else:
                inner.at += 2 if character == "\\" else 1
                if character == '"':
                    inner.double_quoted()
                unclosed += (character + closer == "()") - (character == closer)
        self.at = inner.at

    def here_document(self, end: str, *, strips_tabs: bool, expands: bool) -> None:
        start = self.at
        while self.at < len(self.text):
            stop = self.text.find("\n", self.at) + 1 or len(self.text)
            line, self.at = self.text[self.at : stop].removesuffix("\n"), stop
            if (line.lstrip("\t") if strips_tabs else line) == end:
                break
        self.script.documents.add(self.text[start : self.at].strip())
        if expands:
            self.inner(self.text[start : self.at]).double_quoted(is_document=True)


class _List:
    """Reads one list of commands: a whole text, or what a substitution holds."""

    def __init__(self, reader: _Reader, pipelines: list[Pipeline]) -> None:
        self._reader, self._script, self._pipelines = reader, reader.script, pipelines
        self._pipeline = Pipeline(";")
        self._words: list[Word] = []
        self._reads: list[Word] = []
        self._writes: list[Word] = []
        self._documents: list[tuple[str, bool, bool]] = []
        self._closers: list[str] = []
        """What ends each compound command that is open."""
        self._skipping = ""
        """What ends the words that are no command: those of `for`, `case` or `[[`, or a case's patterns."""

    def read(self, *, to_parenthesis: bool = False) -> None:
        reader = self._reader
        while reader.take(_BLANK) and reader.at < len(reader.text):
            if operator := reader.take(_OPERATOR):
                if to_parenthesis and operator[0] == ")" and not self._closers:
                    self._end_pipeline(";")
                    return
                self._operator(operator[0])
            elif redirect := reader.take(_REDIRECT):
                self._redirect(redirect[1], redirect[2])
            else:
                self._word(*reader.word())
        self._end_pipeline(";")
        if to_parenthesis or self._closers:
            raise _Invalid

    def _word(self, word: Word, written: str) -> None:
        if self._skipping == "name":
            self._script.defines.add(word.text)
            self._skipping = ""
        elif self._skipping == ")" and written == "esac":
            self._skipping = ""
            self._close(written)
        elif self._skipping:
            if written == self._skipping:
                self._skipping = ")" if written == "in" else ""
        elif self._words:
            self._words.append(word)
        elif written in _CLOSERS:
            self._open(_CLOSERS[written])
            self._skipping = {"for": "do", "select": "do", "case": "in"}.get(written, "")
        elif written in _CLOSERS.values():
            self._close(written)
        elif written in ("then", "elif", "else", "do", "!", "[[", "function"):
            self._pipeline.is_plain = False
            self._skipping = {"[[": "]]", "function": "name"}.get(written, "")
        elif written == "time" and self._reader.ahead(" (", " {", " for ", " while "):
            self._pipeline.is_plain = False
        elif not _ASSIGNMENT.match(written):
            self._words.append(word)

    def _operator(self, operator: str) -> None:
        if operator == "\n":
            for end, strips_tabs, expands in self._documents:
                self._reader.here_document(end, strips_tabs=strips_tabs, expands=expands)
            self._documents.clear()
        if self._skipping:
            if operator == self._skipping:
                self._skipping = ""
        elif operator == "(":
            self._parenthesis()
        elif operator in ("|", "|&"):
            self._end_command()
        elif operator == ")":
            self._close(operator)
        elif operator.startswith((";;", ";&")):
            self._end_command()
            self._skipping = ")"
        elif operator != "\n" or self._words or self._pipeline.commands or not self._pipeline.is_plain:
            if operator == "&":
                self._script.has_background, self._pipeline.is_plain = True, False
            self._end_pipeline(operator if operator in ("&&", "||") else ";")

    def _parenthesis(self) -> None:
        self._pipeline.is_plain = False
        if len(self._words) <= 1 and self._reader.take(_EMPTY_PARENTHESES):
            self._reader.take(_BLANK)
            if not self._reader.ahead("{", "(", "\n{"):
                raise _Invalid
            self._script.defines.update(word.text for word in self._words)
            self._words = []
        elif self._words:
            raise _Invalid
        elif self._reader.ahead("("):
            self._reader.skip_to(")")
        else:
            self._open(")")

    def _open(self, closer: str) -> None:
        self._closers.append(closer)
        self._pipeline.is_plain = False

    def _close(self, closer: str) -> None:
        self._end_command()
        if not self._closers or self._closers.pop() != closer:
            raise _Invalid

    def _redirect(self, descriptor: str | None, operator: str) -> None:
        if self._skipping:
            return
        self._reader.take(_BLANK)
        word, written = self._reader.word()
        names_descriptor = operator.endswith("&") and (word.text.isdigit() or word.text == "-")
        self._script.redirects_errors |= descriptor == "2" or operator.startswith("&")
        if operator in ("<<", "<<-"):
            end = re.sub(r"""['"\\]""", "", written)
            self._documents.append((end, operator == "<<-", end == written))
        elif operator != "<<<" and not names_descriptor:
            (self._reads if operator == "<" else self._writes).append(word)

    def _end_command(self) -> None:
        given, script = self._words, self._script
        if not (given or self._reads or self._writes):
            return
        command = Command(_without_prefixes(given), tuple(self._reads), tuple(self._writes))
        self._words, self._reads, self._writes = [], [], []
        script.commands.append(command)
        self._pipeline.commands.append(command)
        if len(command.words) < len(given):
            self._pipeline.is_plain = False
            if given[0].text == "time":  # Outside bash it is a program.
                script.commands.append(Command(tuple(given)))
        name, *arguments = [word.text for word in command.words] or [""]
        script.is_opaque |= name in _RUN_UNSEEN_TEXT
        if name == "alias":
            script.defines.update(each.partition("=")[0] for each in arguments)
        elif name in ("eval", "trap"):
            text = " ".join(arguments if name == "eval" else arguments[:1])
            if ANY in text:
                script.is_opaque = True
            else:
                _List(self._reader.inner(text), []).read()

    def _end_pipeline(self, joiner: str) -> None:
        self._end_command()
        if not self._closers:
            if self._pipeline.commands or not self._pipeline.is_plain:
                self._pipelines.append(self._pipeline)
            self._pipeline = Pipeline(joiner)


def _without_prefixes(words: list[Word]) -> tuple[Word, ...]:
    at = 0
    while at < len(words) and words[at].text in _PREFIXES:
        at += 1
        while at < len(words) and (words[at].text.startswith("-") or _ASSIGNMENT.match(words[at].text)):
            if words[at].text in ("-v", "-V") and words[at - 1].text == "command":
                return tuple(words)
            at += 2 if words[at].text == "-a" else 1
    return tuple(words[at:])
