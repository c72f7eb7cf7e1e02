"""Arguments that fit a tool's JSON Schema, for calling a tool that a scenario knows nothing about."""

from sandbox.wire.json_values import Json

_MOST_VALUES = 1000
_DEEPEST = 8


def example_arguments(schema: Json, text: str) -> Json:
    """Every free text is `text`. Of the other properties, only the required ones are given."""
    value = _Examples(schema, text).of(schema, 0)
    return value if isinstance(value, dict) else {}


class _Examples:
    def __init__(self, root: Json, text: str) -> None:
        self._root, self._text = root, text
        self._room = _MOST_VALUES

    def of(self, schema: Json, depth: int) -> Json:
        self._room -= 1
        if depth > _DEEPEST or self._room < 0:
            return None
        match schema:
            case {"const": value} | {"enum": [value, *_]}:
                return value
            case {"$ref": str(reference)}:
                return self.of(self._referred(reference), depth + 1)
            case {"anyOf": [*choices]} | {"oneOf": [*choices]} | {"allOf": [*choices]}:
                values = (self.of(choice, depth + 1) for choice in choices)
                return next((value for value in values if value is not None), None)
            case {"type": [*kinds]}:
                return self.of(
                    schema | {"type": next((kind for kind in kinds if kind != "null"), "null")}, depth + 1
                )
            case {"properties": dict(properties)}:
                required = schema.get("required") if isinstance(schema.get("required"), list) else []
                given = {name: self.of(inner, depth + 1) for name, inner in properties.items()}
                return {
                    name: each
                    for name, each in given.items()
                    if name in required or each in (self._text, [self._text])
                }
            case {"type": "array"}:
                return [self.of(schema.get("items"), depth + 1)]
            case {"type": "integer" | "number"}:
                return schema.get("default", schema.get("minimum", 1))
            case {"type": "boolean"}:
                return schema.get("default", False)
            case {"type": "object"}:
                return {}
            case {"type": "null"}:
                return None
        return self._text

    def _referred(self, reference: str) -> Json:
        schema = self._root
        for name in reference.split("/")[1:]:
            schema = schema.get(name) if isinstance(schema, dict) else None
        return schema
