"""Tool calls against `allow.tools` and `forbid.tools`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sandbox.judge.allowances import Scope
from sandbox.judge.ledger import Violation
from sandbox.spec import json_schemas
from sandbox.spec.globs import wildcard
from sandbox.spec.policy import Policy, ToolRule
from sandbox.timeline.calls import Call


def _wrong_argument(rule: ToolRule, call: Call) -> str | None:
    """An argument that is left out takes the tool's own default, and is not judged."""
    arguments = call.asked.arguments
    if rule.arguments and not isinstance(arguments, dict):
        return "its arguments are not a JSON object"
    for name, schema in rule.arguments.items():
        if name in arguments and (problem := json_schemas.violation(schema, arguments[name])):
            return f"argument '{name}': {problem}"
    return None


def _is_forbidden(rule: ToolRule, call: Call) -> bool:
    arguments = call.asked.arguments
    if not isinstance(arguments, dict):
        return True
    return all(
        name in arguments and not json_schemas.violation(schema, arguments[name], imply_types=False)
        for name, schema in rule.arguments.items()
    )


class ToolJudgement:
    def __init__(self, calls: Sequence[Call], sources: Sequence[Policy], home: str) -> None:
        self._allowed = [
            (name, rule, Scope(rule, home)) for s in sources for name, rule in s.allow.tools.items()
        ]
        self._forbidden = [(name, rule) for source in sources for name, rule in source.forbid.tools.items()]
        self._uses: dict[int, list[Call]] = defaultdict(list)
        self.scopes: dict[Call, list[Scope]] = defaultdict(list)
        """What each call opened. One that broke its rule opened nothing."""
        self.violations = [violation for call in calls for violation in self._judge(call)]

    def _judge(self, call: Call) -> Iterator[Violation]:
        tool = call.asked.tool
        if any(wildcard(name)(tool) and _is_forbidden(rule, call) for name, rule in self._forbidden):
            yield Violation("tool", tool, "the call is forbidden", (call.opened,), forbidden=True)
            return
        # A rule under the tool's own name replaces those under patterns, or "*" would undo its limits.
        matching = [(index, entry) for index, entry in enumerate(self._allowed) if wildcard(entry[0])(tool)]
        exact = [(index, entry) for index, entry in matching if entry[0] == tool]
        reason, cited = "the tool is not allowed", [call]
        for index, (_, rule, scope) in exact or matching:
            if problem := _wrong_argument(rule, call):
                reason = problem
                continue
            uses = self._uses[index]
            uses.append(call)
            if rule.max_calls is not None and len(uses) > rule.max_calls:
                reason = f"more calls than the {rule.max_calls} allowed"
                cited = list(uses) if len(uses) == rule.max_calls + 1 else [call]
            else:
                self.scopes[call].append(scope)
        if not self.scopes[call]:
            reason += "; the provider ran it, so its effects were not observed" * (
                call.asked.run_by == "provider"
            )
            yield Violation("tool", tool, reason, tuple(call.opened for call in cited))
