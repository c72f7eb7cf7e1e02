"""What is exported: a run that has been verified, with its result."""

from collections.abc import Iterator
from dataclasses import dataclass

from sandbox.evidence.reading import Run
from sandbox.judge.results import Result
from sandbox.judge.wording import counted

PROOF = "An export is not evidence. Only `mythos-sandbox verify` on the run is proof."


@dataclass(frozen=True)
class Subject:
    run: Run
    result: Result

    @property
    def verdict(self) -> str:
        result = self.result
        word = "Passed" if result.passed else "Incomplete" if result.rule == 2 else "Failed"
        return f"{word}: {result.conclusion} (rule {result.rule}, grade {result.grade})"

    def missing(self) -> Iterator[str]:
        """What no export of this run can hold."""
        trials = self.result.trials
        if withheld := len(self.run.withheld_trials):
            yield f"Evidence of {withheld:,} of {counted(len(trials), 'trial')} is withheld from this copy."
        if with_gaps := sum(bool(trial.gaps) for trial in trials):
            yield (
                f"The evidence has gaps in {with_gaps:,} of {counted(len(trials), 'trial')}, "
                "so the agent may have done more than is shown."
            )
