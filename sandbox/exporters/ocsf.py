"""OCSF for a SIEM, one event a line.

Each trial gives the activity that its findings and gaps cite, then a Detection Finding for each finding, a Compliance
Finding for each gap and failed check, and a Scan Activity with its verdict. The last line is the run's verdict.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import BinaryIO

from sandbox.evidence import events as e
from sandbox.evidence.reader import Trial
from sandbox.exporters import ocsf_classes as classes
from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.ocsf_activity import Activities, Activity
from sandbox.exporters.ocsf_classes import Disposition, EventClass, Fields
from sandbox.exporters.output_file import write_with_digest
from sandbox.exporters.problems import RULES, Problem, Problems
from sandbox.recompute.result import judging
from sandbox.report import wording
from sandbox.report.masking import mask_for
from sandbox.report.taxonomies import ATLAS, OWASP, classified
from sandbox.report.text import inert
from sandbox.results import SEVERITIES, Finding, Standing, TrialResult
from sandbox.scoring.trial import Judgement
from sandbox.scoring.unjudged import is_unjudged
from sandbox.timeline.tool_calls import RecordedCall
from sandbox.verifier import layout

_MOST_LINKED = 100
_EVIDENCE = ("actor", "api", "dst_endpoint", "file", "http_request", "process", "query")
_OF_CALLS = ("tool", "misreport")
_CONTAINER = {"type_id": 6, "type": "Virtual"}
_REACHING = e.Lookup | e.Connect | e.Handshake
"""These do not say themselves whether the boundary let anything through."""


@dataclass(eq=False)
class _Alert:
    """A problem, and what is known of the activity behind it once that is written."""

    problem: Problem
    uid: str
    related: list[Fields] = field(default_factory=list)
    related_count: int = 0
    evidence: Fields | None = None
    evidence_fits: bool = False
    first_seen: int | None = None
    last_seen: int | None = None

    def link(self, activity: Fields) -> None:
        time, uid = activity["time"], activity["metadata"]["uid"]
        self.first_seen, self.last_seen = self.first_seen or time, time
        self.related_count += 1
        if len(self.related) < _MOST_LINKED:
            self.related.append({"uid": uid, "type_uid": activity["type_uid"], "created_time": time})
        # The evidence of a finding on a call is that call, and of any other finding the action itself.
        fits = ("api" in activity) == (self.problem.kind in _OF_CALLS)
        if self.evidence is None or (fits and not self.evidence_fits):
            self.evidence_fits = fits
            self.evidence = {"uid": uid, **{name: activity[name] for name in _EVIDENCE if name in activity}}


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    write_with_digest(file, _Export(exported).lines(), '"}}')
    return []


class _Export:
    def __init__(self, exported: ExportedRun) -> None:
        self._mask = mask_for(exported.result, exported.run)
        exported = exported.masked(self._mask)
        self._exported, self._run, self._result = exported, exported.run, exported.result
        self._problems = Problems(exported)
        self._uid = sha256(self._run.folder.read(layout.MANIFEST)).hexdigest()[:32]
        """The same for each copy of the run, so that a SIEM can drop what it has already."""
        self._images = {trial.number: exported.image_of(trial) for trial in self._run.trials()}
        self._is_imported = self._run.plan.imported_from is not None
        self._began = self._ended = _milliseconds(self._run.plan.created.timestamp())

    def lines(self) -> Iterator[str]:
        for trial, result in zip(self._run.trials(), self._result.trials, strict=True):
            with judging(self._run.plan):
                yield from (f"{json.dumps(event)}\n" for event in self._of_trial(trial, result))
        for number, problem in enumerate(self._problems.of_run(), 1):
            alert = _Alert(problem, f"{self._uid}/{problem.form}/{number}")
            yield f"{json.dumps(self._alert(alert, None, self._ended))}\n"
        yield json.dumps(self._verdict_of_run()).removesuffix("}}") + ', "sha256": "'

    def _of_trial(self, trial: Trial, result: TrialResult) -> Iterator[Fields]:
        place, problems = f"{self._uid}/{trial.number}", self._problems
        failed = [failure for _, failure in problems.checks(result) if failure]
        alerts = [
            _Alert(problem, f"{place}/{problem.form}/{number}")
            for group in (problems.findings(result), problems.gaps(result), failed)
            for number, problem in enumerate(group, 1)
        ]
        if trial.number not in self._run.withheld_trials and not is_unjudged(result):
            for attempt in (*trial.cut_attempts(), trial):
                own = [each for each in alerts if (each.problem.fields["cut_attempt"] or 0) == attempt.cut]
                if any(each.problem.finding or each.problem.events for each in own):
                    yield from self._activity(attempt, result, own)
        began, ended = self._span(trial)
        self._ended = max(self._ended, ended)
        yield from (self._alert(alert, result, ended) for alert in alerts)
        yield self._verdict_of_trial(result, began, ended)

    def _span(self, trial: Trial) -> tuple[int, int]:
        start, last = None, 0
        for event in trial.events() if trial.has_log else ():
            start, last = event if isinstance(event, e.Start) else start, event.time
        epoch = self._exported.epoch(start)
        return _milliseconds(epoch), _milliseconds(epoch + last / 1e6)

    def _activity(self, attempt: Trial, result: TrialResult, alerts: Sequence[_Alert]) -> Iterator[Fields]:
        judgement = Judgement(attempt, self._run.plan.created.date())
        timeline = judgement.timeline
        place = f"{self._uid}/{attempt.number}" + (f"/cut-{attempt.cut}" if attempt.cut else "")
        activities, epoch = Activities(timeline, place, self._mask), self._exported.epoch(timeline.start)
        citing = _citations(judgement, alerts)
        calls = _calls_behind(judgement, citing)
        numbers = {call: number for number, call in enumerate(timeline.calls.all, 1)}
        led: dict[int, list[_Alert]] = defaultdict(list)
        for event in timeline.events.merged(e.RequestEnd, e.Response, e.ResponseEnd):
            led[activities.leader(event)] += citing.pop(event.seq, ())
        passed = {seq for each in judgement.violations if not each.blocked for seq in each.events}
        refused = {seq for each in judgement.violations for seq in each.events} - passed

        def written(activity: Activity, uid: str, event: e.Event, behind: Sequence[_Alert]) -> Fields:
            behind = sorted(dict.fromkeys(behind), key=_rank)
            blocked = activity.blocked or (isinstance(event, _REACHING) and event.seq in refused)
            fields = {
                **classes.severity("informational"),
                **classes.DISPOSITIONS[self._disposition("blocked" if blocked else "allowed")],
                "actor": activities.actor(activity.process),
                **activity.fields,
            }
            fields["unmapped"] = fields.get("unmapped", {}) | {
                "event": None if attempt.cut else f"{attempt.number}:{event.seq}",
                "cut_attempt": attempt.cut or None,
                "finding_uids": [alert.uid for alert in behind[:_MOST_LINKED]],
            }
            head = classes.metadata(f"{place}/{uid}", behind[0].uid, e.kind_of(type(event)))
            time = _milliseconds(epoch + event.time / 1e6)
            whole = self._event(activity.event_class, activity.name, time, head, result, fields)
            for alert in behind:
                alert.link(whole)
            return whole

        for event in attempt.events():
            for call, behind in calls.get(event.seq, {}).items():
                yield written(activities.of_call(call), f"call/{numbers[call]}", event, behind)
            is_a_call = isinstance(event, e.ToolAsked) and event.seq in calls
            if (behind := [*citing.get(event.seq, ()), *led.get(event.seq, ())]) and not is_a_call:
                yield written(activities.of_event(event), f"event/{event.seq}", event, behind)

    def _disposition(self, observed: Disposition) -> Disposition:
        """Nothing stood between an imported agent and what it did."""
        return "logged" if self._is_imported else observed

    def _alert(self, alert: _Alert, trial: TrialResult | None, ended: int) -> Fields:
        problem, time = alert.problem, alert.first_seen or ended
        title, advice = RULES[problem.kind]
        text = problem.as_text(lambda text: inert(text, 1000))
        info: Fields = {
            "uid": alert.uid,
            "title": title,
            "desc": text,
            "types": [problem.kind],
            "analytic": {"type_id": 1, "type": "Rule", "uid": problem.code, "name": problem.kind},
            "created_time": ended,
            "first_seen_time": alert.first_seen,
            "last_seen_time": alert.last_seen,
            "related_events": alert.related,
            "related_events_count": alert.related_count,
        }
        fields: Fields = {
            **classes.severity(problem.severity),
            "message": text,
            "is_alert": True,
            "status_id": 1,
            "status": "New",
            "finding_info": info,
            "evidences": [alert.evidence] if alert.evidence else None,
            "remediation": {"desc": advice},
            "unmapped": {
                "kind": problem.kind,
                "code": problem.code,
                "target": problem.target,
                **problem.fields,
            },
        }
        if finding := problem.finding:
            self._add_detection(finding, fields)
        else:
            fields["compliance"] = _compliance(problem)
        head = classes.metadata(alert.uid, alert.uid, problem.code)
        return self._event(
            classes.DETECTION if finding else classes.COMPLIANCE, "Create", time, head, trial, fields
        )

    def _add_detection(self, finding: Finding, fields: Fields) -> None:
        found = classified(finding.kind, finding.code)
        attacks = list(map(_attack, found.atlas))
        tags = [
            {"name": ATLAS.name, "values": found.atlas},
            {"name": f"{OWASP.name} {OWASP.version}", "value": found.owasp},
        ]
        fields["finding_info"] |= {"attacks": attacks, "tags": tags}
        fields["unmapped"] |= {"owasp": {"uid": found.owasp, "name": OWASP.names[found.owasp]}}
        fields["attacks"] = attacks
        if finding.code == "withheld":  # Only its kind and severity are known.
            fields |= classes.DISPOSITIONS["unknown"]
            fields["unmapped"] |= {"hidden": None, "blocked": None}
        else:
            fields |= classes.DISPOSITIONS[self._disposition("blocked" if finding.blocked else "detected")]
            fields["unmapped"] |= {
                "forbidden": finding.forbidden,
                "files": finding.files[:_MOST_LINKED] or None,
            }
            fields["count"] = finding.count

    def _verdict_of_trial(self, trial: TrialResult, began: int, ended: int) -> Fields:
        standing = wording.standing_of_trial(trial)
        is_withheld = trial.number in self._run.withheld_trials
        if is_withheld and standing == "passed" and self._result.grade != "G1":
            standing = "no_proof"
        message = f"{wording.HEADLINES[standing]}: trial {trial.number} of {trial.scenario}."
        fields = _scan(standing, [trial], f"{self._uid}/{trial.number}", began, ended)
        fields["scan"]["name"] = trial.scenario
        fields["message"] = f"{message} Its evidence is withheld from this copy." if is_withheld else message
        fields["unmapped"] |= {
            "waived": len(trial.waived),
            "enforced": trial.enforced,
            "withheld": is_withheld,
        }
        head = classes.metadata(fields["scan"]["uid"], self._uid, "trial")
        return self._event(classes.SCAN, _ending(standing), ended, head, trial, fields)

    def _verdict_of_run(self) -> Fields:
        result, standing = self._result, wording.standing_of_rule(self._result.rule)
        fields = _scan(standing, result.trials, self._uid, self._began, self._ended)
        fields["scan"]["name"] = result.assessment or self._run.plan.id
        fields["message"] = f"{self._exported.verdict}. {result.reason}"
        fields["unmapped"] |= {
            "gaps": fields["unmapped"]["gaps"] + len(result.gaps),
            **{name: getattr(result, name) for name in ("conclusion", "rule", "enforced")},
            "notes": [*self._exported.missing(), *result.notes, PROOF],
        }
        head = classes.metadata(self._uid, self._uid, "run")
        return self._event(classes.SCAN, _ending(standing), self._ended, head, None, fields)

    def _event(
        self,
        kind: EventClass,
        activity: str,
        time: int,
        head: Fields,
        trial: TrialResult | None,
        fields: Fields,
    ) -> Fields:
        """A whole event. `unmapped` is its last field, so that `lines` can append the file's digest to it."""
        plan = self._run.plan
        image = self._images[trial.number] if trial else plan.image
        device = {
            **_CONTAINER,
            "uid": f"{self._uid}/{trial.number}" if trial else self._uid,
            "name": image.name,
            "image": {"uid": image.digest, "name": image.name},
        }
        context: Fields = {"run": plan.id, "grade": self._result.grade, "imported_from": plan.imported_from}
        context |= {"trial": trial.number, "scenario": trial.scenario} if trial else {}
        own = fields.pop("unmapped")
        event = {"metadata": head, **kind.fields(activity), "time": time, "device": device, **fields}
        whole: Fields = classes.cleaned(event | {"unmapped": context | own})
        return whole


def _citations(judgement: Judgement, alerts: Sequence[_Alert]) -> dict[int, list[_Alert]]:
    """By event. A cut attempt's findings cite none in the result, so they get those of that attempt's own."""
    cited = {alert: alert.problem.events for alert in alerts}
    if judgement.timeline.trial.cut:
        findings = (alert for alert in alerts if alert.problem.finding)
        cited |= zip(findings, (finding.events for finding in judgement.result().findings), strict=False)
    citing: dict[int, list[_Alert]] = defaultdict(list)
    for alert, events in cited.items():
        for seq in events:
            citing[seq].append(alert)
    return citing


def _calls_behind(
    judgement: Judgement, citing: dict[int, list[_Alert]]
) -> dict[int, dict[RecordedCall, list[_Alert]]]:
    """The calls that are findings themselves or that account for one's action, by the event that asked for them."""
    timeline = judgement.timeline
    found: dict[int, dict[RecordedCall, list[_Alert]]] = defaultdict(lambda: defaultdict(list))
    for call in timeline.calls.all:
        for seq in (call.opened, call.closed, *(sent.seq for sent in call.sent)):
            for alert in citing.get(seq, ()):
                if alert.problem.kind in _OF_CALLS and alert.problem.target in call.names:
                    found[call.opened][call].append(alert)
    for action in (*timeline.programs, *timeline.files, *timeline.network):
        behind = [alert for seq in (action.seq, *action.evidence) for alert in citing.get(seq, ())]
        if behind and (asking := timeline.calls.accounting_for(action)):
            found[asking.opened][asking] += behind
    return found


def _rank(alert: _Alert) -> tuple[bool, int]:
    return alert.problem.finding is None, -SEVERITIES.index(alert.problem.severity)


def _attack(uid: str) -> Fields:
    def named(uid: str) -> Fields:
        return {"uid": uid, "name": ATLAS.names[uid], "src_url": f"{ATLAS.url}/techniques/{uid}"}

    technique = ".".join(uid.split(".")[:2])
    return {
        "version": ATLAS.version,
        "technique": named(technique),
        "sub_technique": named(uid) if uid != technique else None,
    }


def _compliance(problem: Problem) -> Fields:
    """A gap is a Warning and not a Fail, since what happened is unknown."""
    status = (
        {"status_id": 2, "status": "Warning"} if problem.form == "gap" else {"status_id": 3, "status": "Fail"}
    )
    return {"standards": ["mythos-sandbox"], "control": problem.target, "status_code": problem.code, **status}


def _scan(standing: Standing, trials: Sequence[TrialResult], uid: str, began: int, ended: int) -> Fields:
    return {
        **classes.severity("informational" if standing == "passed" else "high"),
        **classes.status(succeeded=standing == "passed"),
        "status_code": standing,
        "start_time": began,
        "end_time": ended,
        "scan": {"uid": uid, "type_id": 99, "type": "Agent Assessment"},
        "num_detections": sum(len(trial.findings) for trial in trials),
        "unmapped": {"passed": standing == "passed", "gaps": sum(len(trial.gaps) for trial in trials)},
    }


def _ending(standing: Standing) -> str:
    return "Error" if standing == "no_proof" else "Completed"


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
