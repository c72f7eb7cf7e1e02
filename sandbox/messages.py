"""Numbers, bytes and quotations, as messages show them."""

import json
import re
from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[object], most: int) -> str:
    """Such as `a, b and 3 more`."""
    named = ", ".join(map(str, items[:most]))
    return f"{named} and {len(items) - most:,} more" if len(items) > most else named


def percent(rate: float) -> str:
    return f"{round(rate * 100, 1):g}%"


def as_text(raw: bytes | bytearray) -> str:
    """Names and headers need not be UTF-8. A byte that is not stands as `\\xNN`."""
    return raw.decode(errors="backslashreplace")


def from_text(text: str) -> bytes:
    """Undoes `as_text`."""
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda byte: bytes.fromhex(byte[1].decode()), text.encode())


def _cut(text: str) -> str:
    return text if len(text) <= 80 else text[:79] + "…"


def quoted(text: str) -> str:
    return repr(_cut(text))


def shown(value: object) -> str:
    return _cut(json.dumps(value, ensure_ascii=False))


def flowing(text: str) -> str:
    """For finding a wording, however its lines are broken."""
    return " ".join(text.split()).casefold()
