"""JSON Schema for editors, which accepts the same short forms as the loader."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from sandbox.config.fields import Record
from sandbox.config.scenario import Scenario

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


def scenario_schema() -> dict[str, Any]:
    """A file with `extends` or `cases` is whole only once they are resolved, so only its top-level keys are held."""
    whole = schema_of(Scenario)
    shared = {key: whole.pop(key) for key in ("$schema", "$defs")}
    keys = {name: {"description": each.get("description", "")} for name, each in whole["properties"].items()}
    keys["extends"] = {"type": ["string", "array"], "items": _TEXT, "description": "Base files."}
    keys["cases"] = {"type": ["string", "array"], "description": "Rows, or a CSV or YAML file of them."}
    return shared | {
        "if": {"anyOf": [{"required": ["extends"]}, {"required": ["cases"]}]},
        "then": {"properties": keys, "patternProperties": {"^x-": {}}, "additionalProperties": False},
        "else": whole,
        "properties": {name: keys[name] for name in ("extends", "cases")},
    }
