"""The literal arguments of calls in JavaScript, found without running it. Codex wraps its commands in such calls."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise

# A closing mark is optional, so that one pass is enough however the text ends.
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z)
    | ( "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'?
      | (?:String\.raw)?`(?:[^`\\]|\\.)*+`? | [\w$]+ | \S )""",
    re.VERBOSE | re.DOTALL,
)
_LITERAL = re.compile(
    r""" "((?:[^"\\]|\\.)*+)" | '((?:[^'\\]|\\.)*+)' | (?:String\.raw)?`((?:[^`\\$]|\\.|\$(?!\{))*+)` """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]{1,5})\}|(\r\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
_MAX_OPTION_TOKENS = 256
_BRANCHING = {
    "if",
    "for",
    "while",
    "switch",
    "try",
    "function",
    "return",
    "throw",
    "exit",
    "?",
    "&",
    "|",
    ">",
}


def string_options(source: str, functions: Collection[str], keys: Collection[str]) -> Iterator[str | None]:
    """For each `function({key: …})`, that string, or None where only running the code would tell."""
    tokens = _tokens(source)
    constants = _constants(tokens)
    for at, token in enumerate(tokens):
        if token in functions:
            options = _options(tokens[at + 3 : at + _MAX_OPTION_TOKENS])
            called = tokens[at + 1 : at + 3] == ["(", "{"]
            value = next((options[key] for key in keys if called and key in options), [])
            pieces = [constants.get(piece, _literal(piece)) for piece in value[::2]]
            known = value and set(value[1::2]) <= {"+"} and None not in pieces
            yield "".join(filter(None, pieces)) if known else None


def members_used(source: str, name: str) -> Iterator[str | None]:
    """For each `name.member` or `name["member"]`, that member. None for any other use of the name."""
    tokens = _tokens(source)
    for at, token in enumerate(tokens):
        if token == name:
            sign, member = tokens[at + 1 : at + 3]
            yield (
                member if sign == "." else _literal(member) if sign == "[" and tokens[at + 3] == "]" else None
            )


def is_straight(source: str) -> bool:
    """Whether each statement runs once, in order."""
    return _BRANCHING.isdisjoint(_tokens(source))


def _tokens(source: str) -> list[str]:
    return [*filter(None, _TOKEN.findall(source)), ";", ";", ";"]


def _constants(tokens: list[str]) -> dict[str, str | None]:
    assigned = Counter(name for name, sign in pairwise(tokens) if sign == "=")
    return {
        tokens[at + 1]: _literal(tokens[at + 3])
        for at in range(len(tokens) - 4)
        if tokens[at] == "const" and tokens[at + 2] == "=" and assigned[tokens[at + 1]] == 1
        if tokens[at + 4] in (";", ",") or tokens[at + 4].isidentifier()
    }


def _options(tokens: list[str]) -> dict[str, list[str]]:
    """The tokens of each value in an object, given from after its opening brace."""
    options: dict[str, list[str]] = {}
    entry: list[str] = []
    depth = 0
    for token in tokens:
        if depth == 0 and token in (",", "}"):
            if entry:
                options[_literal(entry[0]) or entry[0]] = entry[2:] or entry
            if token == "}":
                break
            entry = []
        else:
            depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
            entry.append(token)
    return options


def _literal(token: str) -> str | None:
    match = _LITERAL.fullmatch(token)
    if not match:
        return None
    text = match[match.lastindex or 0]
    if token.startswith("String.raw"):
        return text
    units = _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass")
    return units.decode("utf-16", "replace")


def _unescape(match: re.Match[str]) -> str:
    digits = match[1] or match[2] or match[3]
    return chr(int(digits, 16)) if digits else _ESCAPED.get(match[4], match[4])
