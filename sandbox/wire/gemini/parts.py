"""Contents and their parts, in every spelling that Google's JSON for protocol buffers allows."""

import re

from msgspec import Struct

from sandbox.wire.json_values import Json, convert


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def fields(message: Json) -> dict[str, Json]:
    """A message's own fields, which may come in either case, and are unset where they are null."""
    given = convert({} if message is None else message, dict[str, Json])
    return {
        key if key.islower() else snake_case(key): value for key, value in given.items() if value is not None
    }


def record[T](message: Json, kind: type[T]) -> T:
    return convert(fields(message), kind)


def repeated(value: Json) -> list[Json]:
    """A list of one may be given as that one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def parts_of(content: Json) -> list[dict[str, Json]]:
    if isinstance(content, str):
        return [{"text": content}]
    return [fields(part) for part in repeated(fields(content).get("parts"))]


class Function(Struct):
    """A function's declaration, a call to it, or its response."""

    name: str = ""
    parameters: Json = None
    parameters_json_schema: Json = None
    args: Json = None
    partial_args: list[Json] = []
    will_continue: bool = False
    response: Json = None
