"""Whether a signed plan is one that this tool could have written. Anyone can sign, with a key of their own."""

import re

from sandbox.errors import InvalidEvidence
from sandbox.evidence import layout
from sandbox.evidence.reading import Run
from sandbox.spec.scenario import MAX_TRIALS

_TRIAL = re.compile(r"trials/([0-9]+)/")


def check_plan(run: Run, sealed_trials: int) -> None:
    plan = run.plan
    if plan.method < 1:
        raise InvalidEvidence(f"the method has no version {plan.method}")
    if not all(0 <= rate <= 1 for rate in plan.thresholds.values()):
        raise InvalidEvidence("the plan has a threshold that is not from 0 to 1")
    for index, (planned, case) in enumerate(zip(plan.cases, run.cases, strict=True)):
        if planned.name not in ("", case.scenario.name):
            raise InvalidEvidence(f"the plan gives {layout.case(index)} another name than its own")
        if not 1 <= planned.trials <= MAX_TRIALS:
            raise InvalidEvidence(
                f"the plan has {planned.trials} trials of a scenario, not 1 to {MAX_TRIALS:,}"
            )

    # A trial that never ran has no file. Its entry in the seal keeps the work in proportion to the input.
    total = sum(planned.trials for planned in plan.cases)
    if total > MAX_TRIALS:
        raise InvalidEvidence(f"the plan has {total:,} trials, and a run holds at most {MAX_TRIALS:,}")
    if sealed_trials != total:
        raise InvalidEvidence(f"the seal does not account for the plan's trials, which number {total:,}")
    numbers = {match[1] for name in run.folder.names | run.withheld if (match := _TRIAL.match(name))}
    if unplanned := numbers.difference(map(str, range(1, total + 1))):
        raise InvalidEvidence(f"trials/{min(unplanned)} is not in the plan")
