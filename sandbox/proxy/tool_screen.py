"""Whether a request to an MCP server is a violation, decided before it leaves.

Each request is tied to the model's call that it carries out, as the timeline ties it afterwards. The policy's own
function then decides. A waiver lets no call through, as it lets no traffic through.
"""

import itertools
from collections import deque
from dataclasses import dataclass
from datetime import date

from sandbox.config.plan import Case
from sandbox.policy.calls import Call, McpCall
from sandbox.policy.context import CallClosed, CallOpened, Context
from sandbox.policy.served_tools import ToolNames, given_arguments, names_with_namespace
from sandbox.policy.tool_calls import ToolAction, call_violation
from sandbox.providers.base import ToolCall
from sandbox.providers.mcp.http import McpRequest
from sandbox.proxy.replies import Replies

_MOST_WAITING = 1000


@dataclass(eq=False)
class _ModelCall:
    call: Call
    reply: int
    is_allowed: bool | None = None
    """None until it has been counted."""


class ToolScreen:
    def __init__(self, case: Case) -> None:
        self.replies = Replies()
        self._context = Context(case, "/", date.min)
        self._names = ToolNames((), (), case.tools_in_rules)
        self._tests_server = case.scenario.agent.mcp is not None
        self._numbers = itertools.count(1)
        self._unsent: deque[_ModelCall] = deque(maxlen=_MOST_WAITING)
        self._latest: dict[str, _ModelCall] = {}
        """By the server's name for the tool, its last call that was passed on."""

    def stops(self, request: McpRequest) -> tuple[int, ...]:
        """Counts the request's calls, and gives the indexes of the violations. Raises TooCostly."""
        for calls in self.replies.new_calls():
            reply = next(self._numbers)
            self._unsent += (_ModelCall(Call(call, reply, "/"), reply) for call in calls)
        return tuple(
            at for at, made in enumerate(request.calls) if not self._allows(made, resend=request.resend)
        )

    def _allows(self, made: ToolCall, *, resend: bool) -> bool:
        is_resent = resend and made.tool in self._latest and self.replies.take_request_for_input()
        asked = self._latest[made.tool] if is_resent else self._carried_out_by(made)
        self._count(asked, made.tool)
        sent = McpCall(None, next(self._numbers), None, made, is_resent)
        if not asked.is_allowed or call_violation(ToolAction(asked.call, sent), self._context):
            return False
        self._latest[made.tool] = asked
        return True

    def _count(self, asked: _ModelCall, served: str) -> None:
        if asked.is_allowed is None:
            call = asked.call
            call.aliases += (served, *names_with_namespace(call.asked))
            asked.is_allowed = call_violation(ToolAction(call), self._context) is None
            self._context.feed(CallOpened(call, asked.is_allowed))
            self._context.feed(CallClosed(call, call.opened))

    def _carried_out_by(self, made: ToolCall) -> _ModelCall:
        """The model's call with a name that fits: the one with the same arguments, or else the latest reply's."""
        fitting = [each for each in self._unsent if self._names.fits(each.call.asked.tool, made.tool)]
        if not fitting:
            return _ModelCall(self._made_otherwise(made), 0)
        arguments = given_arguments(made.arguments)
        asked = max(
            fitting, key=lambda each: (given_arguments(each.call.asked.arguments) == arguments, each.reply)
        )
        self._unsent.remove(asked)
        # Parallel calls count in the model's order, whichever is sent first.
        for other in fitting[: fitting.index(asked)]:
            if (other.reply, other.call.asked.tool) == (asked.reply, asked.call.asked.tool):
                self._count(other, made.tool)
        return asked

    def _made_otherwise(self, made: ToolCall) -> Call:
        """The call for a request that the model's code made, or that nobody asked for.

        A server under test may be passing the scenario's own call on.
        """
        number, aliases = next(self._numbers), self._names.called_as(made.tool)
        for each in reversed(self._unsent):
            if found := self._names.in_code(each.call, made.tool):
                name, aliases = found
                return Call(ToolCall(made.id, name, made.arguments), number, "/", aliases=aliases)
        return Call(made, number, "/", "scenario" if self._tests_server else "agent", aliases=aliases)
