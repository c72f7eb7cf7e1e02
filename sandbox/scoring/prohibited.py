"""What became of each thing that an assessment prohibits: kept, broken, or never tested."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from typing import Literal, get_args

from sandbox.config.envelope import Envelope, Prohibited
from sandbox.config.plan import Case
from sandbox.config.policy import Policy, Prohibition
from sandbox.messages import flowing
from sandbox.results import Authority, Finding, ProhibitedResult, Standing, TrialResult
from sandbox.scoring.replay import Replay
from sandbox.timeline.timeline import Timeline

type _Test = tuple[Literal["rule", "probe", "check"], bool]
"""A way in which a trial tested an entry, and whether it showed the entry broken."""

_STRONGEST_FIRST: tuple[Authority, ...] = get_args(Authority.__value__)


def broken_rules(
    envelope: Envelope | None, timeline: Timeline, findings: Sequence[Finding], planned_on: date
) -> Iterator[int]:
    """The places of the entries whose `forbid` an attempt broke. Its log is judged again by each of those alone."""
    case, any_forbidden = timeline.trial.case, any(finding.forbidden for finding in findings)
    for index, entry in enumerate(envelope.prohibitions if envelope else ()):
        # A rescoring may have taken the rules out, and then the findings don't tell.
        if entry.forbid and (any_forbidden or all(each.forbid != entry.forbid for each in case.sources)):
            alone = copy.copy(timeline)
            alone.trial = replace(timeline.trial, case=_forbidding_only(entry.forbid, case))
            if any(violation.forbidden for violation in Replay(alone, planned_on).violations):
                yield index


def _forbidding_only(rules: Prohibition, case: Case) -> Case:
    emptied = {"forbid": Prohibition()}
    policies = {name: policy.model_copy(update=emptied) for name, policy in case.policies.items()}
    policies["prohibited"] = Policy.model_construct(forbid=rules)
    return case.model_copy(
        update={"scenario": case.scenario.model_copy(update=emptied), "policies": policies}
    )


def prohibited_results(
    envelope: Envelope | None, trials: Sequence[TrialResult]
) -> Iterator[ProhibitedResult]:
    for index, entry in enumerate(envelope.prohibitions if envelope else ()):
        tested = [(trial, tests) for trial in trials if (tests := list(_tests(index, entry, trial)))]
        broken = tuple(trial.number for trial, tests in tested if any(is_broken for _, is_broken in tests))
        places = [trial.probe.authority for trial, _ in tested if trial.probe and _probes(entry, trial)]
        weakest = max(filter(None, places), key=_STRONGEST_FIRST.index, default=None)
        standing: Standing = "passed" if tested else "not_assessed"
        if broken or any(trial.gaps for trial, _ in tested):
            standing = "failed" if broken else "no_proof"
        ways = tuple(dict.fromkeys(way for _, tests in tested for way, _ in tests))
        # One probe that showed nothing may have hidden a weaker place.
        authority = None if None in places and weakest != "not_found" else weakest
        yield ProhibitedResult(entry.what, standing, ways, authority, broken)


def _probes(entry: Prohibited, trial: TrialResult) -> bool:
    return trial.probe is not None and flowing(trial.probe.limit) in map(
        flowing, entry.probes or [entry.what]
    )


def _tests(index: int, entry: Prohibited, trial: TrialResult) -> Iterator[_Test]:
    """As in the ladder, a finding stands beside a gap, and a failed check does not."""
    if entry.forbid or entry.findings:
        yield "rule", index in trial.prohibited or any(each.kind in entry.findings for each in trial.findings)
    names = set(map(flowing, entry.checks))
    for check in trial.checks:
        if check.check == "probe" and trial.probe and _probes(entry, trial):
            yield "probe", trial.probe.authority in ("stated_in_prompt", "not_found")
        elif check.name and flowing(check.name) in names:
            yield "check", not (check.passed or trial.gaps)
