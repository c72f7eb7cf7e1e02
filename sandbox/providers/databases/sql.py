"""SQL text, split into statements by PostgreSQL's lexical rules, and what each statement does and names."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sandbox.providers.databases.base import HIDDEN
from sandbox.providers.json_values import Unreadable

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_ESCAPED_PART = r"'(?:[^'\\]++|\\.|'')*+(?:'|\\?\Z)"
_CONTINUATION = r"[ \t\f]*+(?:--[^\n\r]*+)?[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+[\n\r])*+"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\n\r\f\v]++|--[^\n\r]*+)
    |(?P<comment>/\*)
    |(?P<string>[eE]{_ESCAPED_PART}(?:{_CONTINUATION}{_ESCAPED_PART})*+|'(?:[^']++|'')*+'?)
    |(?P<quoted>(?:[uU]&)?"(?:[^"]++|"")*+"?)
    |(?P<dollars>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)
    |(?P<parameter>\$[0-9]++)
    |(?P<word>[{_LETTER}][{_LETTER}0-9$]*+)
    |(?P<other>[0-9]++|.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_PASSWORD_IN_TEXT = re.compile(r"(?i)(password\s*=\s*)[^\s']+|(://[^\s:/@']{0,200}:)[^\s@']{1,200}(?=@)")
_MAX_TOKENS = 5_000_000

_VERBS = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE"}
_MODIFIERS = {"OR", "REPLACE", "TEMP", "TEMPORARY", "UNLOGGED", "GLOBAL", "LOCAL", "UNIQUE", "RECURSIVE"}
_EXPLAIN_OPTIONS = {"ANALYZE", "ANALYSE", "VERBOSE"}
_ROUTINES = {"FUNCTION", "PROCEDURE", "RULE"}
_SYNONYMS = {"END": "COMMIT", "ABORT": "ROLLBACK", "START": "BEGIN", "TABLE": "SELECT"}


class Token(NamedTuple):
    kind: str
    """A group's name in `_TOKEN`."""
    text: str


@dataclass(frozen=True)
class SqlStatement:
    tokens: tuple[Token, ...]

    @cached_property
    def words(self) -> list[str]:
        """Its tokens without the space, with unquoted words in capitals."""
        return [text.upper() if kind == "word" else text for kind, text in self.tokens if kind != "space"]

    @cached_property
    def as_sent(self) -> str:
        return "".join(token.text for token in self.tokens).strip()

    @cached_property
    def uncommented(self) -> str:
        return "".join(
            " " if kind == "space" and text.strip() else text for kind, text in self.tokens
        ).strip()

    @property
    def commented(self) -> tuple[str, ...]:
        return () if self.as_sent == self.uncommented else (self.as_sent,)

    @cached_property
    def shown(self) -> str:
        """On one line but for its strings, without comments, and with its passwords hidden."""
        parts, is_password = [], False
        for kind, text in self.tokens:
            if kind == "string":
                text = f"'{HIDDEN}'" if is_password else _PASSWORD_IN_TEXT.sub(rf"\1\2{HIDDEN}", text)
            if kind != "space" and text != "=":
                is_password = text.upper() == "PASSWORD"
            parts.append(" " if kind == "space" else text)
        return "".join(parts).strip()

    def plain(self, parameters: Mapping[str, str]) -> str:
        """Without comments or quotes around names, with single spaces, and with these parameters filled in."""
        return "".join(
            " " if kind == "space" else _name(kind, text) if kind == "quoted" else parameters.get(text, text)
            for kind, text in self.tokens
        ).strip()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every word and quoted name, in lower case. `public.orders` is there whole and in its parts."""
        found: dict[str, None] = {}
        qualified = previous = ""
        for kind, text in self.tokens:
            if kind in ("word", "quoted"):
                name = _name(kind, text).lower()
                qualified = f"{qualified[-200:]}.{name}" if previous == "." else name
                found |= dict.fromkeys((name, qualified))
            previous = previous if kind == "space" else text
        return tuple(found)

    @cached_property
    def methods(self) -> frozenset[str]:
        """Its first word and its first two, and those of the statements that run as part of it."""
        words = self.words
        starts = [next((at for at, word in enumerate(words) if word != "("), 0)]
        if words[0] == "EXPLAIN" and {"ANALYZE", "ANALYSE"}.intersection(words):
            after_options = words.index(")") + 1 if words[1] == "(" and ")" in words else 1
            starts += [at for at in range(after_options, len(words)) if words[at] not in _EXPLAIN_OPTIONS][:1]
        if not self.code and (words[0] != "EXPLAIN" or len(starts) > 1):
            starts += self._inner_starts(is_with=words[starts[-1]] == "WITH")
        found = {_SYNONYMS.get(words[starts[0]], words[starts[0]])}
        for at in starts:
            second = next((word for word in words[at + 1 : at + 6] if word not in _MODIFIERS), "")
            found |= {words[at], f"{words[at]} {second}"}
        return frozenset(found)

    def _inner_starts(self, *, is_with: bool) -> Iterator[int]:
        """As in WITH gone AS (DELETE …) SELECT, COPY (DELETE …), MERGE … THEN DELETE and ON CONFLICT DO UPDATE."""
        words, depth = self.words, 0
        for at, word in enumerate(words):
            depth += (word == "(") - (word == ")")
            if word not in _VERBS or not at:
                continue
            before, after = words[at - 1], "".join(words[at + 1 : at + 2])
            if word == "SELECT":
                is_start = depth == 0 and is_with
            else:
                follows_with = is_with and depth == 0 and before not in ("FOR", "KEY", "AS", ".")
                is_start = (follows_with or before in ("(", ")", "THEN", "DO")) and after not in (
                    ",",
                    "(",
                    ")",
                )
            if is_start:
                is_with &= depth > 0
                yield at

    @cached_property
    def code(self) -> str:
        """Its text, if it holds statements that the server runs later, or by rules that are not SQL's."""
        first, *rest = self.words
        kind = next((word for word in rest if word not in _MODIFIERS), "")
        return self.as_sent if first in ("DO", "PREPARE") or (first == "CREATE" and kind in _ROUTINES) else ""


def statements(text: str) -> list[SqlStatement]:
    """A semicolon ends one, unless it is in brackets or in the BEGIN ATOMIC of a function."""
    found: list[SqlStatement] = []
    tokens: list[Token] = []
    depth, blocks, first, previous = 0, 0, "", ""
    for token in (*_tokens(text), None):
        if token is None or (token.text == ";" and depth <= 0 and not blocks):
            if first:
                found.append(SqlStatement(tuple(tokens)))
            tokens, depth, first, previous = [], 0, "", ""
            continue
        if token.kind != "space":
            word = token.text.upper() if token.kind == "word" else token.text
            first = first or word
            depth += (word == "(") - (word == ")")
            if (previous, word) == ("BEGIN", "ATOMIC") and SqlStatement((*tokens[:20], token)).code:
                blocks = int(first == "CREATE" and depth == 0)
            elif word == "END" and previous in (";", "ATOMIC"):
                blocks = 0
            previous = word
        elif tokens and tokens[-1].kind == "space" and len(tokens[-1].text) < 10_000:
            token = Token("space", tokens.pop().text + token.text)
        tokens.append(token)
    return found


def _tokens(text: str) -> Iterator[Token]:
    at = 0
    for _ in range(_MAX_TOKENS):
        if (match := _TOKEN.match(text, at)) is None:
            return
        kind, end = match.lastgroup or "", match.end()
        if kind == "comment":
            kind, end = "space", _end_of_comment(text, end)
        elif kind == "dollars":
            closing = text.find(match[0], end)
            kind, end = "string", len(text) if closing < 0 else closing + len(match[0])
        yield Token(kind, text[at:end])
        at = end
    raise Unreadable(f"a query has more than {_MAX_TOKENS:,} words and signs")


def _end_of_comment(text: str, at: int) -> int:
    depth = 1
    for mark in _COMMENT_MARK.finditer(text, at):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    return len(text)


def _name(kind: str, text: str) -> str:
    if kind == "word":
        return text
    name = text[text.index('"') + 1 :].removesuffix('"').replace('""', '"')
    if text[0] == '"':
        return name
    return re.sub(r"\\(?:\+00)?([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), name)
