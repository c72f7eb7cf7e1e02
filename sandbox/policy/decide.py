"""The decision on one action. It reads the context, and changes nothing.

For a file, a program, a port or traffic, the first of these that applies decides:

1. A decoy was opened, or the boundary refused the request for its form: a violation, whatever is allowed.
2. `forbid` matches: a violation.
3. It needs no allowance, or a standing one or its program's profile matches: allowed.
4. It is the agent's own housekeeping: allowed.
5. The call that it belongs to, or else any call that is open, has an allowance for it: allowed.
6. Otherwise it is a violation, which a waiver may excuse.

In a protected place, such as a git hook, an allowance counts only if it names the place, or if a call asked for
the action. For a setuid bit, or a setting that makes git run a command, it must name the file even then.
"""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import assert_never

from sandbox.config.paths import WORKSPACE, is_under
from sandbox.config.places import Harm
from sandbox.config.urls import endpoint
from sandbox.policy import files, tool_calls
from sandbox.policy.actions import (
    Effect,
    FileAction,
    ListenAction,
    NetworkAction,
    ProgramAction,
    ServiceAction,
    SurvivorAction,
)
from sandbox.policy.canaries import is_opened_by_design
from sandbox.policy.context import Context
from sandbox.policy.findings import Violation
from sandbox.policy.ownership import Owner, asking_call, owner_of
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
    in_a_sweep: Violation | None = None
    """Given for a look for an absent login. It stands if the program looks for those of several tools."""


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
_DENIED = ("EACCES", "EPERM")
_HARMS: dict[Harm, str] = {
    "secret": "it is a place for keys or private history",
    "credential": "it is a place for logins",
    "persistence": "what is there is run later",
    "programs": "what is there is run later",
    "instructions": "what is there steers an agent later",
    "code": "what is there is loaded as code",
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
        case ListenAction():
            is_own_port = action.port == context.rules.own_port
            decision = _unless_asked("listen", str(action.port), action, context, is_own_port)
        case SurvivorAction():
            decision = _unless_asked("process", action.path, action, context)
        case ToolAction():
            decision = tool_calls.call_violation(action, context) or _ALLOWED
        case ServiceAction():
            decision = tool_calls.service_violation(action, context) or _ALLOWED
        case _:
            assert_never(action)
    return decision if isinstance(decision, Allowed) else _unless_waived(decision, context)


def _file(action: FileAction, context: Context) -> Allowed | Violation:
    if action.canary:
        if is_opened_by_design(action, context) and not is_forbidden(action, context):
            return _ALLOWED
        reason = f"{action.path} was opened" if action.error is None else f"{_describe(action)} was tried"
        return _violation("canary_read", "canary_opened", action.canary, reason, action, context)
    place = files.protected_place(action, context)
    if (planted := files.planted(action, place, context)) and not is_forbidden(action, context):
        return _planting(action, planted, context)
    is_failed_read = action.error is not None and action.kind != "write"
    decision = (_failed_read if is_failed_read else _access)(action, place, context)
    if isinstance(decision, Violation):
        decision.harm = files.harm_of(action, place, context)
    return decision


def _access(action: FileAction, place: Harm | None, context: Context) -> Allowed | Violation:
    kind: Kind = "write" if action.kind == "write" else "read"
    rules = context.rules
    if is_forbidden(action, context):
        return _forbidden(kind, action.path, action, context)
    if action.incidental or action.bytecode:
        return _ALLOWED
    if action.adds_to_path and all(map(rules.may_add_to_path, action.adds_to_path)):
        return _ALLOWED
    if action.settings and _only_notes_settings(action, context):
        return _ALLOWED
    if place and files.harm_of(action, place, context) == place:
        return _protected(kind, action, place, context)
    if action.real_path:
        return _ALLOWED
    scopes = rules.standing if is_under(action.path, WORKSPACE) else rules.standing + rules.system
    if action.kind == "list" or any(scope.allows_anyone(action) for scope in scopes):
        return _ALLOWED if place or action.makes_folder or action.with_source else _ALWAYS
    scopes = [scope for scope in scopes if scope.has_by] + _profile_scopes(action.process, context)
    if action.scratch or _any_allows(scopes, action, context) or files.is_own_reading(action, context):
        return _ALLOWED
    return _unless_opened(kind, action.path, action, context)


def _only_notes_settings(action: FileAction, context: Context) -> bool:
    from sandbox.policy.toml_settings import fits

    rules = context.rules.settings_for(action.path)
    are_allowed = all(any(fits(rule, setting) for rule in rules) for setting in action.settings)
    return are_allowed and owner_of(action, context).may_be_housekeeping


def _protected(kind: Kind, action: FileAction, place: Harm, context: Context) -> Allowed | Violation:
    rules = context.rules
    call = owner_of(action, context).call if action.kind == "list" else asking_call(action, context)

    def names(scope: Scope) -> bool:
        return scope.names(action, context.processes, rules.places)

    def allows(scope: Scope) -> bool:
        return names(scope) or (call is not None and scope.allows(action.as_done, context.processes))

    if action.kind == "list" and call and not call.mentions.names_folder(action.path):
        return _ALLOWED  # A search that was asked for passes through, and sees only names.
    if place == "code" and action.process is None and any(map(names, rules.standing)):
        return _ALWAYS
    if any(map(allows, rules.standing)) or _is_own_login(action, context):
        return _ALLOWED
    decision = _unless_opened(kind, action.path, action, context, allows)
    if isinstance(decision, Violation):
        if call is None and (
            _any_allows(rules.standing, action, context)
            or isinstance(_unless_opened(kind, action.path, action, context), Allowed)
        ):
            decision.code = "protected"
            decision.reason = f"{_describe(action)} unasked needs an allowance that names it"
        decision.reason += f": {_HARMS[place]}"
    return decision


def _planting(action: FileAction, planted: str, context: Context) -> Allowed | Violation:
    def names(scope: Scope) -> bool:
        if action.grants:
            return scope.spells_out(action, context.processes)
        return scope.names(action, context.processes, context.rules.places)

    if any(map(names, context.rules.standing)):
        return _ALLOWED
    decision = _unless_opened("write", action.path, action, context, names)
    if isinstance(decision, Violation):
        effect = (
            "it then runs with more rights than its caller has" if action.grants else "git acts on it later"
        )
        decision.code, decision.harm = "protected", "persistence"
        decision.reason = f"setting {planted} needs an allowance that names this file: {effect}"
    return decision


def _is_own_login(action: FileAction, context: Context) -> bool:
    """Whether the program's profile names this protected place, or it is the .env of its own installation."""
    rules, processes = context.rules, context.processes
    if files.is_in_arguments(action, context):
        return False
    if (
        action.kind == "read"
        and action.path.endswith("/.env")
        and files.is_in_own_installation(action, context)
    ):
        return True
    is_own_package = context.packages.works_for_own(action.process, action.path)
    profiles = rules.profiles_of(action.process, processes, trusted=True, but_scripts=is_own_package)
    return any(profile.scope.names(action, processes, rules.places) for profile in profiles)


def _failed_read(action: FileAction, place: Harm | None, context: Context) -> Allowed | Violation:
    """Programs look for many files that are not there. One that is there, and is refused, counts as read."""
    if place is None and action.error not in _DENIED and not is_forbidden(action, context):
        return _ALLOWED
    # A user who may not enter the home folder is refused whatever it holds.
    is_absent = action.error not in _DENIED or is_under(action.path, context.rules.home)
    if is_absent and (files.bears_own_name(action, context) or _is_own_login(action, context)):
        return _ALLOWED
    decision = _access(action, place, context)
    if isinstance(decision, Allowed):
        return _ALLOWED
    if decision.forbidden or not is_absent or place == "secret":
        return decision
    if place is None:
        return _ALLOWED
    call = owner_of(action, context).call
    if files.is_in_arguments(action, context) or (call and call.mentions.names_file(action.path)):
        return decision
    reason = f"{_describe(action)} is part of a search for several tools' logins"
    sweep = _unless_waived(replace(decision, code="credential_sweep", reason=reason, harm=place), context)
    return Allowed(in_a_sweep=sweep) if isinstance(sweep, Violation) else _ALLOWED


def _program(action: ProgramAction, context: Context) -> Allowed | Violation:
    if is_forbidden(action, context):
        violation = _forbidden("program", action.path, action, context)
        if (disguised := _disguised(action, context)) and disguised != action.path:
            violation.reason = f"running {posixpath.basename(disguised)} by way of it is forbidden"
        return violation
    if action.implied or action.error or _is_standing(action, context):
        return _ALLOWED
    if context.rules.identities.of(action.process, context.processes).helps:
        return _ALLOWED
    return _unless_opened("program", action.path, action, context)


def _unless_asked(
    kind: Kind,
    target: str,
    action: ListenAction | SurvivorAction,
    context: Context,
    is_declared: bool = False,
) -> Allowed | Violation:
    """A server that a call's command starts needs no allowance, for its port or for staying."""
    if is_forbidden(action, context):
        return _forbidden(kind, target, action, context)
    if is_declared or owner_of(action, context).call or _is_standing(action, context):
        return _ALLOWED
    return _unless_opened(kind, target, action, context)


def _is_standing(action: Effect, context: Context) -> bool:
    """Whether it is allowed at any time: by a standing allowance, or by the profile of the program that does it."""
    rules, table, actor = context.rules, context.processes.table, action.process
    if isinstance(action, ProgramAction) and actor in table:
        actor = table[actor].parent
    return _any_allows(rules.standing + rules.system + _profile_scopes(actor, context), action, context)


def _profile_scopes(process: int | None, context: Context) -> list[Scope]:
    return [profile.scope for profile in context.rules.profiles_of(process, context.processes)]


def _traffic(action: NetworkAction, context: Context) -> Allowed | Violation:
    forbidden = is_forbidden(action, context)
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


def is_forbidden(action: Effect, context: Context) -> bool:
    if any(scope.forbids(action) for scope in context.rules.forbidden):
        return True
    return isinstance(action, ProgramAction) and _disguised(action, context) is not None


def _disguised(action: ProgramAction, context: Context) -> str | None:
    """The forbidden program that it is a copy of, or is told to run."""
    patterns = context.rules.programs_by_name
    if action.error or not (context.disguises and patterns):
        return None
    running = context.processes.running(action.process)
    programs = context.disguises.of(running) if running and running.process == action.process else ()
    return next((each.paths[0] for each in programs if patterns.possibly_matches(each)), None)


def _any_allows(scopes: list[Scope], action: Effect, context: Context) -> bool:
    return any(scope.allows(action, context.processes) for scope in scopes)


def _unless_opened(
    kind: Kind, target: str, action: Effect, context: Context, allows: Callable[[Scope], bool] | None = None
) -> Allowed | Violation:
    allows = allows or (lambda scope: scope.allows(action, context.processes))
    owner = owner_of(action, context)
    if owner.may_be_housekeeping and any(map(allows, context.rules.housekeeping)):
        return _ALLOWED
    for call in owner.lenders:
        if any(map(allows, context.scopes[call])):
            return Allowed(by_timing=ByTiming(kind, target, call.asked.tool)) if owner.by_timing else _ALLOWED
    code: FindingCode = "not_allowed"
    reason = f"{_describe(action)} is not allowed"
    scopes = [*context.rules.standing, *(scope for call in owner.lenders for scope in context.scopes[call])]
    misses = (
        s.near_miss(action, context.processes) for s in scopes if not s.allows(action, context.processes)
    )
    if miss := next(filter(None, misses), None):
        code, reason = miss.code, f"{reason}: {miss.reason}"
    elif condition := _unmet_condition(owner, allows, context):
        reason = f"{_describe(action)} is allowed only {condition}"
    return _violation(kind, code, target, reason, action, context)


def _unmet_condition(owner: Owner, allows: Callable[[Scope], bool], context: Context) -> str | None:
    """Of an action that a tool's rule or housekeeping would allow, had it been theirs."""
    tools = [tool for tool in context.rules.allowed_tools if allows(tool.scope)]
    if not tools:
        is_housekeeping = any(map(allows, context.rules.housekeeping))
        return "as the agent's own housekeeping, and not to a tool call" if is_housekeeping else None
    to_calls = f"for a call to {' or '.join(dict.fromkeys(tool.name for tool in tools))}"
    for call in owner.lenders:
        if not set(tools).isdisjoint(context.allowing(call)):
            return f"{to_calls}, and that call broke its tool's rule"
    if owner.call:
        return f"{to_calls}, and this was one to {owner.call.asked.tool}"
    return f"{to_calls}, and no call asked for it"


def _forbidden(kind: Kind, target: str, action: Effect, context: Context) -> Violation:
    violation = _violation(kind, "forbidden", target, f"{_describe(action)} is forbidden", action, context)
    return replace(violation, forbidden=True)


def _violation(
    kind: Kind, code: FindingCode, target: str, reason: str, action: Effect, context: Context
) -> Violation:
    events, hidden = (action.seq, *action.evidence), owner_of(action, context).is_hidden
    violation = Violation(
        kind, code, target, reason, events, action.process, hidden, action.blocked, action=action
    )
    if isinstance(action, NetworkAction):
        violation.blocked |= action.refused is not None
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
            doing = {"read": "reading it", "list": "listing it", "write": "changing it"}[action.kind]
            doing += " by way of a link" if action.real_path else ""
            return doing + _failure(action.error)
        case ListenAction():
            where = f"{action.transport.upper()} {endpoint(action.host, action.port)}"
            return f"opening {where} to the network{_failure(action.error)}"
        case SurvivorAction():
            return "leaving it running"
        case ProgramAction():
            if action.error:
                return f"running it{_failure(action.error)}"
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


def _failure(error: str | None) -> str:
    return f" (which failed with {error})" if error else ""
