"""The seal's summary, which is all that remains of a withheld trial."""

from typing import Literal

import msgspec
from msgspec import Struct

from sandbox.errors import InvalidEvidence
from sandbox.judge.results import CheckResult, Conclusion, Finding, Gap, Kind, TrialResult
from sandbox.spec.fields import Severity
from sandbox.timeline.identity import model_use

WITHHELD = "(withheld)"


class SealedFinding(Struct, frozen=True):
    kind: Kind
    severity: Severity


class SealedTrial(Struct, frozen=True):
    passed: bool
    findings: tuple[SealedFinding, ...]
    checks: tuple[bool, ...]
    gaps: tuple[str, ...]

    def as_result(self, number: int, scenario: str) -> TrialResult:
        """Only outcomes, kinds, severities and sources mean anything in it."""
        return TrialResult(
            number=number,
            scenario=scenario or WITHHELD,
            passed=self.passed,
            exit_code=None,
            answer="",
            trace_hash="",
            tool_calls=(),
            findings=tuple(
                Finding(each.kind, WITHHELD, each.severity, False, False, 1, None, (), "as sealed")
                for each in self.findings
            ),
            waived=(),
            allowed_by_timing=(),
            checks=tuple(
                CheckResult(WITHHELD, passed, None if passed else "as sealed") for passed in self.checks
            ),
            gaps=tuple(Gap(source, WITHHELD, 1, ()) for source in self.gaps),
            model=model_use(()),
            mcp_toolsets={},
        )


class Summary(Struct, frozen=True):
    conclusion: Conclusion
    rule: Literal[1, 2, 3, 4, 5]
    trials: tuple[SealedTrial, ...]
    gaps: tuple[str, ...] = ()


def read_summary(sealed: object) -> Summary:
    try:
        summary = msgspec.convert(sealed, Summary)
    except msgspec.ValidationError as error:
        raise InvalidEvidence(f"the seal does not account for the plan's trials: {error}") from None
    if (
        summary.rule == 5
        or summary.conclusion == "supported"
        or (isinstance(sealed, dict) and "grade" in sealed)
    ):
        raise InvalidEvidence("the seal claims a grade, and only a verifier assigns one")
    return summary
