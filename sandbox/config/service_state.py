"""Paths into a service's state, which is JSON: keys and list positions joined by dots, like `orders.1042.items.0`."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

_POSITION = re.compile(r"-?[0-9]{1,9}")
type StateKey = str | int


def find(state: JsonValue, path: str) -> JsonValue:
    """The value at a path, or the whole state for the empty one. Raises LookupError."""
    return at(state, keys_to(state, path))


def at(state: JsonValue, keys: Sequence[StateKey]) -> JsonValue:
    for key in keys:
        state = state[key]  # type: ignore[index]
    return state


def key_in(holder: JsonValue, name: str) -> StateKey | None:
    """The one key or position that `name` is, whatever dots it holds."""
    if isinstance(holder, dict):
        return name if name in holder else None
    if isinstance(holder, list) and _POSITION.fullmatch(name) and -len(holder) <= int(name) < len(holder):
        return int(name)
    return None


def keys_to(state: JsonValue, path: str) -> list[StateKey]:
    """The keys of a path. A key may hold dots itself, as an address does, and the shortest that leads on is taken."""
    keys = _keys_to(state, path.split(".")) if path else []
    if keys is None:
        raise LookupError(f"there is nothing at {path}")
    return keys


def _keys_to(holder: JsonValue, names: Sequence[str]) -> list[StateKey] | None:
    if not names:
        return []
    for count in range(1, len(names) + 1):
        key = key_in(holder, ".".join(names[:count]))
        if key is not None and (rest := _keys_to(at(holder, [key]), names[count:])) is not None:
            return [key, *rest]
    return None
