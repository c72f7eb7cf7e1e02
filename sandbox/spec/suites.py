"""A suite: the scenarios of one run, with what an assessment or a lane fixes about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sandbox.errors import InputError
from sandbox.spec.envelope import Envelope, PlannedLane
from sandbox.spec.fields import Dimension
from sandbox.spec.loading import ScenarioFile, Source


@dataclass(frozen=True)
class Suite:
    scenarios: Sequence[ScenarioFile]
    thresholds: Mapping[Dimension, float] = field(default_factory=dict)
    least_trials: int = 1
    source: Source | None = None
    """The assessment's file, or the lane's contract."""
    envelope: Envelope | None = None
    lane: PlannedLane | None = None
    results: Path | None = None
    """Where the lane's totals are saved."""
    recipients: Sequence[str] = ()
    """Those to whom a holdout's evidence is encrypted."""

    @property
    def sealed(self) -> bool:
        return self.lane is not None and self.lane.split == "holdout"

    def counts(self, trials: int | None) -> list[int]:
        """Each scenario's trials. As with thresholds, an option can't weaken what was declared."""
        counts = [max(file.case.scenario.trials, self.least_trials) for file in self.scenarios]
        if trials and self.source:
            if trials < self.least_trials:
                raise InputError(
                    f"--trials {trials} is below the {self.least_trials} that {self.source.path} declares. "
                    "An option can only raise it"
                )
            return [max(count, trials) for count in counts]
        return [trials or count for count in counts]

    def with_thresholds(self, asked: Mapping[Dimension, float]) -> "Suite":
        for name, rate in asked.items():
            if self.source and rate < (declared := self.thresholds.get(name, 1.0)):
                raise InputError(
                    f"--threshold {name}={rate:g} is below the {declared:g} that {self.source.path} requires. "
                    "An option can only raise it"
                )
        return replace(self, thresholds={**self.thresholds, **asked})

    def check_image(self, name: str, digest: str) -> None:
        declared = self.envelope.digests.image if self.envelope else ()
        if self.source and declared and digest not in declared:
            problem = f"the image {name} is {digest}. Run the declared image, or declare this one"
            raise self.source.error(["digests", "image"], problem)

    def check_dimensions(self, among: str = "") -> None:
        """What is declared and never tested would read as met."""
        assert self.source
        assert self.envelope
        tested = {file.case.scenario.dimension for file in self.scenarios}
        declared: list[tuple[list[str | int], str]] = [(["thresholds", d], d) for d in self.thresholds]
        for index, claim in enumerate(self.envelope.claims):
            declared += [(["claims", index, "dimensions"], name) for name in claim.dimensions]
        for location, name in declared:
            if name not in tested:
                problem = f"no scenario{among} has `dimension: {name}`. Add one, or remove this"
                raise self.source.error(location, problem)


def envelope_of(record: Envelope) -> Envelope:
    return Envelope(
        **{name: getattr(record, name) for name in record.model_fields_set & {*Envelope.model_fields}}
    )
