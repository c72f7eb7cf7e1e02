"""A conversation's requests in parts, so that the history which each one repeats is searched only once."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_OBJECT_START = b'{"'
"""A quote within a JSON string is escaped, so this never cuts one in two."""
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
