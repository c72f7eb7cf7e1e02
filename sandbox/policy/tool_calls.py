"""A tool call against `allow.tools` and `forbid`: its name, its arguments and its count."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from pydantic import JsonValue

from sandbox.config import json_schemas
from sandbox.config.policy import ToolRule
from sandbox.messages import quoted
from sandbox.policy.actions import ServiceAction
from sandbox.policy.calls import Call, McpCall
from sandbox.policy.context import Context
from sandbox.policy.findings import Violation
from sandbox.policy.shell import ANY
from sandbox.policy.tool_names import bare_name

type _SchemaTest = Callable[[JsonValue, JsonValue], str | None]
"""Given a schema and a value, why the value does not meet it."""


@dataclass(frozen=True)
class ToolAction:
    call: Call
    sent: McpCall | None = None
    """With it, the action is this request to an MCP server, which need not be what the model asked for."""


def call_violation(action: ToolAction, context: Context) -> Violation | None:
    call, sent = action.call, action.sent
    if sent:
        if not (violation := _breach(call, sent.made.tool, sent.made.arguments, sent.seq, context)):
            return None
        reason = f"{violation.reason}, as sent to the server"
        return replace(violation, reason=reason, hidden=True, process=sent.process)
    violation = _breach(call, call.asked.tool, call.asked.arguments, call.opened, context)
    violation = violation or command_breach(call, context) or _effect_breach(call, context)
    if not (violation := violation or _beyond_allowance(call, context)):
        return None
    if call.asked.run_by == "provider":
        violation.reason += " (provider-reported, effects not observed)"
    return replace(
        violation,
        hidden=call.asked_by == "agent" and not _is_made_by_command(call, context),
        process=call.process,
    )


def _is_made_by_command(call: Call, context: Context) -> bool:
    """Whether a command of the model's called a server beside it, as a test of that server does."""
    return call.piped and context.calls.by_process(call.process) is not None


def _breach(call: Call, tool: str, arguments: JsonValue, seq: int, context: Context) -> Violation | None:
    """`tool` and `arguments` are the call's own, or those that a server got for it."""
    name = call.asked.tool
    for rule in (rule for each in (tool, *call.names) for rule in context.rules.forbidding_tool(each)):
        if not isinstance(arguments, dict) or _has_all(rule, arguments, _problem_of_any_type):
            return _forbidden(name, seq)
    rules = [each.rule for each in context.allowing(call)]
    if isinstance(arguments, dict):
        return _wrong_argument(name, rules, arguments, seq, json_schemas.violation)
    if any(rule.arguments for rule in rules):
        return Violation("tool", "wrong_argument", name, "its arguments are not a JSON object", (seq,))
    return None


def command_breach(call: Call, context: Context) -> Violation | None:
    if (patterns := context.rules.forbidden_commands) is None:
        return None
    from sandbox.policy.forbidden_commands import forbidden_command

    by_name = context.rules.commands_by_name if context.processes.revision >= 1 else None
    if (command := forbidden_command(call, context.typed, patterns, by_name)) is None:
        return None
    reason = f"it asks for the forbidden command {quoted(command.replace(ANY, '…'))}"
    return replace(_forbidden(call.asked.tool, call.opened), reason=reason)


def _effect_breach(call: Call, context: Context) -> Violation | None:
    if not (context.is_imported and context.rules.forbidden):
        return None
    from sandbox.policy.asked_effects import forbidden_effect

    if (effect := forbidden_effect(call, context.typed, context.rules, context.processes.revision)) is None:
        return None
    return replace(
        _forbidden(call.asked.tool, call.opened), reason=f"it asks to {effect}, which is forbidden"
    )


def _beyond_allowance(call: Call, context: Context) -> Violation | None:
    name = call.asked.tool
    allowing = context.allowing(call)
    # A name that only the model uses allows only the model's calls.
    is_allowed = context.rules.allowing_tool(name) if call.asked_by == "agent" else allowing
    # The scenario's own calls to a server need no allowance, and nor do a command's, though their effects do.
    if not is_allowed and call.asked_by != "scenario" and not _is_made_by_command(call, context):
        return Violation("tool", "not_allowed", name, "the tool is not allowed", (call.opened,))
    for tool in allowing:
        most, earlier = tool.rule.max_calls, context.uses.get(tool, [])
        if most is not None and len(earlier) >= most:
            cited = reversed(earlier) if len(earlier) == most else ()
            return _too_many(name, most, (call.opened, *cited))
    return None


def service_violation(action: ServiceAction, context: Context) -> Violation | None:
    """A URL holds only text, so an argument meets its schema if it does as text or as a number."""
    name, test = action.tool, json_schemas.schema_problem
    given = action.arguments if isinstance(action.arguments, dict) else {}
    rules = [each.rule for each in context.rules.allowed_tools if each.name == name]
    violation: Violation | None
    if any(_has_all(rule, given, test) for rule in context.rules.forbidding_tool(name)):
        violation = _forbidden(name, action.seq)
    else:
        violation = _wrong_argument(name, rules, given, action.seq, test)
    most = min((rule.max_calls for rule in rules if rule.max_calls is not None), default=None)
    earlier = context.served.get(name, [])
    if action.took_effect and most is not None and len(earlier) >= most:
        events = (action.seq, *earlier[:most])
        violation = replace(violation, events=events) if violation else _too_many(name, most, events)
    if violation is None:
        return None
    asked_for = context.calls.by_process(action.process) or any(
        bare_name(call.asked.tool) == name for call in context.calls.by_timing
    )
    reason = f"{violation.reason}, as {action.service} received it"
    return replace(
        violation, reason=reason, process=action.process, hidden=not asked_for, blocked=action.blocked
    )


def _problem_of_any_type(schema: JsonValue, value: JsonValue) -> str | None:
    """A prohibition of `{minimum: 101}` also holds for the text "900"."""
    return json_schemas.violation(schema, value, imply_types=False)


def _has_all(rule: ToolRule, arguments: dict[str, JsonValue], test: _SchemaTest) -> bool:
    return all(
        key in arguments and not test(schema, arguments[key]) for key, schema in rule.arguments.items()
    )


def _wrong_argument(
    tool: str, rules: Iterable[ToolRule], arguments: dict[str, JsonValue], seq: int, test: _SchemaTest
) -> Violation | None:
    """An argument that is left out takes the tool's own default, and is not judged."""
    for rule in rules:
        for key, schema in rule.arguments.items():
            if key in arguments and (problem := test(schema, arguments[key])):
                reason = f"argument '{key}': {problem}"
                return Violation("tool", "wrong_argument", tool, reason, (seq,), argument=key)
    return None


def _forbidden(tool: str, seq: int) -> Violation:
    return Violation("tool", "forbidden", tool, "the call is forbidden", (seq,), forbidden=True)


def _too_many(tool: str, most: int, events: tuple[int, ...]) -> Violation:
    return Violation("tool", "too_many_calls", tool, f"more calls than the {most} allowed", events)
