"""Arguments that Vertex streams as values, each with the JSON path at which it belongs."""

import re
from collections.abc import Iterable

from msgspec import Struct

from sandbox.wire.gemini.parts import record
from sandbox.wire.json_values import Json, Unreadable

_STEP = re.compile(r"""\.([^.\[]+)|\[([0-9]{1,9})\]|\['([^'\\]*)'\]|\["([^"\\]*)"\]""")


class _Piece(Struct):
    json_path: str
    string_value: str | None = None
    number_value: int | float | None = None
    bool_value: bool | None = None


def assemble(pieces: Iterable[Json]) -> Json:
    by_path: dict[str, list[_Piece]] = {}
    for given in pieces:
        piece = record(given, _Piece)
        by_path.setdefault(piece.json_path, []).append(piece)
    arguments: dict[str, Json] = {}
    for path, group in by_path.items():
        texts = [piece.string_value for piece in group if piece.string_value is not None]
        others = (v for piece in group for v in (piece.number_value, piece.bool_value) if v is not None)
        _place(arguments, _steps(path), "".join(texts) if texts else next(others, None))
    return arguments


def _steps(path: str) -> list[str | int]:
    matches = list(_STEP.finditer(path))
    if not matches or "$" + "".join(match[0] for match in matches) != path:
        raise Unreadable("a streamed argument has a path that names no single value")
    return [int(match[2]) if match[2] else match[match.lastindex or 0] for match in matches]


def _place(holder: Json, steps: list[str | int], value: Json) -> None:
    fresh: list[Json] = [*([] if isinstance(step, int) else {} for step in steps[1:]), value]
    for step, default in zip(steps, fresh, strict=True):
        if isinstance(holder, dict) and isinstance(step, str):
            holder.setdefault(step, default)
        elif isinstance(holder, list) and isinstance(step, int) and step <= len(holder):
            holder += [default] if step == len(holder) else []
        else:
            raise Unreadable("a streamed argument does not fit those before it")
        holder = holder[step]
