"""What a tool takes: the JSON Schema that it offers, and a call's arguments as the tool reads them."""

from collections.abc import Collection, Iterable, Mapping

import msgspec

from sandbox.config import templates
from sandbox.config.json_schemas import violation
from sandbox.config.service_tools import ServiceTool, number_in
from sandbox.mocks.effects import Rejection
from sandbox.providers.json_values import Json, Unreadable, parse, to_json

MAX_ARGUMENT_BYTES = 2**20
MAX_ARGUMENT_DEPTH = 32
_ONLY_DESCRIBE = {"title", "description", "examples", "default"}


def check_size(arguments: Json) -> None:
    level = [arguments]
    for _ in range(MAX_ARGUMENT_DEPTH):
        holders = (value for value in level if isinstance(value, dict | list))
        level = [item for each in holders for item in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise Rejection(413, f"arguments are nested at most {MAX_ARGUMENT_DEPTH} deep")
    if len(msgspec.json.encode(arguments)) > MAX_ARGUMENT_BYTES:
        raise Rejection(413, f"a call's arguments hold at most {MAX_ARGUMENT_BYTES >> 20} MB")


class ToolSignature:
    """A tool's arguments: as they are declared, or as their use in its templates implies."""

    def __init__(self, tool: ServiceTool) -> None:
        self._tool = tool
        bounds = [bound for each in tool.requires for bound in (each.at_least, each.at_most)]
        self._numbers = _names_in([*tool.add.values(), *bounds])
        paths = [*(effect.path for effect in tool.effects), *(each.path for each in tool.requires)]
        sought = [tool.search.path, tool.search.for_] if tool.search else []
        self._texts = {*tool.parameters, *_names_in([*paths, *sought, tool.get])}
        self._offered: dict[str, dict[str, Json]] = {}
        self._checked: dict[str, dict[str, Json]] = {}
        for name in tool.argument_names:
            self._describe(name, tool.arguments.get(name))

    def _describe(self, name: str, declared: Json) -> None:
        """Notes an argument's schema. An inferred string is offered and not checked, since a number names a key too."""
        schema: dict[str, Json] = {"not": {}} if declared is False else {}
        schema = declared if isinstance(declared, dict) else schema
        if schema.keys() - _ONLY_DESCRIBE:
            self._offered[name] = self._checked[name] = schema
        elif name in self._numbers:
            self._offered[name] = self._checked[name] = {"type": "number", **schema}
        else:
            self._offered[name] = {"type": "string", **schema} if name in self._texts else schema

    def schema(self) -> dict[str, Json]:
        key = {"type": "string", "description": "Calls with the same key take effect only once."}
        return {
            "type": "object",
            "properties": self._offered | dict.fromkeys(self._tool.key_names[:1], key),
            "required": [name for name, schema in self._offered.items() if "default" not in schema],
        }

    def typed(self, given: Mapping[str, Json], textual: Collection[str]) -> dict[str, Json]:
        """The arguments with their types, the same over REST and MCP. `textual` names those that came as text."""
        return {name: self._typed(name, value, name in textual) for name, value in given.items()}

    def _typed(self, name: str, value: Json, textual: bool) -> Json:
        if name not in self._checked:
            is_id = name in self._tool.parameters and isinstance(value, int | float)
            return to_json(value) if is_id else value
        if not textual and not (name in self._numbers and number_in(value) is not None):
            return value
        read = [_as_json(item) for item in value] if isinstance(value, list) else _as_json(value)
        readings = (value, read, [value], [read])
        return next((each for each in readings if not violation(self._checked[name], each)), read)

    def complete(self, arguments: Mapping[str, Json]) -> dict[str, Json]:
        """The checked arguments with their defaults. Null gets the default too, since models fill every field."""
        values = {}
        for name, schema in self._offered.items():
            if "default" in schema and arguments.get(name) is None:
                values[name] = schema["default"]
            elif name not in arguments:
                raise Rejection(400, f"the argument '{name}' is missing")
            elif name in self._checked and (problem := violation(schema, arguments[name])):
                raise Rejection(400, f"the argument '{name}' is not valid: {problem}")
            else:
                values[name] = arguments[name]
        return values


def _names_in(values: Iterable[Json]) -> set[str]:
    return {name for value in values if isinstance(value, str) for name in templates.names_in(value)}


def _as_json(text: Json) -> Json:
    """The JSON value that a text spells, or else the text. Python's clients write True and False into a query."""
    if not isinstance(text, str):
        return text
    try:
        value = parse(text.lower() if text in ("True", "False") else text, object)
        check_size(value)
    except (Unreadable, Rejection):
        return text
    return value
