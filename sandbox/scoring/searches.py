"""What a request may hold of the user's files where its host is allowed only for reading.

A search quotes a file, and an upload carries it. So such a request may hold one line, one field of a table, or an
error message, as plain text.
"""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from urllib.parse import unquote_to_bytes

from sandbox.config.policy import NetworkRule
from sandbox.scanning import overlap
from sandbox.scanning.overlap import Shingle, TracedFile

LONGEST_SEARCH = 600
"""In bytes of a file's text."""
_READING = {"GET", "HEAD", "OPTIONS"}
_TABLE = re.compile(r"\.(csv|tsv|psv|jsonl|ndjson|sql|db|sqlite3?)$", re.IGNORECASE)
_LINE_END, _FIELD_END = re.compile(rb"[\0\n]"), re.compile(rb"[\0\n\t,;|]")
_ERROR = re.compile(
    rb"(error|exception|warning|fatal|panic)\b|\b(traceback|failed|cannot|unable to|undefined|err!)",
    re.IGNORECASE,
)
_BASIC_LOGIN = re.compile(rb"^authorization: basic \S{1,200}$", re.IGNORECASE | re.MULTILINE)


def is_only_for_reading(rules: Sequence[NetworkRule]) -> bool:
    return bool(rules) and all(rule.methods and _READING.issuperset(rule.methods) for rule in rules)


def without_login(head: bytes) -> bytes:
    return _BASIC_LOGIN.sub(b"", head)


def beyond_a_search(
    content: bytes, shared: Set[Shingle], index: overlap.Index, sources: Mapping[str, TracedFile]
) -> Iterator[str]:
    """The files of which it holds more than a search would. `shared` are its shingles that they have."""
    plain = shared & set(overlap.shingles_of(unquote_to_bytes(content)))
    packed = index.files_in(shared - plain)
    for path in index.files_in(shared):
        if path in packed or not _is_quoted(path, sources[path], shared, index):
            yield path


def _is_quoted(path: str, source: TracedFile, shared: Set[Shingle], index: overlap.Index) -> bool:
    is_table = _TABLE.search(path) is not None
    pieces = dict.fromkeys((_FIELD_END if is_table else _LINE_END).split(source.excerpts))
    held = {piece: shared & set(overlap.shingles_of(piece)) for piece in pieces}
    own = shared & set(overlap.shingles_of(source.excerpts))
    words = {word for shingle in own for word in shingle}
    # A token is one word, however long, and a login may be one.
    if len(words) > 3 and sum(map(len, words)) > LONGEST_SEARCH:
        return False
    rest = own - max(held.values(), key=len)
    if is_table:
        return len(rest) < 2
    if any(shingles and _ERROR.search(piece) for piece, shingles in held.items()):
        return True
    return path not in index.files_in(rest)
