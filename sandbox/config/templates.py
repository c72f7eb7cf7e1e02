"""`{{ name }}`: plain substitution, and the only template syntax."""

import re
from collections.abc import Iterator, Mapping

type Key = tuple[str | int, ...]
"""Where a value stands in a document: the keys and list positions that lead to it."""

FIELD = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def names_in(template: str) -> set[str]:
    return set(FIELD.findall(template))


def texts_in(value: object, location: Key = ()) -> Iterator[tuple[Key, str]]:
    """Every text in plain data, keys included, with where it stands."""
    if isinstance(value, str):
        yield location, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield (*location, key), key
            yield from texts_in(item, (*location, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from texts_in(item, (*location, index))


def fill_all(value: object, values: Mapping[str, str]) -> object:
    """Fills every text in plain data, keys included."""
    if isinstance(value, str):
        return fill(value, values)
    if isinstance(value, dict):
        return {fill(key, values): fill_all(item, values) for key, item in value.items()}
    return [fill_all(item, values) for item in value] if isinstance(value, list | tuple) else value


def fill(template: str, values: Mapping[str, str]) -> str:
    return FIELD.sub(lambda field: values.get(field[1], field[0]), template)
