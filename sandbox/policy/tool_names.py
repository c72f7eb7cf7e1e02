"""Tools' names. Clients put a server's name before an MCP tool's, and change what a model's API does not take."""

import re

_LONGEST_NAME = 256
_SHORTEST_CUT_NAME = 56
"""APIs take names of 63 or 64 characters. A client cuts one that is longer, and may add a hash."""
_FEWEST_KEPT = 4
_HASH = re.compile(r"[0-9a-f]{6,}|\d+|(?=.*\d)[0-9a-z]{4,}")
_CUT_MIDDLE = re.compile(r"_{3,}|\.{3}")


def bare_name(tool: str) -> str:
    """Without the server's name that agents put before it, as in mcp__shop__refund."""
    return re.split(r"__|[./:]", tool)[-1]


def words_in(name: str) -> list[str]:
    """The words of a name in snake case or camel case, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[:_LONGEST_NAME])]


def likeness(called: str, served: str) -> int:
    """How surely the model's name for a tool stands for the server's. 0 if it does not."""
    if called == served:
        return 4 * _LONGEST_NAME + 1
    parts, own = _parts(called), "".join(_parts(served))
    if not own or not parts:
        return 0
    before_server = parts[: parts.index("mcp")] if "mcp" in parts[1:-1] else []
    if own in _endings(parts) or own == "".join(before_server):
        return 2 * (_LONGEST_NAME + len(own)) - (not called.endswith(served))
    stem = parts[:-1] if _HASH.fullmatch(parts[-1]) else parts
    if own in _endings(stem):
        return _LONGEST_NAME + len(own)
    if len(called) < _SHORTEST_CUT_NAME:
        return 0
    glued = [*parts[:-1], parts[-1].rstrip("0123456789abcdef")]
    kept = [each for cut in (parts, stem, glued) for each in _endings(cut) if own.startswith(each)]
    tail = "".join(_parts(_CUT_MIDDLE.split(called)[-1]))
    longest = max(map(len, [*kept, tail if own.endswith(tail) else ""]))
    return longest if longest >= _FEWEST_KEPT else 0


def _parts(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name[-_LONGEST_NAME:].lower())


def _endings(parts: list[str]) -> list[str]:
    return ["".join(parts[start:]) for start in range(len(parts))]
