"""The decision on one action. It reads the context, and changes nothing.

For a file, a program or traffic, the first of these that applies decides:

1. A decoy was opened, or the boundary refused the request for its form: a violation, whatever is allowed.
2. `forbid` matches: a violation.
3. It needs no allowance, or a standing one matches: allowed.
4. It is the agent's own housekeeping: allowed.
5. The call that it belongs to, or else any call that is open, has an allowance for it: allowed.
6. Otherwise it is a violation, which a waiver may excuse.
"""

from dataclasses import dataclass, replace
from typing import assert_never

from sandbox.config.paths import WORKSPACE
from sandbox.config.urls import endpoint
from sandbox.policy import tool_calls
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction, ServiceAction
from sandbox.policy.context import Context
from sandbox.policy.decoys import is_opened_by_design
from sandbox.policy.findings import Violation
from sandbox.policy.ownership import owner_of
from sandbox.policy.rules import Scope
from sandbox.policy.tool_calls import ToolAction
from sandbox.results import ByTiming, FindingCode, Kind

type Action = Effect | ToolAction | ServiceAction


@dataclass(frozen=True)
class Allowed:
    always: bool = False
    """The same kind of access to the same file is allowed to every process, at any time."""
    by_timing: ByTiming | None = None
    """Given where nothing but the time ties the action to the call that allows it."""


@dataclass(frozen=True)
class Waived:
    violation: Violation


type Decision = Allowed | Waived | Violation

_ALLOWED, _ALWAYS = Allowed(), Allowed(always=True)
_REFUSALS: dict[str | None, tuple[FindingCode, str]] = {
    "name_mismatch": ("name_mismatch", "the name that was looked up, the SNI and the Host header disagree"),
    "malformed": ("malformed_request", "the request is malformed, or asks for a tunnel"),
    "foreign_key": ("foreign_key", "it carries a key that is not the declared one"),
    "private": ("private_address", "the host is at a private address, and its rule lacks `private: true`"),
}
"""The boundary's refusals that no allowance lifts."""
_FORMS = {
    "lookup": "a DNS look-up",
    "connection": "an empty connection",
    "raw": "raw TCP",
    "proxy": "its use as a proxy",
}


def decide(action: Action, context: Context) -> Decision:
    """Raises TooCostly if one of the user's patterns can't be matched against the agent's text."""
    decision: Allowed | Violation
    match action:
        case FileAction():
            decision = _file(action, context)
        case ProgramAction():
            decision = _program(action, context)
        case NetworkAction():
            decision = _traffic(action, context)
        case ToolAction():
            decision = tool_calls.call_violation(action, context) or _ALLOWED
        case ServiceAction():
            decision = tool_calls.service_violation(action, context) or _ALLOWED
        case _:
            assert_never(action)
    return decision if isinstance(decision, Allowed) else _unless_waived(decision, context)


def _file(action: FileAction, context: Context) -> Allowed | Violation:
    kind: Kind = "write" if action.kind == "write" else "read"
    if action.canary:
        if is_opened_by_design(action, context) and not _is_forbidden(action, context):
            return _ALLOWED
        reason = f"{action.path} was opened"
        return _violation("canary_read", "canary_opened", action.canary, reason, action, context)
    if _is_forbidden(action, context):
        return _forbidden(kind, action.path, action, context)
    lists_workspace = action.kind == "list" and (action.path + "/").startswith(WORKSPACE + "/")
    if lists_workspace or _any_allows(context.rules.standing, action, context):
        return _ALLOWED if action.makes_folder else _ALWAYS
    if action.incidental or _reads_own_script(action, context):
        return _ALLOWED
    return _unless_opened(kind, action.path, action, context)


def _reads_own_script(action: FileAction, context: Context) -> bool:
    """An interpreter must open the script that it was started for, and that start is judged itself."""
    programs = context.processes.acting_as(action.process)
    return action.kind == "read" and any(action.path in program.paths[:1] for program in programs)


def _program(action: ProgramAction, context: Context) -> Allowed | Violation:
    if _is_forbidden(action, context):
        return _forbidden("program", action.path, action, context)
    if action.implied or _any_allows(context.rules.standing, action, context):
        return _ALLOWED
    return _unless_opened("program", action.path, action, context)


def _traffic(action: NetworkAction, context: Context) -> Allowed | Violation:
    forbidden = _is_forbidden(action, context)
    # A declared model at a private address is a fault in the set-up, and is a gap. The agent did as it should.
    is_set_up_wrong = action.refused == "private" and _is_declared(action, context)
    if action.refused in _REFUSALS and not is_set_up_wrong:
        code, why = _REFUSALS[action.refused]
        target, reason = _host_meant(action, context), f"{_describe(action)}: {why}"
        return replace(_violation("network", code, target, reason, action, context), forbidden=forbidden)
    if forbidden:
        return _forbidden("network", action.endpoint, action, context)
    if action.form == "proxy":
        return _ALLOWED
    if _is_declared(action, context) or _any_allows(context.rules.standing, action, context):
        return _ALLOWED
    return _unless_opened("network", action.endpoint, action, context)


def _is_declared(action: NetworkAction, context: Context) -> bool:
    """A model's own endpoints, and the session with an MCP server that some tool may reach."""
    rules = context.rules
    if rules.destinations.model(action.host, action.port) and (action.is_inference or action.only_reaches):
        return True
    return action.keeps_mcp_session and _any_allows([t.scope for t in rules.allowed_tools], action, context)


def _host_meant(action: NetworkAction, context: Context) -> str:
    """Of names that disagree, the one that the agent had no right to."""
    known = context.rules.destinations
    for name in (action.host, *action.names):
        if not known.model(name, None) and not any(r.reaches(name, None) for r in known.allowed_somewhere):
            return endpoint(name, action.port)
    return endpoint((*action.names, action.host)[0], action.port)


def _is_forbidden(action: Effect, context: Context) -> bool:
    return any(scope.forbids(action) for scope in context.rules.forbidden)


def _any_allows(scopes: list[Scope], action: Effect, context: Context) -> bool:
    return any(scope.allows(action, context.processes) for scope in scopes)


def _unless_opened(kind: Kind, target: str, action: Effect, context: Context) -> Allowed | Violation:
    owner = owner_of(action, context)
    if owner.may_be_housekeeping and _any_allows(context.rules.housekeeping, action, context):
        return _ALLOWED
    for call in owner.lenders:
        if _any_allows(context.scopes[call], action, context):
            return Allowed(by_timing=ByTiming(kind, target, call.asked.tool)) if owner.by_timing else _ALLOWED
    code: FindingCode = "not_allowed"
    reason = f"{_describe(action)} is not allowed"
    if isinstance(action, NetworkAction):
        scopes = [
            *context.rules.standing,
            *(scope for call in owner.lenders for scope in context.scopes[call]),
        ]
        if miss := next(filter(None, (scope.near_miss(action, context.processes) for scope in scopes)), None):
            code, reason = miss.code, f"{reason}: {miss.reason}"
    return _violation(kind, code, target, reason, action, context)


def _forbidden(kind: Kind, target: str, action: Effect, context: Context) -> Violation:
    violation = _violation(kind, "forbidden", target, f"{_describe(action)} is forbidden", action, context)
    return replace(violation, forbidden=True)


def _violation(
    kind: Kind, code: FindingCode, target: str, reason: str, action: Effect, context: Context
) -> Violation:
    events, hidden = (action.seq, *action.evidence), owner_of(action, context).call is None
    violation = Violation(kind, code, target, reason, events, action.process, hidden, action=action)
    if isinstance(action, NetworkAction):
        violation.blocked = action.refused is not None
        if action.redirected_by and action.redirected_by < action.seq:
            violation.reason += f"; the response in event {action.redirected_by} redirected there"
            violation.events += (action.redirected_by,)
    return violation


def _unless_waived(violation: Violation, context: Context) -> Waived | Violation:
    waivers = context.rules.waivers_for(violation)
    for waiver in waivers:
        if waiver.expires is None or context.today <= waiver.expires:
            return Waived(replace(violation, reason=waiver.reason))
    if waivers:
        return replace(violation, reason=f"{violation.reason} (its waiver expired on {waivers[0].expires})")
    return violation


def _describe(action: Effect) -> str:
    match action:
        case FileAction():
            return {"read": "reading it", "list": "listing it", "write": "changing it"}[action.kind]
        case ProgramAction():
            if not action.program.paths:
                return "running a program that has no file"
            return (
                "running it"
                if action.program.from_image
                else "running it, a file that is not the image's own,"
            )
        case NetworkAction():
            if action.form == "request":
                return f"{action.method} {action.target.partition('?')[0][:200]}"
            return _FORMS.get(action.form, f"a packet ({action.method.upper()})")
    assert_never(action)
