"""The text in the parts of a Word, Excel, PowerPoint or OpenDocument file, which is a zip archive of XML."""

import html
import re
from collections.abc import Callable, Iterator, Sequence

SHARED_STRINGS = "xl/sharedStrings.xml"
PART = re.compile(
    r"(word|xl|ppt|docProps|_rels)/.*\.(xml|rels)|mimetype"
    r"|(\[Content_Types\]|content|styles|META-INF/manifest)\.xml"
)
_TEMPLATE = re.compile(r"ppt/\w+(Masters|Layouts)/|docProps/app\.xml|mimetype")
"""What the program wrote, and not the user."""
_PIECE_BYTES = 2**18
_STRING_BYTES = 48
"""What a shared string costs, even if it is empty."""
_SHEET = re.compile(r"xl/worksheets/\w+\.xml")
_BLOCK_END = re.compile(rb"</(?:\w+:)?(?:p|h|c|row|si)>|<\w+:(?:br|tab|s|line-break)\b[^<>]*>")
_TAG = re.compile(rb"<[^<>]*>")
_CLOSING_TAG = re.compile(rb"</[^<>]*>")
_SHARED_CELL = re.compile(rb't="s"[^<>]{0,200}>\s*<v>(\d{1,9})</v>')


def shared_strings(xml: bytes, spend: Callable[[int], None]) -> list[bytes]:
    spend(_STRING_BYTES * xml.count(b"</si>"))
    return xml.split(b"</si>")


def text_of(name: str, xml: bytes, shared: Sequence[bytes], spend: Callable[[int], None]) -> bytes:
    """A tag may stand inside a word, as where its style changes. `spend` is told of all that is added."""

    def filled(cell: re.Match[bytes]) -> bytes:
        spend(len(text := shared[at] if (at := int(cell[1])) < len(shared) else b""))
        return b">" + text

    if _TEMPLATE.match(name):
        return b""
    pieces = _pieces(xml)
    if _SHEET.fullmatch(name):
        pieces = (piece for each in pieces for piece in _pieces(_SHARED_CELL.sub(filled, each)))
    texts = (_TAG.sub(b"", _BLOCK_END.sub(b"\t", piece)).decode(errors="replace") for piece in pieces)
    return b"".join(html.unescape(text).encode() for text in texts)


def _pieces(xml: bytes) -> Iterator[bytes]:
    """Each ends with an element, if one ends near. Replacing takes a hundred bytes of memory for each tag."""
    start = 0
    while start < len(xml):
        closing = _CLOSING_TAG.search(xml, start + _PIECE_BYTES, start + 4 * _PIECE_BYTES)
        end = closing.end() if closing else start + 4 * _PIECE_BYTES
        yield xml[start:end]
        start = end
