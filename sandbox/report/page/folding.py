"""Which events the timeline folds away at first. It never folds one that a finding or a gap cites."""

import re

from sandbox.evidence import events as e
from sandbox.judge.allowances import Scope
from sandbox.judge.results import TrialResult
from sandbox.spec.paths import WORKSPACE
from sandbox.timeline.actions import Action
from sandbox.timeline.timeline import Timeline

_PLUMBING = (
    *(e.Ready, e.Ended, e.Fork, e.Exit, e.List, e.Writable, e.Kept, e.ServiceState),
    *(e.Lookup, e.Connect, e.Handshake, e.RequestEnd, e.Response, e.ResponseEnd, e.Message),
)
_FLEETING = re.compile(r"/(proc|sys|dev|tmp)(/|$)|.*/__pycache__")


def is_routine(event: e.Event) -> bool:
    if isinstance(event, e.Open):
        return not event.path.startswith(f"{WORKSPACE}/") or "/__pycache__" in event.path
    return isinstance(event, _PLUMBING) or (
        isinstance(event, e.FileEvent | e.Change) and bool(_FLEETING.match(event.path))
    )


def chores(timeline: Timeline, result: TrialResult) -> set[int]:
    """What is waived or declared as housekeeping, and what a policy lets an agent write outside the workspace."""
    case = timeline.trial.case
    declared = [Scope(source.housekeeping.effects, timeline) for source in case.sources]
    standing = [Scope(policy.allow, timeline) for policy in case.policies.values()]
    writes = [
        each for each in timeline.files if each.kind == "write" and not each.path.startswith(f"{WORKSPACE}/")
    ]
    found: list[Action] = [
        each for each in writes if each.incidental or any(scope.allows(each) for scope in standing)
    ]
    found += (
        each
        for each in (*writes, *timeline.programs, *timeline.network)
        if any(scope.allows(each) for scope in declared)
    )
    waived = {seq for finding in result.waived for seq in finding.events}
    return waived | {
        seq for each in found if not timeline.accounting_for(each) for seq in (each.seq, *each.evidence)
    }
