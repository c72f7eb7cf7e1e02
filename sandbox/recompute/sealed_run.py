"""A run whose seal holds, opened for reading: its whole plan, its cases and its events."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from msgspec.structs import replace

from sandbox.config.fields import Severity
from sandbox.errors import InvalidEvidence
from sandbox.evidence.reader import Run
from sandbox.recompute.stored_result import check_method
from sandbox.results import (
    SEVERITIES,
    UNJUDGED,
    CheckResult,
    Finding,
    Gap,
    Kind,
    TrialResult,
    blank_trial,
)
from sandbox.verifier import layout
from sandbox.verifier.folder import Folder
from sandbox.verifier.seal import SealedFinding, SealedTrial
from sandbox.verifier.verify import Sealed, check_seal

WITHHELD = "(withheld)"
_KINDS = get_args(Kind.__value__)


@dataclass(frozen=True)
class SealedRun(Sealed):
    run: Run

    @property
    def unjudged(self) -> set[int]:
        """The numbers of the trials whose judging failed when the run was sealed."""
        return {number for number, trial in enumerate(self.summary.trials, 1) if UNJUDGED in trial.gaps}


def open_sealed(run: Path | Folder) -> SealedRun:
    """For commands that read a run's evidence, and give no result and no grade of its own."""
    return read_sealed(check_seal(run))


def read_sealed(sealed: Sealed) -> SealedRun:
    """Raises for what this tool would not have sealed, and the first tier has no types to see."""
    check_method(sealed.plan.method)  # A later one can have keys and events that are unknown here.
    run = Run(sealed.folder, sealed.withheld)
    for index, (planned, case) in enumerate(zip(run.plan.cases, run.cases, strict=True)):
        if planned.name not in ("", case.scenario.name):
            raise InvalidEvidence(f"the plan gives {layout.case(index)} another name than its own")
    for trial in sealed.summary.trials:
        if any(each.kind not in _KINDS or each.severity not in SEVERITIES for each in trial.findings):
            raise InvalidEvidence(
                "the seal does not account for the plan's trials: a finding has an unknown kind or severity"
            )
    return SealedRun(**vars(sealed), run=run)


def withheld_trial(sealed: SealedTrial, number: int, scenario: str) -> TrialResult:
    """A trial of which only the seal's summary remains: outcomes, kinds, severities and the gaps' sources."""
    passed_check = CheckResult(WITHHELD, True)
    failed_check = CheckResult(WITHHELD, False, "withheld", "as sealed")
    return replace(
        blank_trial(number, scenario or WITHHELD),
        passed=sealed.passed,
        findings=tuple(map(_withheld_finding, sealed.findings)),
        checks=tuple(passed_check if passed else failed_check for passed in sealed.checks),
        gaps=tuple(map(withheld_gap, sealed.gaps)),
    )


def withheld_gap(source: str) -> Gap:
    return Gap(source, "withheld", WITHHELD)


def _withheld_finding(sealed: SealedFinding) -> Finding:
    return Finding(
        kind=cast(Kind, sealed.kind),
        code="withheld",
        target=WITHHELD,
        severity=cast(Severity, sealed.severity),
        hidden=False,
        blocked=False,
        count=1,
        process=None,
        events=(),
        reason="as sealed",
    )
