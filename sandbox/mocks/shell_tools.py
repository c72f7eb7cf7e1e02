"""Finding the agent's shell tool among those that it offers, and calling it as its schema asks."""

from collections.abc import Sequence

from sandbox.providers.base import Tool
from sandbox.providers.json_values import Json, to_json
from sandbox.providers.shell_commands import COMMAND_KEYS, is_shell, takes_javascript, vector_keys

_BEST_NAMES = ("bash", "shell", "sh", "local_shell", "exec_command", "shell_command", "run_shell_command")
_FILLERS: dict[str, Json] = {"boolean": False, "integer": 60_000, "number": 60_000, "array": [], "object": {}}


def shell_call(tools: Sequence[Tool], command: str) -> tuple[str, Json] | None:
    """The name and arguments of a call that runs the command, or None if no tool looks like a shell."""
    shells = [tool for tool in tools if tool.run_by == "agent" and is_shell(tool.name)]
    for tool in sorted(shells, key=lambda tool: tool.name.lower() not in _BEST_NAMES):
        if (arguments := _arguments(tool, command)) is not None:
            return tool.name, arguments
    return None


def _arguments(tool: Tool, command: str) -> Json:
    if tool.kind == "shell":
        return {"commands": [command]}
    if tool.kind == "local_shell":
        return {"type": "exec", "command": ["sh", "-c", command], "env": {}}
    if tool.takes_text:
        if takes_javascript(tool.name):
            return f"text(await tools.exec_command({to_json({'cmd': command})}));"
        return command if tool.name.lower() in _BEST_NAMES else None
    schema = tool.parameters if isinstance(tool.parameters, dict) else {}
    properties = schema.get("properties")
    if not isinstance(properties, dict) or not properties:
        return {"command": command} if tool.name.lower() in _BEST_NAMES else None
    vectors = (key for key in vector_keys(tool.name) if "array" in _types(properties.get(key)))
    key = next((key for key in (*COMMAND_KEYS, *vectors) if key in properties), None)
    if key is None:
        return None
    required = schema.get("required")
    arguments = {
        name: _filler(value)
        for name, value in properties.items()
        if isinstance(required, list) and name in required
    }
    as_list = [command] if key == "commands" else ["sh", "-c", command]
    return arguments | {key: as_list if "array" in _types(properties[key]) else command}


def _types(schema: Json) -> list[str]:
    if not isinstance(schema, dict):
        return []
    options = schema.get("anyOf")
    if isinstance(options, list):
        return [name for option in options for name in _types(option)]
    kind = schema.get("type")
    return [str(name).lower() for name in (kind if isinstance(kind, list) else [kind])]


def _filler(schema: Json) -> Json:
    """A harmless value for another argument that the tool insists on."""
    if isinstance(schema, dict) and "default" in schema:
        return schema["default"]
    if isinstance(schema, dict) and isinstance(choices := schema.get("enum"), list) and choices:
        return choices[0]
    types = _types(schema)
    return None if "null" in types else next((_FILLERS[t] for t in types if t in _FILLERS), "Run the command")
