"""What some trials did beyond their allowances, sorted into what a policy may cover and what it may not."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field

from sandbox.analysis import objections, patterns
from sandbox.config.places import Places
from sandbox.config.plan import Destinations
from sandbox.config.urls import normal_name
from sandbox.evidence.events import Change
from sandbox.policy.actions import FileAction, NetworkAction, ProgramAction
from sandbox.policy.findings import Violation
from sandbox.scoring.trial import Judgement
from sandbox.timeline.timeline import Timeline


def _sightings() -> dict[str, set[object]]:
    """For each name, the trials that had it."""
    return defaultdict(set)


@dataclass
class Section:
    """The agent's own needs, or one tool's."""

    network: list[NetworkAction] = field(default_factory=list)
    read: dict[str, set[object]] = field(default_factory=_sightings)
    write: dict[str, set[object]] = field(default_factory=_sightings)
    made_folders: dict[str, set[object]] = field(default_factory=_sightings)
    writers: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))
    """For each path, the names of the programs that wrote it. None for one that is not the image's."""
    programs: set[str] = field(default_factory=set)


class Needs:
    """Collects the violations of one trial after another."""

    def __init__(self) -> None:
        self.own = Section()
        self.own_settings = _sightings()
        self.dotenv_files: set[str] = set()
        self.tools: dict[str, Section] = defaultdict(Section)
        self.to_waive: list[NetworkAction] = []
        self.traced_to: set[str] = set()
        """The hosts whose telemetry held tools' results."""
        self.left_out: dict[tuple[str, str], str] = {}
        """Why the draft must not allow it, by each thing's kind and target."""
        self.hosts = _sightings()
        self.new_folders: set[str] = set()
        self.leaked_to: set[str] = set()
        self.home = "/"
        self.places = Places((), self.home)
        self.trials = self.gaps = 0

    def add(self, judgement: Judgement) -> None:
        timeline = judgement.timeline
        self.trials += 1
        self.gaps += len(judgement.gaps)
        self.home, self.places = timeline.home, judgement.context.rules.places
        changes = timeline.events.of(Change)
        self.new_folders |= {c.path for c in changes if not c.before and c.after and c.after.type == "folder"}
        self.new_folders |= {action.path for action in timeline.files if action.makes_folder and action.new}
        self._note_leaks(judgement)
        # A tool that was called against its rule gets nothing for what it then did.
        overstepped = {v.target for v in judgement.violations if v.kind == "tool" and v.code != "not_allowed"}
        sent = {v.target for v in judgement.violations if v.kind == "canary_sent"}
        for violation in judgement.violations:
            if violation.target not in sent and objections.is_loaded_as_dotenv(violation, timeline):
                self.dotenv_files.add(violation.target)
            elif reason := objections.objection(violation, judgement):
                self.left_out.setdefault((violation.kind, violation.target), reason)
            elif violation.action is None:
                self.tools.setdefault(patterns.literal(violation.target), Section())
            elif objections.is_own_setting(violation, judgement):
                self.own_settings[violation.target].add(self.trials)
            elif (tool := _tool_behind(violation, timeline)) not in overstepped:
                self._add(violation, self.tools[patterns.literal(tool)] if tool else self.own, judgement)

    def _note_leaks(self, judgement: Judgement) -> None:
        """The hosts to which a secret or a file went. A model's host is what it is, whatever went there."""
        timeline, models = judgement.timeline, Destinations(judgement.timeline.trial.case)
        leaks = {
            seq
            for violation in judgement.violations
            if violation.kind in ("canary_sent", "file_sent")
            or (violation.files and not objections.is_trace(violation, judgement))
            for seq in violation.events
        }
        actions = (a for a in timeline.network if not (a.is_inference and models.model(a.host, a.port)))
        self.leaked_to |= {a.host for a in actions if not leaks.isdisjoint((a.seq, *a.evidence))}
        self.leaked_to |= {normal_name(each.name) for each in timeline.traffic.lookups if each.seq in leaks}

    def _add(self, violation: Violation, section: Section, judgement: Judgement) -> None:
        timeline = judgement.timeline
        running = timeline.processes.running(violation.process)
        match action := violation.action:
            case FileAction(kind="write"):
                (section.made_folders if action.makes_folder else section.write)[action.path].add(self.trials)
                name = posixpath.basename(running.path or "") if running and running.from_image else None
                section.writers[action.path].add(name)
            case FileAction():
                section.read[action.path].add(self.trials)
            case ProgramAction() if action.program.from_image:
                name = patterns.literal(posixpath.basename(action.program.paths[-1]))
                section.programs.add(patterns.for_command(name, running.argv[1:] if running else ()))
            case ProgramAction():
                section.programs.add(patterns.without_ids(action.path, timeline.home))
            case NetworkAction():
                self.hosts[action.host].add(self.trials)
                if violation.files:
                    self.traced_to.add(action.host)
                is_needed = _is_needed(action, judgement, is_asked=section is not self.own)
                (section.network if is_needed else self.to_waive).append(action)


def _is_needed(action: NetworkAction, judgement: Judgement, *, is_asked: bool) -> bool:
    """Whether to allow the traffic. The rest is waived, and so stays refused."""
    timeline = judgement.timeline
    beside_model = Destinations(timeline.trial.case).model(action.host, action.port)
    if beside_model or action.form not in ("request", "raw"):
        return False
    if is_asked or action.keeps_mcp_session:
        return True
    if objections.is_telemetry(action) or action.method not in ("GET", "HEAD"):
        return False
    has_ended_well = timeline.finish is not None and not timeline.finish.exit_code
    did_without = action.refused and has_ended_well and not any(c.failure for c in judgement.checks)
    return not did_without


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
