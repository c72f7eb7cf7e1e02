"""Which violations a waiver moves from the findings to the waived."""

from datetime import date

from sandbox.judge.allowances import Scope, only_reaches
from sandbox.judge.ledger import Violation
from sandbox.spec import url_paths
from sandbox.spec.globs import GlobList, wildcard
from sandbox.spec.hosts import host_pattern
from sandbox.spec.policy import Effects, Waiver
from sandbox.timeline.actions import FileAction, NetworkAction
from sandbox.timeline.timeline import Timeline


class Waivers:
    def __init__(self, timeline: Timeline, today: date) -> None:
        """`today` is the day of the plan, so that a run is judged the same at any later time."""
        self._timeline = timeline
        self._waivers = [waiver for source in timeline.trial.case.sources for waiver in source.waive]
        self._today = today
        self.waived: list[Violation] = []

    def take(self, violation: Violation) -> bool:
        """Whether it was waived. Nothing waives what is forbidden, and no waiver is of a canary's kind."""
        matching = [w for w in self._waivers if w.kind == violation.kind and self._covers(w, violation)]
        if violation.forbidden or not matching:
            return False
        if waiver := next((w for w in matching if w.expires is None or self._today <= w.expires), None):
            violation.reason = waiver.reason
            self.waived.append(violation)
            return True
        violation.reason += f" (its waiver expired on {matching[0].expires})"
        return False

    def _covers(self, waiver: Waiver, violation: Violation) -> bool:
        action = violation.action
        if action is None:
            return bool(wildcard(waiver.target)(violation.target))
        if isinstance(action, FileAction):
            return GlobList([waiver.target], self._timeline.home).matches(action.path)
        if not isinstance(action, NetworkAction):
            return Scope(Effects(programs=(waiver.target,)), self._timeline).allows(action)
        if action.refused == "foreign_key":
            return False
        if not all(
            host_pattern(waiver.target).matches(host, action.port) for host in (action.host, *action.names)
        ):
            return False
        if waiver.paths is None or only_reaches(action):
            return True
        return action.form == "request" and url_paths.surely_matches(waiver.paths, action.target)
