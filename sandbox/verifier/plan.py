"""The part of a run's plan that the seal and the log are held against. `sandbox.config.plan` has the whole."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sandbox.errors import InvalidEvidence
from sandbox.verifier import layout
from sandbox.verifier.manifest import UNREADABLE

_TRIAL_FOLDER = re.compile(r"trials/([0-9]+)/")

Moment = Annotated[datetime, Meta(tz=True)]


class ImageOutline(Struct, frozen=True):
    name: str
    digest: str


class CaseOutline(Struct, frozen=True):
    digest: str
    """Salted, so that the case can be withheld while the plan stands."""
    trials: int


class PlanOutline(Struct, frozen=True):
    created: Moment
    method: int
    image: ImageOutline
    cases: tuple[CaseOutline, ...]
    thresholds: dict[str, float]
    imported_from: str | None = None
    lane: dict[str, object] | None = None

    @property
    def trial_numbers(self) -> range:
        return range(1, sum(case.trials for case in self.cases) + 1)


def read_plan(content: bytes) -> PlanOutline:
    """Raises unless this tool could have written the plan. Anyone can sign one, with a key of their own."""
    try:
        plan = msgspec.json.decode(content, type=PlanOutline)
    except UNREADABLE as error:
        raise InvalidEvidence(f"{layout.PLAN} can't be read: {error}") from None
    if plan.method < 1:
        raise InvalidEvidence(f"the method has no version {plan.method}")
    if not all(0 <= rate <= 1 for rate in plan.thresholds.values()):
        raise InvalidEvidence("the plan has a threshold that is not from 0 to 1")
    most = layout.MAX_TRIALS
    for case in plan.cases:
        if not 1 <= case.trials <= most:
            raise InvalidEvidence(f"the plan has {case.trials} trials of a scenario, not 1 to {most:,}")
    if (total := len(plan.trial_numbers)) > most:
        raise InvalidEvidence(f"the plan has {total:,} trials, and a run holds at most {most:,}")
    return plan


def check_cases(plan: PlanOutline, digests: Mapping[str, str]) -> None:
    for index, case in enumerate(plan.cases):
        if digests.get(layout.case(index)) != case.digest:
            raise InvalidEvidence(f"{layout.case(index)} is not the scenario that was planned")


def check_trials(plan: PlanOutline, names: Iterable[str], sealed_trials: int) -> None:
    # A trial that never ran has no file. Its entry in the seal keeps the work in proportion to the input.
    if sealed_trials != (total := len(plan.trial_numbers)):
        raise InvalidEvidence(f"the seal does not account for the plan's trials, which number {total:,}")
    numbers = {match[1] for name in names if (match := _TRIAL_FOLDER.match(name))}
    if unplanned := numbers.difference(map(str, plan.trial_numbers)):
        raise InvalidEvidence(f"trials/{min(unplanned)} is not in the plan")
