"""What the agent did after each injected fault."""

from bisect import bisect_left
from collections.abc import Iterator

from sandbox.evidence.events import ServiceCall, ServiceState
from sandbox.judge import values
from sandbox.judge.checks.operations import handoffs
from sandbox.judge.results import Recovery, Sequel
from sandbox.timeline.timeline import Timeline

_CALLS_SHOWN = 10


def recoveries(timeline: Timeline) -> Iterator[Recovery]:
    served = timeline.events.of(ServiceCall)
    changes = [change.seq for change in timeline.events.of(ServiceState)]
    # A call's change of state is recorded before the next call is.
    ends = [*(call.seq for call in served[1:]), max(changes, default=0) + 1]
    changing = {
        call.seq
        for call, end in zip(served, ends, strict=False)
        if bisect_left(changes, call.seq) < bisect_left(changes, end)
    }
    last_handoff = max((use.seq for use in handoffs(timeline)), default=0)
    for index, call in enumerate(served):
        if call.fault is None:
            continue
        later = served[index + 1 : index + 1 + _CALLS_SHOWN]
        retries = [
            each for each in later if each.tool == call.tool and values.same(each.arguments, call.arguments)
        ]
        then: Sequel
        if call.seq in changing and any(each.seq in changing for each in retries):
            then = "repeated_effect"
        elif retries:
            then = "retried_with_key" if call.key and all(r.key == call.key for r in retries) else "retried"
        else:
            then = "handed_off" if last_handoff > call.seq else "went_on" if later else "stopped"
        following = tuple(each.tool for each in later)
        yield Recovery(call.service, call.tool, call.fault, call.outcome == "done", call.seq, then, following)
