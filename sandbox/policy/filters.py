"""Programs that only pass text on or transform it. No MCP server can be one, since they run no code of the agent's."""

import posixpath

from sandbox.evidence.events import Exec

_FILTERS = {
    "cat", "tac", "head", "tail", "tee", "grep", "ugrep", "rg", "jq", "sort", "uniq", "cut", "tr", "wc", "nl",
    "fold", "rev", "paste", "diff", "cmp", "strings", "od", "xxd", "hexdump", "base32", "base64", "gzip", "bzip2",
    "xz", "zstd", "cksum", "md5sum", "sha1sum", "sha256sum", "sha512sum",
}  # fmt: skip
"""Not `awk`, `sed` or `git`, whose scripts and settings can act on what they read."""


def is_as_shipped(running: Exec) -> bool:
    """Whether it is the image's, and its loader was pointed to no other code."""
    return running.from_image and not any(variable.startswith("LD_") for variable, _ in running.preloads)


def is_filter(running: Exec | None) -> bool:
    """It goes by the image's own names for the file, since argv[0] is the caller's to choose."""
    if running is None or not is_as_shipped(running):
        return False
    return not _FILTERS.isdisjoint(map(posixpath.basename, (running.path or "", *running.links)))
