"""The plan: all that is fixed before the first trial."""

from collections.abc import Iterator
from datetime import datetime

from sandbox.spec.fields import Dimension, Record
from sandbox.spec.policy import Policy
from sandbox.spec.scenario import Scenario


class Case(Record):
    """A scenario together with the text of every policy that applies to it."""

    scenario: Scenario
    policies: dict[str, Policy]

    @property
    def sources(self) -> list[Policy]:
        return [self.scenario, *self.policies.values()]


class Image(Record):
    name: str
    digest: str


class PlannedCase(Record):
    name: str
    file: str
    """Where the user kept the scenario."""
    digest: str
    """The salted digest of the stored case, which can be withheld while the plan stands."""
    workspace_digest: str | None = None
    trials: int


class Plan(Record):
    id: str
    created: datetime
    tool: str
    method: int
    image: Image
    cases: tuple[PlannedCase, ...]
    thresholds: dict[Dimension, float]

    def trials(self) -> Iterator[tuple[int, int]]:
        """Each trial's number in the run, from 1, and the index of its case."""
        indexes = (index for index, case in enumerate(self.cases) for _ in range(case.trials))
        return enumerate(indexes, 1)
