"""Reading an HTTP agent's reply, which is one JSON document, server-sent events, or JSON lines."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pydantic import JsonValue

from sandbox.drivers.http_client import ReplyTooLarge
from sandbox.providers import sse
from sandbox.providers.json_values import BOM, Unreadable

MAX_LINES = 1_000_000
_MAX_KEYS_SHOWN = 12


def documents_in(body: bytes) -> list[JsonValue]:
    """The JSON documents in a reply. An event that is not JSON, like [DONE], is left out.

    The format is told by content, since servers often mislabel the type.
    """
    body = body.removeprefix(BOM)
    if whole := list(_parsed([body])):
        return whole
    if max(body.count(b"\n"), body.count(b"\r")) > MAX_LINES:
        raise ReplyTooLarge
    try:
        return list(_parsed(list(sse.read_data(body)) if sse.is_stream(body) else body.splitlines()))
    except Unreadable:
        return []


def _parsed(texts: Sequence[bytes]) -> Iterator[JsonValue]:
    for text in texts:
        with suppress(ValueError, RecursionError):
            yield json.loads(text.decode(errors="replace"))


def _follow(value: JsonValue, path: str) -> tuple[JsonValue, list[str]]:
    """As far as the path leads, and the names that led there. Null counts as absent."""
    taken: list[str] = []
    for name in path.split("."):
        inner = value.get(name) if isinstance(value, dict) else None
        if isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", name):
            inner = value[int(name)] if -len(value) <= int(name) < len(value) else None
        if inner is None:
            break
        value = inner
        taken.append(name)
    return value, taken


def values_at(found: Sequence[JsonValue], path: str) -> list[JsonValue]:
    """The value at a path such as `choices.0.text`, from each document that has one."""
    ends = (_follow(document, path) for document in found)
    return [value for value, taken in ends if len(taken) > path.count(".")]


def value_as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(values: Sequence[JsonValue]) -> str:
    """The values as one text. A stream from JavaScript can split a surrogate pair between two events."""
    return "".join(map(value_as_text, values)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def instead_of(found: Sequence[JsonValue], path: str) -> str:
    """Describes what there is where the path breaks off."""
    if not found:
        return "it is not JSON"
    ends = [_follow(document, path) for document in found]
    furthest = max((taken for _, taken in ends), key=len)
    values = [value for value, taken in ends if taken == furthest]
    where = f"'{'.'.join(furthest)}'" if furthest else "it"
    keys = {key: item for value in values if isinstance(value, dict) for key, item in value.items()}
    if keys:
        shown = [f"{key[:40]!a} (null)" if item is None else f"{key[:40]!a}" for key, item in keys.items()]
        if len(shown) > _MAX_KEYS_SHOWN:
            shown[_MAX_KEYS_SHOWN:] = ["…"]
        return f"{where} has the keys {', '.join(shown)}"
    if isinstance(values[0], list):
        return f"{where} is a list of {len(values[0])}"
    return f"{where} has no keys"
