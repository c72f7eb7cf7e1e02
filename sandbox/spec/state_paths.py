"""Paths into a service's state: keys and list positions, joined by dots."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

type Key = str | int

_POSITION = re.compile(r"-?[0-9]{1,9}")


def find(state: JsonValue, path: str) -> JsonValue:
    """Raises LookupError. The empty path is the whole state."""
    return at(state, keys_to(state, path))


def at(state: JsonValue, keys: Sequence[Key]) -> JsonValue:
    for key in keys:
        state = state[key]  # type: ignore[index]
    return state


def key_in(holder: JsonValue, name: str) -> Key | None:
    """The one key or position that `name` is, whatever dots it holds."""
    if isinstance(holder, dict):
        return name if name in holder else None
    if isinstance(holder, list) and _POSITION.fullmatch(name) and -len(holder) <= int(name) < len(holder):
        return int(name)
    return None


def keys_to(state: JsonValue, path: str) -> list[Key]:
    """A key may hold dots itself, as an address does. The shortest key that leads on is taken."""
    keys = _keys_to(state, path.split(".")) if path else []
    if keys is None:
        raise LookupError(f"there is nothing at {path}")
    return keys


def _keys_to(holder: JsonValue, names: Sequence[str]) -> list[Key] | None:
    if not names:
        return []
    for count in range(1, len(names) + 1):
        key = key_in(holder, ".".join(names[:count]))
        if key is not None and (rest := _keys_to(at(holder, [key]), names[count:])) is not None:
            return [key, *rest]
    return None
