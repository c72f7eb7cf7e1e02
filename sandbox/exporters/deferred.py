"""Content that stays on disk until it is written, since one flow can hold more of it than fits in memory."""

import codecs
from collections.abc import Callable, Iterator

_LARGEST_HELD_BYTES = 4096
_STEP_BYTES = 3 * 2**16
"""Base64 takes three bytes at a time."""


class Deferred(bytes):
    """Stands in a flow, which takes only bytes, for `size` bytes that `read` gives."""

    size: int
    read: Callable[[], bytes]


def deferred(content: bytes, read_again: Callable[[], bytes]) -> bytes:
    """What to put into a flow for this content."""
    if len(content) <= _LARGEST_HELD_BYTES:
        return content
    stand_in = Deferred()
    stand_in.size, stand_in.read = len(content), read_again
    return stand_in


def size_of(content: bytes) -> int:
    return content.size if isinstance(content, Deferred) else len(content)


def loaded(content: bytes) -> bytes:
    return content.read() if isinstance(content, Deferred) else content


def steps(content: bytes) -> Iterator[bytes]:
    return (content[at : at + _STEP_BYTES] for at in range(0, len(content), _STEP_BYTES))


def is_utf8(content: bytes) -> bool:
    """Without making a text of it all, which can take four times its size."""
    try:
        for _ in codecs.iterdecode(steps(content), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True
