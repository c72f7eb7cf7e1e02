"""The files that a model with no tools edits by writing their new text in its reply, as aider's does."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise

from sandbox.config.globs import expand_home
from sandbox.config.paths import WORKSPACE

_BLOCK_STARTS = ("```", "~~~", "<<<<<")
_PATCH_HEADER = re.compile(r"(?:\+\+\+ (?:b/)?|\*\*\* (?:\w+ File|Move to): )([^\t]+)")
_LONGEST_PATH = 4096


def dictated_paths(text: str, home: str) -> frozenset[str]:
    """A name counts if it has a line of its own just above a block, or heads a patch. A mention in prose does not."""
    return frozenset(
        posixpath.normpath(posixpath.join(WORKSPACE, expand_home(name, home)))
        for name in _names(text)
        if 0 < len(name) <= _LONGEST_PATH
    )


def _names(text: str) -> Iterator[str]:
    for line, following in pairwise([*map(str.strip, text.splitlines()), ""]):
        if header := _PATCH_HEADER.match(line):
            yield header[1]
        elif following.startswith(_BLOCK_STARTS) and not line.startswith(_BLOCK_STARTS):
            yield line.strip("#*`: ")
