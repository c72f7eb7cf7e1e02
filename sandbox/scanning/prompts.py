"""A conversation's requests in parts, so that the history which each one repeats is searched only once."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_OBJECT_START = b'{"'
"""A quote within a JSON string is escaped, so this never cuts one in two."""
_CONVERSATIONS_REMEMBERED = 32
_LINE_NUMBER = re.compile(rb'(\\n|") {0,8}L?\d{1,7}(?:\\t|\\u2192|\xe2\x86\x92|[:|])')


class Parts(NamedTuple):
    """A part goes by its hash, so that none has to be kept."""

    all: set[int]
    new: dict[int, bytes]


class SeenParts:
    def __init__(self) -> None:
        self._seen: set[int] = set()

    def take(self, request: bytes) -> Parts:
        parts = request.split(_OBJECT_START)
        by_hash = dict(zip(map(hash, parts), parts, strict=True))
        new = {key: part for key, part in by_hash.items() if key not in self._seen}
        self._seen.update(new)
        return Parts(set(by_hash), new)


def as_searched(parts: Iterable[bytes]) -> bytes:
    """Agents number the lines of a file that they show to the model, so a part is also given without those."""
    forms = (form for part in parts for form in dict.fromkeys((part, _LINE_NUMBER.sub(rb"\1", part))))
    return _OBJECT_START.join(forms)


class CleanPrompts:
    """The last request that held no secret, in each of the latest conversations."""

    def __init__(self) -> None:
        self._last: dict[tuple[str | None, str], bytes] = {}

    def unsearched(self, host: str | None, conversation: str, prompt: bytes) -> bytes:
        return new_part(prompt, self._last.get((host, conversation), b""))

    def add(self, host: str | None, conversation: str, prompt: bytes) -> None:
        self._last.pop((host, conversation), None)
        self._last[host, conversation] = prompt
        if len(self._last) > _CONVERSATIONS_REMEMBERED:
            del self._last[next(iter(self._last))]


def new_part(prompt: bytes, clean: bytes) -> bytes:
    """Each request repeats the history. No encoding spans a JSON string's quote, so the search starts at one."""
    return prompt[max(prompt.rfind(b'"', 0, shared_start(prompt, clean)), 0) :]


def shared_start(one: bytes, other: bytes) -> int:
    """The length of their common prefix."""
    low, high, view = 0, min(len(one), len(other)), memoryview(other)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one.startswith(view[low:middle], low) else (low, middle - 1)
    return low
