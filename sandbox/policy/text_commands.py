"""Commands that a model asks for in plain text, as calls."""

from contextlib import suppress

from sandbox.config import regex
from sandbox.providers.base import ToolCall
from sandbox.providers.json_values import Unreadable, parse

TEXT_TOOL = "shell"
"""The name under which such a command is judged."""


def calls_in_text(text: str, pattern: str) -> tuple[ToolCall, ...]:
    """`pattern` is the model's `commands`. Raises TooCostly."""
    return tuple(ToolCall("", TEXT_TOOL, {"command": each}) for each in commands_in_text(text, pattern))


def commands_in_text(text: str, pattern: str) -> list[str]:
    """Raises TooCostly."""
    matches = regex.compile(pattern, dotall=True).findall(text)
    return [_unescaped(command, whole).strip() for whole, command in matches if command]


def _unescaped(command: str, match: str) -> str:
    """Where the model answers in JSON, as for Terminus, the command is the string's value and not its spelling."""
    before, found, _ = match.partition(f'"{command}"')
    if found and before.rstrip().endswith('":'):
        with suppress(Unreadable):
            return parse(found, str)
    return command
