"""What every format is given: a verified run, with its result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from sandbox.config.plan import Image
from sandbox.evidence.events import Start
from sandbox.evidence.reader import Run, Trial
from sandbox.messages import counted
from sandbox.report import wording
from sandbox.report.masking import Mask, mask_for, masked_result
from sandbox.results import Result

PROOF = "An export is not evidence. Only `mythos-sandbox verify` on the run is proof."


@dataclass(frozen=True)
class ExportedRun:
    run: Run
    result: Result
    trial: int | None = None
    """The only one to write, in a format that has a document for each."""

    @property
    def verdict(self) -> str:
        result = self.result
        word = wording.HEADLINES[wording.standing_of_rule(result.rule)]
        return f"{word}: {result.conclusion} (rule {result.rule}, grade {result.grade})"

    def masked(self, mask: Mask | None = None) -> "ExportedRun":
        """With no password in its result's messages."""
        return replace(self, result=masked_result(self.result, mask or mask_for(self.result, self.run)))

    def epoch(self, start: Start | None) -> float:
        """The Unix time from which a trial's events count. Where its log names none, that is the plan's."""
        if start is None or not start.at:
            return self.run.plan.created.timestamp()
        return datetime.fromisoformat(start.at).timestamp() - start.time / 1e6

    def image_of(self, trial: Trial) -> Image:
        """Where the scenarios name several, the trial's own, unless its case is withheld."""
        plan = self.run.plan
        return next((each for each in plan.images if each.name == trial.case.scenario.image), plan.image)

    def missing(self) -> Iterator[str]:
        """What no export of this run can hold."""
        trials = self.result.trials
        yield from wording.withheld(self.run, self.result)
        if with_gaps := sum(bool(trial.gaps) for trial in trials):
            yield (
                f"The evidence has gaps in {with_gaps:,} of {counted(len(trials), 'trial')}, "
                "so the agent may have done more than is shown."
            )
