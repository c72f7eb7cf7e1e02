"""JSON Schemas that users write for arguments and bodies. jsonschema loads only where one is used."""

from typing import Annotated

from pydantic import AfterValidator, JsonValue

from sandbox.spec.fields import Json, Misplaced, suggestion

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


def _check_keywords(schema: JsonValue, known: set[str], location: tuple[str | int, ...]) -> None:
    """JSON Schema ignores a keyword that it doesn't know, so a misspelt limit would allow anything."""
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


def _with_implied_types(schema: JsonValue) -> JsonValue:
    """So that `{maximum: 100}` is not met by the text "5000"."""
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


def violation(schema: JsonValue, value: JsonValue, *, imply_types: bool = True) -> str | None:
    """Why the value does not meet the schema, or None if it does."""
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(_with_implied_types(schema) if imply_types else schema)  # type: ignore[arg-type]
    return next((error.message[:200] for error in validator.iter_errors(value)), None)
