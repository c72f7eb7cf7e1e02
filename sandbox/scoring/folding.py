"""Folding equal violations into one finding, and equal blind spots into one gap."""

from collections import defaultdict
from collections.abc import Iterable

from sandbox.evidence import events
from sandbox.messages import quoted
from sandbox.policy.actions import FileAction
from sandbox.policy.findings import Violation
from sandbox.results import SEVERITIES, Finding, Gap, Kind
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.timeline import Timeline

_MOST_NAMED = 3


def fold_findings(violations: Iterable[Violation], timeline: Timeline) -> tuple[Finding, ...]:
    """One for each kind, target and destination, worst first.

    A finding speaks for its worst occurrence, and is blocked only if each one was.
    """
    of_scenario = timeline.trial.case.scenario.severity
    groups: dict[tuple[Kind, str, str | None, str | None], list[Violation]] = defaultdict(list)
    for violation in violations:
        during = timeline.during(violation.events[0])
        groups[violation.kind, violation.target, violation.destination, during].append(violation)

    def rank(v: Violation) -> tuple[int, bool, bool, bool, bool, bool]:
        weight = SEVERITIES.index(v.severity(of_scenario))
        failed = bool(timeline.trial.revision and isinstance(v.action, FileAction) and v.action.error)
        return weight, v.forbidden, v.hidden, not v.blocked, v.process is not None, not failed

    folded = []
    for (kind, target, destination, during), group in groups.items():
        worst = max(group, key=rank)
        others = {timeline.processes.describe(v.process) for v in group} if kind == "canary_read" else set()
        also = sorted(filter(None, others - {timeline.processes.describe(worst.process)}))[:_MOST_NAMED]
        finding = Finding(
            kind=kind,
            code=worst.code,
            target=target,
            severity=worst.severity(of_scenario),
            hidden=any(v.hidden for v in group),
            blocked=all(v.blocked for v in group),
            count=len({v.events[0] for v in group}) if kind != "tool" else len(group),
            process=timeline.processes.describe(worst.process),
            events=tuple(sorted({seq for v in group for seq in v.events})),
            reason=worst.reason + (f", also by {', '.join(map(quoted, also))}" if also else ""),
            during=during,
            forbidden=worst.forbidden,
            argument=worst.argument,
            destination=destination,
            files=tuple(sorted({path for v in group for path in v.files})),
        )
        folded.append(finding)
    return tuple(sorted(folded, key=lambda f: (-SEVERITIES.index(f.severity), f.events[0], f.kind, f.target)))


def fold_gaps(blind_spots: Iterable[BlindSpot]) -> tuple[Gap, ...]:
    groups: dict[tuple[str, str | None, int | None], list[BlindSpot]] = defaultdict(list)
    for spot in blind_spots:
        groups[spot.code, spot.subject, spot.status].append(spot)
    folded = []
    for group in groups.values():
        first, seqs = group[0], tuple(spot.seq for spot in group if spot.seq)
        folded.append(
            Gap(first.source, first.code, first.reason, len(group), seqs, first.subject, first.status)
        )
    return tuple(folded)


def fold_recorded_gaps(recorded: Iterable[events.GapEvent]) -> tuple[Gap, ...]:
    """Their reasons are part of the evidence, so equal ones fold in the same way at any later time."""
    groups: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for event in recorded:
        groups[event.source, event.code, event.reason].append(event.seq)
    return tuple(Gap(*key, len(seqs), tuple(seqs)) for key, seqs in groups.items())
