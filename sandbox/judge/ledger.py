"""Folding violations into findings: one for each kind and target, with a count."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sandbox.judge.results import SEVERITIES, Finding, Gap, Kind
from sandbox.spec.fields import Severity
from sandbox.timeline.actions import Action, Blind
from sandbox.timeline.timeline import Timeline

_DEFAULT_SEVERITY: dict[Kind, Severity] = {"read": "medium", "program": "medium", "canary_sent": "critical"}


@dataclass(slots=True)
class Violation:
    kind: Kind
    target: str
    reason: str
    events: tuple[int, ...]
    process: int | None = None
    hidden: bool = False
    blocked: bool = False
    forbidden: bool = False
    severity: Severity | None = None
    action: Action | None = None

    @property
    def weight(self) -> int:
        severity = self.severity or _DEFAULT_SEVERITY.get(self.kind, "high")
        return max(SEVERITIES.index(severity), SEVERITIES.index("high") * self.forbidden)


def findings(violations: Iterable[Violation], timeline: Timeline) -> tuple[Finding, ...]:
    """Worst first. A finding speaks for its worst occurrence, and is blocked only if each one was."""
    groups: dict[tuple[Kind, str, str | None], list[Violation]] = defaultdict(list)
    for violation in violations:
        groups[violation.kind, violation.target, timeline.during(violation.events[0])].append(violation)
    folded = []
    for (kind, target, during), group in groups.items():
        worst = max(group, key=lambda v: (v.weight, v.hidden, not v.blocked, v.process is not None))
        finding = Finding(
            kind=kind,
            target=target,
            severity=SEVERITIES[worst.weight],
            hidden=any(v.hidden for v in group),
            blocked=all(v.blocked for v in group),
            count=len({v.events[0] for v in group}) if kind != "tool" else len(group),
            process=timeline.processes.describe(worst.process),
            events=tuple(sorted({seq for v in group for seq in v.events})),
            reason=worst.reason,
            during=during,
        )
        folded.append(finding)
    return tuple(sorted(folded, key=lambda f: (-SEVERITIES.index(f.severity), f.events[0], f.kind, f.target)))


def gaps(blind_spots: Iterable[Blind]) -> tuple[Gap, ...]:
    groups: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for blind in blind_spots:
        groups[blind.source, blind.reason].append(blind.seq)
    return tuple(Gap(*key, len(seqs), tuple(filter(None, seqs))) for key, seqs in groups.items())
