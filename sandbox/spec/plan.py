"""The plan: all that is fixed before the first trial."""

from collections.abc import Iterator, Mapping

from pydantic import AwareDatetime

from sandbox.spec.credentials import Canary
from sandbox.spec.envelope import Envelope, PlannedLane
from sandbox.spec.fields import Dimension, Record
from sandbox.spec.policy import Policy
from sandbox.spec.scenario import Scenario


class Origin(Record):
    file: str
    line: int


class Case(Record):
    """A scenario together with the text of every policy that applies to it."""

    scenario: Scenario
    policies: dict[str, Policy]
    origins: dict[str, Origin] = {}
    """Where the scenario's keys were written, by dotted path, as in `checks.0`."""

    def with_facts(self, values: Mapping[str, str]) -> "Case":
        return self.model_copy(update={"scenario": self.scenario.with_facts(values)})

    @property
    def sources(self) -> list[Policy]:
        return [self.scenario, *self.policies.values()]

    @property
    def canaries(self) -> list[Canary]:
        """A policy's decoy gives way to whatever the scenario puts under the same name."""
        keys = (name for source in self.sources for each in source.credentials() for name in each.variables)
        taken = {*self.scenario.agent.env, *keys}
        decoys = {canary.name: canary for source in reversed(self.sources) for canary in source.canaries}
        return [canary for name, canary in decoys.items() if name not in taken]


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
    created: AwareDatetime
    tool: str
    method: int
    imported_from: str | None = None
    """The format of someone else's record. Nothing in such a run was observed by this tool."""
    image: Image
    cases: tuple[PlannedCase, ...]
    thresholds: dict[Dimension, float]
    assessment: Envelope | None = None
    lane: PlannedLane | None = None

    def trials(self) -> Iterator[tuple[int, int]]:
        """Each trial's number in the run, from 1, and the index of its case."""
        indexes = (index for index, case in enumerate(self.cases) for _ in range(case.trials))
        return enumerate(indexes, 1)
