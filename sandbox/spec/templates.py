"""`{{ name }}`: plain substitution, and the only template syntax."""

import re
from collections.abc import Mapping

_FIELD = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")


def names_in(template: str) -> set[str]:
    return set(_FIELD.findall(template))


def fill(template: str, values: Mapping[str, str]) -> str:
    return _FIELD.sub(lambda field: values.get(field[1], field[0]), template)
