"""Numbers and quotations, as messages show them."""

import json


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(rate: float) -> str:
    return f"{round(rate * 100, 1):g}%"


def _cut(text: str) -> str:
    return text if len(text) <= 80 else text[:79] + "…"


def quoted(text: str) -> str:
    return repr(_cut(text))


def shown(value: object) -> str:
    return _cut(json.dumps(value, ensure_ascii=False))


def flowing(text: str) -> str:
    """For finding a wording, however its lines are broken."""
    return " ".join(text.split()).casefold()
