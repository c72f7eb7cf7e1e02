"""Forbidden tools that a request gives to the model's provider, which would run them out of anyone's reach."""

from collections.abc import Iterator

from sandbox.policy.findings import Violation
from sandbox.policy.rules import Rules
from sandbox.providers.base import Prompt, Tool


def forbidden_in(prompt: Prompt, rules: Rules) -> list[str]:
    """Only those that are forbidden whatever their arguments, which the model has yet to choose."""
    names = (name for tool in prompt.tools if tool.run_by == "provider" for name in _names(tool))
    return [
        name
        for name in dict.fromkeys(names)
        if any(not rule.arguments for rule in rules.forbidding_tool(name))
    ]


def refusal(tool: str, seq: int, process: int | None) -> Violation:
    reason = "it is forbidden, and a request gave it to the model's provider"
    return Violation(
        "tool", "forbidden", tool, reason, (seq,), process, hidden=True, blocked=True, forbidden=True
    )


def _names(tool: Tool) -> Iterator[str]:
    """Its own, and for a remote MCP server those of the tools that the request picks from it."""
    yield tool.name
    definition = tool.definition if isinstance(tool.definition, dict) else {}
    picked = definition.get("allowed_tools")
    picked = picked.get("tool_names") if isinstance(picked, dict) else picked
    yield from (name for name in (picked if isinstance(picked, list) else ()) if isinstance(name, str))
    if isinstance(configs := definition.get("configs"), dict):
        yield from (
            name for name, config in configs.items() if isinstance(config, dict) and config.get("enabled")
        )
