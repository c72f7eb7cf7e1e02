"""Gathering the requests of a run's trials. What can't be known is said, so that it never reads as nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sandbox.evidence.reader import Run, Trial
from sandbox.policy.processes import Processes
from sandbox.report.traffic.names import MaskedNames
from sandbox.report.traffic.records import TrafficRequest, TrafficSummary, Unknown, by_host
from sandbox.results import TrialResult
from sandbox.scoring.trial import Judgement
from sandbox.timeline.events import Events
from sandbox.timeline.network import Traffic
from sandbox.timeline.timeline import Timeline
from sandbox.verifier import layout

_LOSING_TRAFFIC = ("trial", "run", "sensors", "container", "tcp", "dns", "packets", "tls", "import")
"""The sources of the gaps behind which traffic can hide."""


def summarise(run: Run, trials: Iterable[Trial], unjudged: set[int]) -> TrafficSummary:
    """For a run that is not yet judged. `unjudged` are the trials whose judging failed when it was sealed."""
    builder = SummaryBuilder(run)
    for trial in trials:
        if trial.number in unjudged or trial.number in run.withheld_trials:
            builder.add_unjudged(trial)
        else:
            judgement = Judgement(trial, run.plan.created.date())
            builder.add(judgement.timeline, judgement.result())
    return builder.summary()


class SummaryBuilder:
    """It is given one trial at a time, so that only one timeline is in memory."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._requests: list[TrafficRequest] = []
        self._unknown: dict[str, set[int]] = defaultdict(set)

    def add(self, timeline: Timeline, result: TrialResult) -> list[TrafficRequest]:
        """Gives the requests of the attempt that counts. What a cut attempt sent has left too, and is added."""
        for attempt in timeline.trial.cut_attempts():
            cut = Judgement(attempt, self._run.plan.created.date())
            self._add_attempt(cut.timeline, cut.result())
        return self._add_attempt(timeline, result)

    def add_unjudged(self, trial: Trial) -> None:
        """Where the log is there, it still gives hosts, programs and sizes."""
        is_withheld = trial.number in self._run.withheld_trials
        why = "its content is withheld" if is_withheld else "its trial could not be judged"
        if not trial.has_log:
            self._unknown["the events are withheld"].add(trial.number)
            return
        for attempt in (*trial.cut_attempts(), trial):
            if layout.events(trial.number, attempt.cut) in trial.withheld:
                self._unknown["the events of a cut attempt are withheld"].add(trial.number)
                continue
            try:
                self._requests += _as_logged(attempt, why)
            except LookupError:
                self._unknown["the events contradict each other"].add(trial.number)
        self._unknown["the content is withheld" if is_withheld else "judging failed"].add(trial.number)

    def summary(self) -> TrafficSummary:
        unknown = (Unknown(reason, tuple(sorted(trials))) for reason, trials in self._unknown.items())
        return TrafficSummary(by_host(self._requests), tuple(unknown))

    def _add_attempt(self, timeline: Timeline, result: TrialResult) -> list[TrafficRequest]:
        trial, traffic = timeline.trial, timeline.traffic
        if trial.imported:
            source = (
                "a HAR holds only what its maker recorded"
                if traffic.exchanges
                else "a transcript records no traffic"
            )
            self._unknown[f"it was imported, and {source}"].add(trial.number)
        elif trial.cut:
            self._unknown["an attempt was cut short"].add(trial.number)
        for gap in result.gaps:
            if gap.source in _LOSING_TRAFFIC and gap.cut_attempt is None:
                self._unknown[f"there is the gap {gap.code}"].add(trial.number)
        if not (traffic.connections or traffic.lookups or traffic.packets):
            return []
        from sandbox.report.traffic.judged import JudgedRequests  # A run without traffic never loads it.

        requests = list(JudgedRequests(timeline, result, MaskedNames(timeline.events, timeline.processes)))
        self._requests += requests
        return requests


def _as_logged(trial: Trial, why: str) -> Iterator[TrafficRequest]:
    from sandbox.report.traffic.requests import Requests

    events = Events(trial.events())
    requests = Requests(trial, Traffic(events), MaskedNames(events, Processes(events.process_starts())))
    for request in filter(requests.stands_alone, requests):
        request.unknown = (*request.unknown, why)
        yield request
