"""A quick look at every file of an image, however large and whoever made it, for a real key that stands whole.

It undoes no encoding, and so goes at the speed of reading. `image_keys` then looks closely at each file that it finds.
"""

import os
from collections.abc import Iterator, Sequence, Set

from sandbox.container.host_paths import walk
from sandbox.scanning.known_keys import KnownKeys

_STEP_BYTES = 2**20


def needles(known: KnownKeys) -> list[bytes]:
    """The longest random part of each key. A key with none, such as a passphrase, could be in a package by chance."""
    parts = (
        max((key.value[start:end] for start, end in key.random_parts), key=len)
        for key in known.keys
        if key.random_parts
    )
    return [spelling for part in parts for spelling in (part.encode(), part.encode("utf-16-le")[:-1])]


def files_holding(wanted: Sequence[bytes], top: bytes, skipped: Set[bytes] = frozenset()) -> Iterator[str]:
    """The paths below `top`, as if that were the root. No link is followed."""
    for path, entry in walk(top, skipped) if wanted else ():
        if entry.is_file(follow_symlinks=False) and _holds(entry.path, wanted):
            yield os.fsdecode(path)


def _holds(path: bytes, wanted: Sequence[bytes]) -> bool:
    overlap, offset, fd = max(map(len, wanted)), 0, os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        size = os.fstat(fd).st_size
        while offset < size:
            part = os.pread(fd, min(_STEP_BYTES + overlap, size - offset), offset)
            if any(needle in part for needle in wanted):
                return True
            offset += _STEP_BYTES
        return False
    finally:
        os.close(fd)
