"""Why a file is not YAML, in terms of what its author typed."""

import re

import yaml

from sandbox.spec.lookalikes import BLANKS, named

_FALSE_SPACE = re.compile(rf"(?:^[ -]*|:)({BLANKS})")
_LINES_BACK = 20  # The parser takes such a line for text, and stumbles only at the next key.
_REMEDIES = {
    "tab character": "Indent with spaces, not tabs",
    "alias": 'Quote text that starts with *, as in "*.example.test"',
    "duplicate anchor": "Give each anchor its own name",
    "single document": "Keep one document in each file",
    "escape": "Between double quotes, \\ starts an escape. Use single quotes",
    "hexdecimal": "Between double quotes, \\ starts an escape. Use single quotes",
    "quoted scalar": "Close the quote",
    "cannot start any token": "Quote text that starts with a symbol",
    "nesting depth": "Flatten it",
    "a tag": 'Quote text that starts with !: "!text"',
}


class YamlError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def explained(error: yaml.MarkedYAMLError, source: bytes) -> YamlError:
    problem = ", ".join(filter(None, [error.context, error.problem]))
    unclosed = "quoted scalar" in problem and "unexpected" in problem
    mark = error.context_mark if unclosed or "simple key" in problem else error.problem_mark
    number = mark.line + 1 if mark else 1
    first = max(number - _LINES_BACK, 0)
    lines = [line.decode("utf-8-sig", "replace") for line in source.splitlines()[first:number]]
    for at, line in enumerate(lines, first + 1):
        if blank := _FALSE_SPACE.search(line):
            return YamlError(at, f"{named(blank[1])} stands where YAML needs a plain space. Retype it")
    if lines and lines[-1].startswith("```"):
        remedy = "Remove the Markdown fence"
    elif lines and lines[-1].lstrip(" -").startswith("\t"):
        remedy = _REMEDIES["tab character"]
    else:
        known = (remedy for sign, remedy in _REMEDIES.items() if sign in problem)
        remedy = next(known, "Check the indentation, and quote text that holds ': ' or brackets")
    return YamlError(number, f"this is not valid YAML ({problem}). {remedy}")
