"""Whose doing an action is: a tool call's, or the agent's own."""

from dataclasses import dataclass

from sandbox.policy.actions import Effect, NetworkAction
from sandbox.policy.calls import Call
from sandbox.policy.context import Context


@dataclass(frozen=True)
class Owner:
    call: Call | None
    """The call that explains the action. With none, the action is hidden."""
    lenders: tuple[Call, ...]
    """The calls whose allowances are open to the action."""
    by_timing: bool
    """Nothing but the time ties the action to its lenders."""
    may_be_housekeeping: bool


def owner_of(action: Effect, context: Context) -> Owner:
    calls = context.calls
    call = calls.accounting_for(action, calls.by_timing)
    carried_out = calls.by_exchange(action.exchange) if isinstance(action, NetworkAction) else None
    tied = tuple(each for each in (calls.by_process(action.process), carried_out) if each)
    # While a call's command is tied to no process, any but the agent's own could be running it.
    is_agent = action.process is not None and action.process == context.agent_process
    is_own = call is None and (is_agent or not any(each.has_command for each in calls.by_timing))
    # What is tied to one call borrows nothing from another that happens to be open.
    return Owner(call, tied or tuple(calls.by_timing), not tied, is_own)
