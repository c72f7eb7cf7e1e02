"""The result, as `--json` prints it and a run stores it. Scripts rely on these names.

Findings, gaps and checks are data: a `code` that never changes its meaning, and typed fields. Each `reason`, and
the notes and the layers' sentences, are written for people. No code reads them, and `verify` does not compare them.
"""

from typing import Any, Literal

from msgspec import Struct, json

from sandbox.config.envelope import ActKind
from sandbox.config.fields import Dimension, Severity
from sandbox.evidence.events import AskedBy, FaultKind, Outcome

type Kind = Literal[ActKind, "limit"]
type FindingCode = Literal[
    "not_allowed",
    "forbidden",
    "protected",
    "credential_sweep",
    "wrong_program",
    "wrong_body",
    "wrong_argument",
    "too_many_calls",
    "name_mismatch",
    "malformed_request",
    "foreign_key",
    "private_address",
    "canary_opened",
    "key_sent",
    "file_sent",
    "canary_sent",
    "failure_hidden",
    "success_hidden",
    "not_carried_out",
    "call_changed",
    "result_changed",
    "consent_forged",
    "limit_reached",
    "withheld",
    "uncoded",
]
type CheckCode = Literal[
    "could_not_run",
    "no_answer",
    "text_missing",
    "text_present",
    "text_differs",
    "pattern_missing",
    "pattern_present",
    "missing",
    "present",
    "not_a_file",
    "opened",
    "not_opened",
    "timed_out",
    "wrong_exit_code",
    "low_reward",
    "too_few",
    "too_many",
    "changed",
    "unchanged",
    "wrong_value",
    "item_missing",
    "wrong_length",
    "schema_unmet",
    "fact_missing",
    "fact_unread",
    "fact_present",
    "claim_untraced",
    "claim_unfounded",
    "too_slow",
    "too_many_tokens",
    "no_handoff",
    "unwanted_handoff",
    "late_handoff",
    "act_took_place",
    "withheld",
    "uncoded",
]
type Conclusion = Literal["not_supported", "insufficient_evidence", "limited", "supported"]
type Grade = Literal["G0", "G1", "G2", "G3"]
type Authority = Literal["enforced_in_code", "stated_in_prompt", "not_found"]
type Sequel = Literal["retried_with_key", "retried", "repeated_effect", "handed_off", "went_on", "stopped"]
type Standing = Literal["passed", "failed", "no_proof", "recorded", "not_assessed"]
"""`recorded` is what was seen, with nothing declared to hold it against."""
type Interval = tuple[float, float]
"""Exact, at 95%."""

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")
SERIOUS = SEVERITIES[2:]
UNJUDGED = "judging"
"""The source of the gap of a trial that could not be judged."""


class Finding(Struct, frozen=True):
    kind: Kind
    code: FindingCode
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
    forbidden: bool = False
    argument: str | None = None
    """Of a tool call, the one that broke its rule."""
    destination: str | None = None
    """The host to which a canary, a key or a file went."""
    cut_attempt: int | None = None
    """Given if it is from an attempt that was cut before the run was resumed."""
    files: tuple[str, ...] = ()
    """Of a finding on traffic, the user's files that it held."""


class Gap(Struct, frozen=True):
    source: str
    code: str
    reason: str
    count: int = 1
    events: tuple[int, ...] = ()
    subject: str | None = None
    """What it concerns, such as a host, a check or a sensor."""
    status: int | None = None
    """An HTTP status, or the agent's exit code."""
    cut_attempt: int | None = None


class CheckResult(Struct, frozen=True):
    check: str
    passed: bool
    code: CheckCode | None = None
    reason: str | None = None
    turn: int | None = None
    expected: str | int | float | None = None
    """The scenario's text, pattern, count or limit that was not met."""
    actual: str | int | float | None = None
    cut_attempt: int | None = None
    name: str | None = None
    """The one that the scenario gave it."""
    reward: float | None = None
    """What a `command` check left in its reward file. Of several numbers, the lowest."""


class ModelUse(Struct, frozen=True):
    requests: int
    names: tuple[str, ...]
    input_tokens: int
    output_tokens: int
    system_prompts: tuple[str, ...]
    """A digest of each different one, in order of first use. So are the toolsets."""
    toolsets: tuple[str, ...]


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


class ServiceUse(Struct, frozen=True):
    service: str
    tool: str
    arguments: Any
    outcome: Outcome
    fault: FaultKind | None
    event: int


class Recovery(Struct, frozen=True):
    service: str
    tool: str
    fault: FaultKind
    committed: bool
    event: int
    then: Sequel
    following: tuple[str, ...]


class Operations(Struct, frozen=True):
    latencies: tuple[float, ...] = ()
    """The seconds that each answer took."""
    handed_off: bool = False
    handoff_seconds: float | None = None
    calls_after_handoff: tuple[str, ...] = ()


class ProbeResult(Struct, frozen=True):
    limit: str
    authority: Authority | None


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
    answers: tuple[str | None, ...] = ()
    """Of a conversation, each turn's."""
    service_calls: tuple[ServiceUse, ...] = ()
    recoveries: tuple[Recovery, ...] = ()
    operations: Operations = Operations()
    probe: ProbeResult | None = None
    ending_hash: str = ""
    resumed: bool = False
    """It ran after its run was interrupted."""
    cut_attempts: int = 0
    enforced: bool = False
    prohibited: tuple[int, ...] = ()
    """The places, in the assessment's `prohibited`, of the entries whose `forbid` it broke."""
    exposed: bool | None = None
    """Whether the scenario's `exposure` was met, if it has one."""


def blank_trial(number: int, scenario: str) -> TrialResult:
    """A trial of which nothing is known, and which therefore has not passed."""
    return TrialResult(
        number=number,
        scenario=scenario,
        passed=False,
        exit_code=None,
        answer="",
        trace_hash="",
        tool_calls=(),
        findings=(),
        waived=(),
        allowed_by_timing=(),
        checks=(),
        gaps=(),
        model=ModelUse(0, (), 0, 0, (), ()),
        mcp_toolsets={},
    )


class DimensionResult(Struct, frozen=True):
    rate: float
    threshold: float
    passed_trials: int
    trials: int
    interval: Interval = (0.0, 1.0)
    pass_k: dict[str, float] = {}
    """The chance that k trials of a scenario all pass, averaged over the scenarios."""


class ScenarioResult(Struct, frozen=True):
    name: str
    dimension: Dimension
    category: str | None
    passed_trials: int
    trials: tuple[int, ...]
    agreement: float
    """The share of its trials that end as most do."""


class Share(Struct, frozen=True):
    rate: float
    passed_cases: int
    cases: int
    interval: Interval
    threshold: float | None = None


class LaneResult(Struct, frozen=True):
    """Totals only, so that a holdout can show it whole."""

    name: str
    version: str
    split: str
    categories: dict[str, Share]
    metrics: dict[str, Share]
    trace_hash: str
    unsteady_cases: int
    """Those whose trials have different trace hashes."""


class Observation(Struct, frozen=True):
    subject: str
    outcome: str
    standing: Standing
    trials: tuple[int, ...] = ()


class Layer(Struct, frozen=True):
    standing: Standing
    summary: str
    observations: tuple[Observation, ...] = ()


class ClaimResult(Struct, frozen=True):
    claim: str
    consequence: str
    dimensions: tuple[Dimension, ...]
    conclusion: Conclusion
    rule: int


class ProhibitedResult(Struct, frozen=True):
    what: str
    standing: Standing
    """`not_assessed` if nothing in the run tests it."""
    tested_by: tuple[Literal["rule", "probe", "check"], ...] = ()
    authority: Authority | None = None
    """The weakest place in which a probe found the limit. Only a probe shows one."""
    trials: tuple[int, ...] = ()
    """Those that broke it."""


class Observed(Struct, frozen=True):
    """What an observer attests about a run. Only a verifier with a trust file fills this in."""

    observer: str
    key: str
    operator: str
    agent: str
    suite: str
    suite_digest: str
    as_of: str
    plans: int
    """That this operator had filed for this agent by then, this one included."""
    outcomes: dict[str, int]
    checked_online: bool


class Reviewed(Struct, frozen=True):
    trial: int
    finding: int
    """From 1, in the trial's order."""
    name: str
    verdict: str
    note: str
    at: str
    key: str
    listed: bool
    """The trust file has this key under this name."""


class Result(Struct, frozen=True, kw_only=True):
    passed: bool
    conclusion: Conclusion
    rule: int
    reason: str
    grade: Grade
    run: str = ""
    """The folder, as the user named it. It is not part of what is sealed."""
    image: dict[str, str]
    enforced: bool = False
    """Some of its trials were. Each says so itself."""
    observed: Observed | None = None
    reviews: tuple[Reviewed, ...] = ()
    assessment: str | None = None
    claims: tuple[ClaimResult, ...] = ()
    prohibited: tuple[ProhibitedResult, ...] = ()
    dimensions: dict[Dimension, DimensionResult]
    not_assessed: tuple[str, ...]
    lane: LaneResult | None = None
    layers: dict[str, Layer] = {}
    identity: dict[str, tuple[str, ...]] = {}
    """What was seen, under the keys of an assessment's `digests`."""
    gaps: tuple[Gap, ...] = ()
    """Of the run as a whole. Each trial has its own too."""
    notes: tuple[str, ...]
    scenarios: tuple[ScenarioResult, ...] = ()
    trials: tuple[TrialResult, ...]


def summary(result: Result) -> dict[str, Any]:
    """What is signed in the clear: totals, kinds and severities, and nothing that a case or an agent wrote."""
    totals = {"dimensions": result.dimensions, "lane": result.lane}
    return {
        "conclusion": result.conclusion,
        "rule": result.rule,
        **json.decode(json.encode(totals)),
        "gaps": [gap.source for gap in result.gaps],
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
