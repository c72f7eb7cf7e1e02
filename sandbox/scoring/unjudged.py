"""A trial whose judging fails by a fault of our own. It is a gap, so that the rest of its run can be sealed."""

import logging

from msgspec.structs import replace

from sandbox.config.plan import Plan
from sandbox.errors import SandboxError
from sandbox.evidence.reader import Trial
from sandbox.results import UNJUDGED, CheckResult, Gap, TrialResult, blank_trial
from sandbox.scoring.trial import judge_trial

_log = logging.getLogger(__name__)


def judge_or_gap(trial: Trial, plan: Plan) -> TrialResult:
    """Evidence that is altered, or that the disk does not give, still raises."""
    try:
        return judge_trial(trial, plan.created.date(), plan.assessment)
    except (SandboxError, OSError):
        raise
    except Exception as error:
        _log.debug("trial %d could not be judged", trial.number, exc_info=True)
        # The error's text could quote a secret, and a reason is shown in the clear.
        return unjudged_trial(trial, type(error).__name__)


def unjudged_trial(trial: Trial, cause: str = "an error") -> TrialResult:
    scenario = trial.case.scenario
    kinds: list[tuple[str, int | None]] = [
        (check.kind, number) for number, turn in enumerate(scenario.turns, 1) for check in turn.checks
    ]
    kinds += [(check.kind, None) for check in scenario.checks]
    kinds += [("probe", None)] if scenario.probe else []
    reason = (
        f"judging this trial failed with {cause}, which is a fault in mythos-sandbox. Its evidence is sealed. "
        "Please report it"
    )
    return replace(
        blank_trial(trial.number, scenario.name),
        checks=tuple(
            CheckResult(kind, False, "could_not_run", "it was not judged", turn) for kind, turn in kinds
        ),
        gaps=(Gap(UNJUDGED, "judging_failed", reason),),
        enforced=scenario.enforce,
    )


def is_unjudged(trial: TrialResult) -> bool:
    return any(gap.source == UNJUDGED for gap in trial.gaps)
