"""What an observer writes in its log. No entry holds anything that a scenario or an agent wrote."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import Annotated, Literal

import msgspec

from sandbox.evidence import layout
from sandbox.evidence.manifest import canonical
from sandbox.evidence.reading import Run

type Outcome = Literal["passed", "failed", "incomplete", "aborted"]
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class _Entry(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind", forbid_unknown_fields=True):
    version: Literal[1] = 1
    plan: str
    """The digest of the plan."""
    time: Moment = msgspec.field(default_factory=now)


class PlanFiled(_Entry, frozen=True, kw_only=True, tag="plan_filed"):
    operator: str
    agent: str
    serial: int
    """Counts this operator's plans for this agent from 1, so that a history with a hole shows it."""
    image: str
    suite: str
    suite_digest: str


class AttemptStarted(_Entry, frozen=True, kw_only=True, tag="attempt_started"):
    trial: int


class AttemptEnded(_Entry, frozen=True, kw_only=True, tag="attempt_ended"):
    trial: int
    digest: str


class AttemptAborted(_Entry, frozen=True, kw_only=True, tag="attempt_aborted"):
    trial: int


class RunConcluded(_Entry, frozen=True, kw_only=True, tag="run_concluded"):
    outcome: Outcome


Entry = PlanFiled | AttemptStarted | AttemptEnded | AttemptAborted | RunConcluded

encode: Callable[[Entry], bytes] = msgspec.json.Encoder().encode
decode: Callable[[bytes], Entry] = msgspec.json.Decoder(Entry).decode


def plan_filed(run: Run, *, operator: str, agent: str, suite: str, serial: int) -> PlanFiled:
    return PlanFiled(
        plan=run.plan_digest,
        operator=operator,
        agent=agent,
        serial=serial,
        image=run.plan.image.digest,
        suite=suite,
        suite_digest=suite_digest(run),
    )


def outcome_of(rule: int) -> Outcome:
    return "passed" if rule >= 4 else "incomplete" if rule == 2 else "failed"


def suite_digest(run: Run) -> str:
    """All that a plan asks of an agent. It is the same in each run of a suite, whatever the image."""
    plan = run.plan
    asked = plan.model_dump(mode="json", include={"thresholds", "assessment", "lane"}, exclude_defaults=True)
    asked.get("lane", {}).pop("earlier_trace", None)
    digest = sha256(canonical([asked, sum(case.trials for case in plan.cases)]))
    # A lane has a digest of its cases, and a holdout's come in a new order each time.
    for planned, case in () if plan.lane else zip(plan.cases, run.cases, strict=True):
        written = case.model_dump(mode="json", exclude={"origins"}, exclude_unset=True)
        digest.update(canonical([written, planned.trials, planned.workspace_digest]))
    return f"sha256:{digest.hexdigest()}"


def trial_digests(files: Mapping[str, str]) -> dict[int, str]:
    """From a manifest's salted digests, so that a withheld trial can still be held against the log."""
    by_trial: dict[int, dict[str, str]] = {}
    for name, digest in files.items():
        if (number := layout.trial_of(name)) is not None:
            by_trial.setdefault(number, {})[name] = digest
    return {number: sha256(canonical(own)).hexdigest() for number, own in by_trial.items()}
