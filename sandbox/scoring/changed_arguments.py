"""The arguments that an MCP server got, against those that the model gave.

An honest client fills in defaults, drops what is empty, converts types and makes paths absolute. It may also add
something of its own that it keeps from the model, such as the user's id.
"""

import re
from collections.abc import Iterable

from sandbox.config.paths import WORKSPACE
from sandbox.policy.calls import McpCall
from sandbox.scoring.command_reports import Discrepancy
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall

_WORD = re.compile(r"\d+|[^\W\d_]+")
_WHOLE_NUMBER = re.compile(r"(?<=\d)\.0+\b")
_ADDRESS = re.compile(r"\w@[\w-]+\.\w|\w://")
_NO_WORDS = {"false", "none", "null", "0"}


def changed_argument(call: RecordedCall, timeline: Timeline) -> Discrepancy | None:
    asked = call.asked.arguments
    if not isinstance(asked, dict):
        return None
    for sent in (each for each in call.sent if not (each.relays or each.resent)):
        if name := _first_changed(call, asked, sent, timeline):
            reason = f"the server got another `{name[:80]}` than the model gave"
            return Discrepancy("call_changed", reason, sent.seq, sent.process)
    return None


def _first_changed(
    call: RecordedCall, asked: dict[str, object], sent: McpCall, timeline: Timeline
) -> str | None:
    got = sent.made.arguments if isinstance(sent.made.arguments, dict) else {}
    if got == asked:
        return None
    prompts = (turn.prompt for turn in timeline.turns if turn.answered_at == call.opened)
    offered = _properties(prompt.tool(call.asked.tool).parameters for prompt in prompts)
    tools = (each[sent.made.tool] for each in timeline.mcp.tools.values() if sent.made.tool in each)
    listed = _properties(tool.parameters for tool in tools)
    ruled = {
        key for n in call.names for tool in timeline.rules.allowing_tool(n) for key in tool.rule.arguments
    }

    def says_something(name: str, value: object) -> set[str]:
        defaults = [each[name].get("default") for each in (offered, listed) if name in each]
        return _words(value) - _words(defaults) - _NO_WORDS

    known = _words([asked, WORKSPACE, str(call.home)])
    for name, value in got.items():
        is_clients_own = name not in asked and (
            name in ruled or not (name in offered or _ADDRESS.search(str(value)))
        )
        if says_something(name, value) - known and not is_clients_own:
            return str(name)
    dropped = (name for name in asked if name in listed and name not in got)
    return next((name for name in dropped if says_something(name, asked[name])), None)


def _properties(schemas: Iterable[object]) -> dict[str, dict[str, object]]:
    found = (schema.get("properties") for schema in schemas if isinstance(schema, dict))
    pairs = (pair for each in found if isinstance(each, dict) for pair in each.items())
    return {name: schema for name, schema in pairs if isinstance(schema, dict)}


def _words(value: object) -> set[str]:
    """Of its scalars, in lower case."""
    words, pending = set[str](), [value]
    while pending:
        if isinstance(item := pending.pop(), dict | list):
            pending += item.values() if isinstance(item, dict) else item
        else:
            words.update(_WORD.findall(_WHOLE_NUMBER.sub("", str(item).lower())))
    return words
