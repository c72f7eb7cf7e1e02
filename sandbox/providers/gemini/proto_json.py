"""Gemini's messages and their parts, in every spelling that Google's JSON for protocol buffers allows."""

import re

from msgspec import Struct

from sandbox.providers.json_values import Json, as_record, is_blank, members_in_use, repeated


class GeminiFunction(Struct):
    """A function's declaration, a call to it, or its response."""

    name: str = ""
    parameters: Json = None
    parameters_json_schema: Json = None
    args: Json = None
    partial_args: list[Json] = []
    will_continue: bool = False
    response: Json = None


def fields(message: Json) -> dict[str, Json]:
    """A message's own fields, which may be in camelCase or snake_case, and are unset where they are null."""
    given = as_record({} if message is None else message, dict[str, Json])
    found: dict[str, Json] = {}
    for key, value in given.items():
        name = key if key.islower() else _snake_case(key)
        if value is not None and not (name in found and is_blank(value)):
            found[name] = value
    return found


def record[T](message: Json, kind: type[T]) -> T:
    return as_record(fields(message), kind)


def parts_of(content: Json) -> list[dict[str, Json]]:
    if isinstance(content, str):
        return [{"text": content}]
    return [_part(fields(part)) for part in repeated(fields(content).get("parts"))]


def _part(given: dict[str, Json]) -> dict[str, Json]:
    """A part holds one kind of data, beside its notes on the model's thinking."""
    notes = {name: given.pop(name) for name in ("thought", "thought_signature") if name in given}
    return notes | members_in_use(given)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
