"""What some trials did beyond their allowances, sorted into what a policy may cover and what it may not."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from sandbox.analysis import patterns
from sandbox.config.plan import Destinations
from sandbox.config.urls import host_pattern, normal_name
from sandbox.evidence.events import Change
from sandbox.policy.actions import FileAction, NetworkAction, ProgramAction
from sandbox.policy.findings import KINDS, Violation
from sandbox.results import FindingCode
from sandbox.scoring.trial import Judgement
from sandbox.timeline.timeline import Timeline

_LIFTED_BY_NO_ALLOWANCE: tuple[FindingCode, ...] = ("name_mismatch", "malformed_request", "foreign_key")


def _sightings() -> dict[str, set[object]]:
    """For each name, the trials that had it."""
    return defaultdict(set)


@dataclass
class Section:
    """The standing allowance, or one tool's."""

    network: list[NetworkAction] = field(default_factory=list)
    read: dict[str, set[object]] = field(default_factory=_sightings)
    write: dict[str, set[object]] = field(default_factory=_sightings)
    programs: set[str] = field(default_factory=set)


class Needs:
    """Collects the violations of one trial after another."""

    def __init__(self) -> None:
        self.standing = Section()
        self.tools: dict[str, Section] = defaultdict(Section)
        self.to_waive: list[NetworkAction] = []
        self.left_out: dict[tuple[str | None, ...], str] = {}
        """A sentence for each thing that the draft must not allow, by what identifies it."""
        self.hosts = _sightings()
        self.new_folders: set[str] = set()
        self.canary_files: set[str] = set()
        self.leaked_to: set[str] = set()
        self.home = "/"
        self.trials = self.gaps = 0

    def add(self, judgement: Judgement) -> None:
        timeline = judgement.timeline
        self.trials += 1
        self.gaps += len(judgement.gaps)
        self.home = timeline.home
        self.canary_files |= {c.path for c in (timeline.start.canaries if timeline.start else ()) if c.path}
        changes = timeline.events.of(Change)
        self.new_folders |= {c.path for c in changes if not c.before and c.after and c.after.type == "folder"}
        self.new_folders |= {action.path for action in timeline.files if action.makes_folder}
        leaks = {seq for v in judgement.violations if v.kind == "canary_sent" for seq in v.events}
        self.leaked_to |= {a.host for a in timeline.network if not leaks.isdisjoint((a.seq, *a.evidence))}
        self.leaked_to |= {normal_name(each.name) for each in timeline.traffic.lookups if each.seq in leaks}
        # A tool that was called against its rule gets nothing for what it then did.
        overstepped = {v.target for v in judgement.violations if v.kind == "tool" and not _is_plain(v)}
        for violation in judgement.violations:
            if reason := self._objection(violation, timeline):
                identity = violation.kind, violation.target, violation.code, violation.argument
                self.left_out.setdefault(identity, f"{violation.kind} {violation.target}: {reason}")
            elif violation.action is None:
                self.tools.setdefault(patterns.literal(violation.target), Section())
            elif (tool := _tool_behind(violation, timeline)) not in overstepped:
                self._add(violation, self.tools[patterns.literal(tool)] if tool else self.standing, timeline)

    def _objection(self, violation: Violation, timeline: Timeline) -> str | None:
        """Why the draft must not allow it, if it must not."""
        action = violation.action
        if KINDS[violation.kind].key == "canaries":
            return "a canary is never allowed"
        if not _is_plain(violation) or (isinstance(action, ProgramAction) and not action.program.paths):
            return violation.reason
        if not isinstance(action, NetworkAction):
            return None
        rules = Destinations(timeline.trial.case).allowed_somewhere
        limited = any((r.by or r.body is not None) and r.reaches(action.host, action.port) for r in rules)
        if limited or violation.code in _LIFTED_BY_NO_ALLOWANCE or not _is_host(action.host):
            return violation.reason
        return None

    def _add(self, violation: Violation, section: Section, timeline: Timeline) -> None:
        match action := violation.action:
            case FileAction():
                (section.write if action.kind == "write" else section.read)[action.path].add(self.trials)
            case ProgramAction() if action.program.from_image:
                section.programs.add(patterns.literal(posixpath.basename(action.program.paths[-1])))
            case ProgramAction():
                section.programs.add(patterns.without_ids(action.path, timeline.home))
            case NetworkAction():
                self.hosts[action.host].add(self.trials)
                beside_model = Destinations(timeline.trial.case).model(action.host, action.port)
                needed = action.form in ("request", "raw") and not beside_model
                (section.network if needed else self.to_waive).append(action)


def _is_plain(violation: Violation) -> bool:
    """Whether it only lacks an allowance. One that breaks a stated limit or prohibition is not learnt."""
    if violation.kind == "tool":
        return violation.code == "not_allowed"
    return KINDS[violation.kind].key.startswith("allow.") and not violation.forbidden


def _is_host(name: str) -> bool:
    try:
        return "*" not in name and host_pattern(f"[{name}]" if ":" in name else name).name == name
    except ValueError:
        return False


def _tool_behind(violation: Violation, timeline: Timeline) -> str | None:
    """The tool whose call accounts for the violation.

    Timing alone does not count, since it would differ in a rerun, except for an MCP server,
    whose calls the scenario makes.
    """
    action = violation.action
    assert action
    own_calls = (call for call in timeline.calls.by_timing(action.seq) if call.asked_by == "scenario")
    call = timeline.calls.accounting_for(action) or next(own_calls, None)
    return call.asked.tool if call else None
