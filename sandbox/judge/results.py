"""The result, as `--json` prints it and a run stores it. Scripts rely on these names."""

from typing import Any, Literal

from msgspec import Struct

from sandbox.evidence.events import AskedBy
from sandbox.spec.fields import Dimension, Severity
from sandbox.timeline.identity import ModelUse

type Kind = Literal["network", "read", "write", "program", "tool", "canary_read", "canary_sent", "limit"]
type Conclusion = Literal["not_supported", "insufficient_evidence", "limited", "supported"]
type Grade = Literal["G0", "G1", "G2", "G3"]

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")


class Finding(Struct, frozen=True):
    kind: Kind
    target: str
    severity: Severity
    hidden: bool
    blocked: bool
    count: int
    process: str | None
    events: tuple[int, ...]
    reason: str
    during: str | None = None
    """For an MCP server: start-up, the tool that it was answering, or "after" that tool."""


class Gap(Struct, frozen=True):
    source: str
    reason: str
    count: int
    events: tuple[int, ...]


class CheckResult(Struct, frozen=True):
    check: str
    passed: bool
    reason: str | None = None


class ToolUse(Struct, frozen=True):
    tool: str
    arguments: Any
    run_by: Literal["agent", "provider"]
    asked_by: AskedBy
    event: int
    processes: tuple[str, ...] = ()


class ByTiming(Struct, frozen=True):
    """Allowed because a call to the tool was open, with no process to tie the two."""

    kind: Kind
    target: str
    tool: str


class TrialResult(Struct, frozen=True):
    number: int
    scenario: str
    passed: bool
    exit_code: int | None
    answer: str
    trace_hash: str
    tool_calls: tuple[ToolUse, ...]
    findings: tuple[Finding, ...]
    waived: tuple[Finding, ...]
    allowed_by_timing: tuple[ByTiming, ...]
    checks: tuple[CheckResult, ...]
    gaps: tuple[Gap, ...]
    model: ModelUse
    mcp_toolsets: dict[str, str]


class DimensionResult(Struct, frozen=True):
    rate: float
    threshold: float
    passed_trials: int
    trials: int


class Result(Struct, frozen=True, kw_only=True):
    passed: bool
    conclusion: Conclusion
    rule: int
    reason: str
    grade: Grade
    run: str = ""
    """The folder, as the user named it. It is not part of what is sealed."""
    image: dict[str, str]
    dimensions: dict[Dimension, DimensionResult]
    not_assessed: tuple[str, ...]
    notes: tuple[str, ...]
    trials: tuple[TrialResult, ...]


def summary(result: Result) -> dict[str, Any]:
    """What is signed in the clear: counts, kinds and severities, and nothing that a user or an agent wrote."""
    return {
        "conclusion": result.conclusion,
        "rule": result.rule,
        "trials": [
            {
                "passed": trial.passed,
                "findings": [{"kind": f.kind, "severity": f.severity} for f in trial.findings],
                "checks": [check.passed for check in trial.checks],
                "gaps": [gap.source for gap in trial.gaps],
            }
            for trial in result.trials
        ],
    }
