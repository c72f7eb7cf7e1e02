"""JSON Schemas and values that users write, held against the JSON that an agent sends.

jsonschema is slow to import, so it is loaded only where a schema is used.
"""

import copy
import re
from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, JsonValue

from sandbox.config import regex
from sandbox.config.fields import Json, Misplaced, suggestion

_ANNOTATIONS = {"title", "description", "default", "examples", "$comment", "$defs", "$schema", "deprecated"}
_COMPANIONS = {"then", "else", "minContains", "maxContains"}
_ONE_SCHEMA = {"items", "not", "if", "then", "else", "contains", "additionalProperties", "propertyNames"}
_ONE_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties"}
_MANY_SCHEMAS = {"allOf", "anyOf", "oneOf", "prefixItems", "properties", "patternProperties", "$defs"}
_MANY_SCHEMAS |= {"dependentSchemas"}
# The type that a keyword speaks of. JSON Schema lets a value of any other type pass it.
_IMPLIED_TYPES = {
    "number": {"maximum", "minimum", "exclusiveMaximum", "exclusiveMinimum", "multipleOf"},
    "string": {"pattern", "maxLength", "minLength"},
    "array": {"items", "maxItems", "minItems", "contains", "prefixItems", "uniqueItems"},
    "object": {"properties", "required", "additionalProperties", "propertyNames", "maxProperties"},
}

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,99})(\.\d{1,99})?", re.ASCII)


def fits(value: JsonValue, wanted: JsonValue) -> bool:
    """Whether the value is what a check wants. A mapping is a JSON Schema, and anything else stands for itself."""
    return schema_problem(wanted, value) is None if isinstance(wanted, dict) else same(value, wanted)


def same(one: JsonValue, other: JsonValue) -> bool:
    """Whether two values are equal. A URL has only text, so the number 1042 and the text "1042" count as the same."""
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
    """Why no reading of the value meets the schema, or None if one does. "7" is also read as 7."""
    problems = [violation(schema, reading) for reading in _readings(value)]
    return problems[-1 if isinstance(value, str) else 0] if all(problems) else None


def violation(schema: JsonValue, value: JsonValue, *, imply_types: bool = True) -> str | None:
    """Why the value does not meet the schema, or None if it does. Raises TooCostly if a pattern can't tell."""
    validator = _validator()(_without_dialect(_with_implied_types(schema) if imply_types else schema))
    return next((error.message[:200] for error in validator.iter_errors(value)), None)


def _checked(schema: JsonValue) -> JsonValue:
    from jsonschema import Draft202012Validator, SchemaError

    if not isinstance(schema, dict | bool):
        raise ValueError("expected a JSON Schema, like {maximum: 100}, {enum: [a, b]} or {const: a}")
    _check_keywords(schema, set(Draft202012Validator.VALIDATORS) | _ANNOTATIONS | _COMPANIONS, ())
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise Misplaced(f"this is not a JSON Schema: {error.message}", *error.path) from None
    except (OverflowError, RecursionError) as error:
        raise ValueError(f"a pattern in this schema can't be compiled: {error}. Simplify it") from None
    return schema


JsonSchema = Annotated[Json, AfterValidator(_checked)]
SchemaOrValue = Annotated[Json, AfterValidator(lambda v: _checked(v) if isinstance(v, dict) else v)]
"""Keys and values are a JSON Schema. Anything else stands for itself."""


def _check_keywords(schema: JsonValue, known: set[str], location: tuple[str | int, ...]) -> None:
    """Refuses an unknown keyword. JSON Schema ignores one, so a misspelt limit would allow anything."""
    if not isinstance(schema, dict):
        return
    for key in schema:
        if key in ("$ref", "$dynamicRef", "format"):
            raise Misplaced(
                "this keyword is not supported. Write the limit out, or use pattern", *location, key
            )
        if key not in known:
            raise Misplaced(f"unknown JSON Schema keyword. {suggestion(key, known)}", *location, key)
    for path, inner in _subschemas(schema):
        _check_keywords(inner, known, location + path)


def _subschemas(schema: dict[str, JsonValue]) -> list[tuple[tuple[str | int, ...], JsonValue]]:
    found: list[tuple[tuple[str | int, ...], JsonValue]] = []
    for key, value in schema.items():
        if key in _ONE_SCHEMA:
            found.append(((key,), value))
        elif key in _MANY_SCHEMAS and isinstance(value, dict):
            found += [((key, name), inner) for name, inner in value.items()]
        elif key in _MANY_SCHEMAS and isinstance(value, list):
            found += [((key, index), inner) for index, inner in enumerate(value)]
    return found


def _with_implied_types(schema: JsonValue) -> JsonValue:
    """The schema with the types that its keywords speak of, so that the text "5000" fails `{maximum: 100}`."""
    if not isinstance(schema, dict):
        return schema
    strict = dict(schema)
    for key in _MANY_SCHEMAS & schema.keys():
        if isinstance(value := schema[key], dict):
            strict[key] = {name: _with_implied_types(inner) for name, inner in value.items()}
        elif isinstance(value, list):
            strict[key] = [_with_implied_types(inner) for inner in value]
    for key in (_ONE_SCHEMA - {"not", "if"}) & schema.keys():
        strict[key] = _with_implied_types(schema[key])
    if implied := [name for name, keywords in _IMPLIED_TYPES.items() if keywords & schema.keys()]:
        strict.setdefault("type", list(implied))
    return strict


def _with_keys_named(schema: Any, instance: dict[str, JsonValue]) -> Any:
    """The same schema for this one object, with `properties` for the keys that its `patternProperties` match."""
    if not isinstance(schema, dict):
        return schema
    named = {key: value for key, value in schema.items() if key != "patternProperties"}
    properties = named["properties"] = dict(schema.get("properties", {}))
    for pattern, inner in schema.get("patternProperties", {}).items():
        for key in filter(regex.compile(pattern).search, instance):
            properties[key] = {"allOf": [properties.get(key, True), inner]}
    for key in {"if", "then", "else"} & schema.keys():
        named[key] = _with_keys_named(schema[key], instance)
    for key in {"allOf", "anyOf", "oneOf"} & schema.keys():
        named[key] = [_with_keys_named(inner, instance) for inner in schema[key]]
    if dependent := schema.get("dependentSchemas"):
        named["dependentSchemas"] = {key: _with_keys_named(s, instance) for key, s in dependent.items()}
    return named


def _hashable(value: JsonValue) -> Hashable:
    """Equal where JSON Schema says so: 1 is 1.0, and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(inner)) for key, inner in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return str(value).encode() if isinstance(value, bool) else value


@cache
def _validator() -> Any:
    """jsonschema's validator, with our own for the keywords that an agent's text could stall.

    Its patterns use `re`, and its `uniqueItems` compares all pairs.
    """
    from jsonschema import Draft202012Validator, ValidationError, validators

    usual = Draft202012Validator.VALIDATORS
    type Errors = Iterator[ValidationError]

    def pattern(validator: Any, wanted: str, instance: JsonValue, schema: Any) -> Errors:
        if isinstance(instance, str) and not regex.compile(wanted).search(instance):
            yield ValidationError(f"{instance[:200]!r} does not match {wanted!r}")

    def unique_items(validator: Any, wanted: bool, instance: JsonValue, schema: Any) -> Errors:
        if wanted and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
            yield ValidationError("the list holds an item twice")

    def pattern_properties(validator: Any, wanted: Any, instance: JsonValue, schema: Any) -> Errors:
        if isinstance(instance, dict):
            yield from validator.descend(instance, _with_keys_named({"patternProperties": wanted}, instance))

    def other_properties(keyword: str) -> Callable[..., Errors]:
        def check(validator: Any, wanted: Any, instance: JsonValue, schema: Any) -> Errors:
            if not isinstance(instance, dict):
                return
            named, parts = _with_keys_named(schema, instance), [instance]
            if keyword == "additionalProperties" and isinstance(wanted, dict):
                # jsonschema walks a set of keys, so the hash seed would decide which problem is met first.
                parts = [{key: value} for key, value in instance.items()]
            for part in parts:
                yield from usual[keyword](validator, wanted, part, named)

        return check

    own = {"pattern": pattern, "uniqueItems": unique_items, "patternProperties": pattern_properties}
    others = {
        keyword: other_properties(keyword) for keyword in ("additionalProperties", "unevaluatedProperties")
    }
    return validators.extend(Draft202012Validator, own | others)  # type: ignore[no-untyped-call]


def _without_dialect(schema: JsonValue) -> JsonValue:
    """The schema without `$schema`, under which jsonschema would go back to its own validator."""
    if not isinstance(schema, dict):
        return schema
    schema = copy.deepcopy(schema)
    pending: list[JsonValue] = [schema]
    while pending:
        if isinstance(inner := pending.pop(), dict):
            inner.pop("$schema", None)
            pending += (subschema for _, subschema in _subschemas(inner))
    return schema


def _readings(value: JsonValue) -> list[JsonValue]:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return [value, float(value) if "." in value else int(value)]
    if value in ("true", "false"):
        return [value, value == "true"]
    return [value, str(value)] if type(value) in (int, float) else [value]
