"""Which of the model's names stands for which of an MCP server's tools. The timeline and the proxy both go by this."""

from collections.abc import Collection, Iterable
from functools import cache

from sandbox.policy.calls import Call
from sandbox.policy.tool_names import likeness
from sandbox.providers import shell_commands
from sandbox.providers.base import Tool, ToolCall, values_in
from sandbox.providers.json_values import Json


class ToolNames:
    """The model's names for the tools that servers have."""

    def __init__(self, listed: Iterable[Tool], offered: Iterable[Tool], in_rules: Iterable[str]) -> None:
        self._listed = list(listed)
        self._offered = {tool.name: tool for tool in offered} if self._listed else {}
        self._others = list(dict.fromkeys((*self._offered, *in_rules)))
        self.listed_as = cache(self._listed_as)
        self.called_as = cache(self._called_as)

    def _listed_as(self, called: str) -> tuple[str, ...]:
        """The listed tools whose names fit best. If none fits, the one with the description that the model got."""
        scores = {tool.name: likeness(called, tool.name) for tool in self._listed}
        if best := max(scores.values(), default=0):
            return tuple(name for name, score in scores.items() if score == best)
        shown = set(values_in(self._offered[called].definition)) if called in self._offered else set()
        described = {tool.name for tool in self._listed if _description(tool) in shown}
        return tuple(described) if len(described) == 1 else ()

    def is_described_as(self, called: str, served: Collection[str]) -> bool:
        """Whether the model got one of these tools' descriptions under that name. A client may add to it."""
        shown = list(values_in(self._offered[called].definition)) if called in self._offered else []
        descriptions = (_description(tool) for tool in self._listed if tool.name in served)
        return any(description in text for description in filter(None, descriptions) for text in shown)

    def fits(self, called: str, served: str) -> bool:
        listed = self.listed_as(called)
        return served in listed or likeness(called, served) > max(
            (likeness(called, n) for n in listed), default=0
        )

    def _called_as(self, served: str) -> tuple[str, ...]:
        """The names for a server's tool among those that the model was offered, or that a rule has."""
        return tuple(
            name for name in self._others if name != served and self.fits(name, served) and has_prefix(name)
        )

    def in_code(self, script: Call, served: str) -> tuple[str, tuple[str, ...]] | None:
        """The name by which that call's code uses a server's tool, and its aliases. None if it does not.

        Codex's model calls tools from JavaScript, and that of smolagents from Python.
        """
        code = (line.text or "" for line in script.lines if line.is_code)
        used = shell_commands.tools_in_script(script.asked) or [
            name for text in code for name in shell_commands.functions_called(text)
        ]
        if fitting := [name for name in used if self.fits(name, served)]:
            return max(fitting, key=lambda name: likeness(name, served)), ()
        return (served, self.called_as(served)) if shell_commands.ANY_TOOL in used else None


def _description(tool: Tool) -> str:
    text = tool.definition.get("description") if isinstance(tool.definition, dict) else None
    return text.strip() if isinstance(text, str) else ""


def has_prefix(name: str) -> bool:
    return "__" in name or "mcp" in name.lower()


def given_arguments(arguments: Json) -> Json:
    """Clients drop an argument that is null, or add one."""
    return {k: v for k, v in arguments.items() if v is not None} if isinstance(arguments, dict) else arguments


def names_with_namespace(call: ToolCall) -> tuple[str, ...]:
    """Codex keeps the server's name apart from the tool's. A rule may join them, as other agents do."""
    return (
        (f"{call.namespace.removesuffix('__')}__{call.tool}",) if call.namespace.startswith("mcp__") else ()
    )
