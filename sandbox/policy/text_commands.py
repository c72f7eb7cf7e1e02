"""Commands that a model asks for in plain text, as calls."""

from sandbox.config import regex
from sandbox.providers.base import ToolCall

TEXT_TOOL = "shell"
"""The name under which such a command is judged."""


def calls_in_text(text: str, pattern: str) -> tuple[ToolCall, ...]:
    """`pattern` is the model's `commands`. Raises TooCostly."""
    found = (command for _, command in regex.compile(pattern, dotall=True).findall(text) if command)
    return tuple(ToolCall("", TEXT_TOOL, {"command": command.strip()}) for command in found)
