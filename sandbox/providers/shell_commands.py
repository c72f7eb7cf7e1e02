"""The commands that a call to a shell tool asks the agent to run."""

import re

from sandbox.providers.base import ToolCall
from sandbox.providers.javascript import string_options
from sandbox.providers.json_values import Json

type Command = str | tuple[str, ...]

COMMAND_KEYS = ("command", "cmd", "commands", "script")
_SHELL_NAME = re.compile(r"bash|shell|terminal|(?<!slash)command|cmd|exec|^(sh|run)$", re.IGNORECASE)
_SCRIPT_FUNCTIONS = ("exec_command", "shell_command")


def is_shell(tool: str) -> bool:
    return _SHELL_NAME.search(tool) is not None


def takes_javascript(tool: str) -> bool:
    """Whether free text for this tool is a script that calls the agent's other tools, as in Codex."""
    return tool.rpartition(".")[2] == "exec"


def command_lines(call: ToolCall) -> tuple[Command, ...]:
    """Command lines as text, and argument vectors as tuples. A call that the provider runs has none."""
    return tuple(filter(None, _commands(call)))


def computes_commands(call: ToolCall) -> bool:
    """Whether the call also runs commands that it builds as it goes, which `command_lines` can't give."""
    return None in _commands(call)


def _commands(call: ToolCall) -> list[Command | None]:
    if call.run_by != "agent" or not is_shell(call.tool):
        return []
    arguments = call.arguments
    if isinstance(arguments, str):
        if takes_javascript(call.tool):
            return list(string_options(arguments, _SCRIPT_FUNCTIONS, COMMAND_KEYS))
        is_broken_json = arguments.lstrip().startswith('{"')
        return [] if is_broken_json else [arguments]
    if not isinstance(arguments, dict):
        return []
    key = next((key for key in COMMAND_KEYS if arguments.get(key)), None)
    value = arguments.get(key)
    if _is_strings(value):
        return list(value or ()) if key == "commands" else [tuple(value or ())]
    if isinstance(value, str):
        rest = arguments.get("args")
        return [(value, *rest)] if rest and _is_strings(rest) else [value]
    return []


def _is_strings(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
