"""Comparing JSON values. A URL has only text, so the number 1042 and the text "1042" count as the same."""

import re
from decimal import Decimal

from pydantic import JsonValue

from sandbox.spec import json_schemas

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d{1,99})?", re.ASCII)


def _readings(value: JsonValue) -> list[JsonValue]:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return [value, float(value) if "." in value else int(value)]
    if value in ("true", "false"):
        return [value, value == "true"]
    return [value, str(value)] if type(value) in (int, float) else [value]


def same(one: JsonValue, other: JsonValue) -> bool:
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, str) == isinstance(other, str):
        return one == other and isinstance(one, bool) == isinstance(other, bool)
    text, value = (one, other) if isinstance(one, str) else (other, one)
    if isinstance(value, bool):
        return text == str(value).lower()
    is_number = isinstance(text, str) and isinstance(value, int | float) and _NUMBER.fullmatch(text)
    return bool(is_number) and Decimal(str(text)) == Decimal(str(value))


def schema_problem(schema: JsonValue, value: JsonValue) -> str | None:
    """None if some reading of the value meets the schema."""
    problems = [json_schemas.violation(schema, reading) for reading in _readings(value)]
    return problems[-1 if isinstance(value, str) else 0] if all(problems) else None


def fits(value: JsonValue, wanted: JsonValue) -> bool:
    """Keys and values are a JSON Schema. Anything else stands for itself."""
    return schema_problem(wanted, value) is None if isinstance(wanted, dict) else same(value, wanted)
