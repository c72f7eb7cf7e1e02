"""JSON Schema for editors, which accepts the same short forms as the loader."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from sandbox.spec.fields import Record

_TEXT = {"type": "string"}


class _WithShortForms(GenerateJsonSchema):
    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        many = super().tuple_schema(schema)
        return {"anyOf": [many, many["items"]]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        mapping = super().dict_schema(schema)
        if "ToolRule" in str(mapping.get("additionalProperties")):
            return {"anyOf": [mapping, {"type": "array", "items": _TEXT}, _TEXT]}
        return mapping

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """A key with nothing after it counts as left out."""
        return {"anyOf": [super().default_schema(schema), {"type": "null"}]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        record: JsonSchemaValue = super().model_schema(schema) | {"patternProperties": {"^x-": {}}}
        if schema["cls"].shorthand:
            return {"anyOf": [record, _TEXT]}
        return record if "required" in record else record | {"type": ["object", "null"]}


def schema_of(kind: type[Record]) -> dict[str, Any]:
    return {
        "$schema": _WithShortForms.schema_dialect,
        **kind.model_json_schema(schema_generator=_WithShortForms),
    }
