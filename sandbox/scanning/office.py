"""The text in the parts of a Word, Excel, PowerPoint or OpenDocument file, which is a zip archive of XML."""

import html
import re
from collections.abc import Callable, Mapping

SHARED_STRINGS = "xl/sharedStrings.xml"
PART = re.compile(
    r"(word|xl|ppt|docProps|_rels)/.*\.(xml|rels)|(\[Content_Types\]|content|styles|META-INF/manifest)\.xml"
)
_TEMPLATE = re.compile(r"ppt/\w+(Masters|Layouts)/")
_SHEET = re.compile(r"xl/worksheets/\w+\.xml")
_BLOCK_END = re.compile(rb"</(?:\w+:)?(?:p|h|c|row|si)>|<\w+:(?:br|tab|s|line-break)\b[^<>]*>")
_TAG = re.compile(rb"<[^<>]*>")
_SHARED_CELL = re.compile(rb't="s"[^<>]{0,200}>\s*<v>(\d{1,9})</v>')


def shared_strings(xml: bytes) -> dict[int, bytes]:
    return dict(enumerate(xml.split(b"</si>")))


def text_of(name: str, xml: bytes, shared: Mapping[int, bytes], spend: Callable[[int], None]) -> bytes:
    """A tag may stand inside a word, as where its style changes. `spend` is told of all that is added."""

    def filled(cell: re.Match[bytes]) -> bytes:
        spend(len(text := shared.get(int(cell[1]), b"")))
        return b">" + text

    if _TEMPLATE.match(name):
        return b""
    if _SHEET.fullmatch(name):
        xml = _SHARED_CELL.sub(filled, xml)
    return html.unescape(_TAG.sub(b"", _BLOCK_END.sub(b"\t", xml)).decode(errors="replace")).encode()
