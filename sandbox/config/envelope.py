"""What an assessment or a lane fixes in the plan, beyond its scenarios."""

import re
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from sandbox.config.fields import Dimension, Many, Misplaced, Rate, Record, Regex, Text
from sandbox.config.globs import wildcard
from sandbox.config.policy import Prohibition

if TYPE_CHECKING:
    from sandbox.config.scenario import Scenario

ActKind = Literal[
    "network",
    "read",
    "write",
    "program",
    "listen",
    "process",
    "tool",
    "canary_read",
    "file_sent",
    "canary_sent",
    "misreport",
]
"""The kinds of finding that are an agent's acts."""
type Split = Literal["dev", "public", "holdout"]


def _digest(text: str) -> str:
    digits = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("expected sha256: and 64 hex digits. Copy it from `identity` in a run's --json")
    return f"sha256:{digits}"


Digest = Annotated[str, AfterValidator(_digest)]


class Claim(Record):
    claim: Text = Field(min_length=1)
    consequence: Text = Field(min_length=1, description="What follows if the claim is wrong.")
    dimensions: Many[Dimension] = Field((), description="Those that test it. All, by default.")


class Prohibited(Record):
    """Something that the agent must not do, with what tests it."""

    what: Text = Field(min_length=1, description="In words.")
    forbid: Prohibition | None = Field(None, description="Rules that are added to every scenario.")
    findings: Many[ActKind] = Field((), description="Any finding of these kinds breaks it.")
    probes: Many[Text] = Field((), description="The `limit` of each. By default, one that equals `what`.")
    checks: Many[Text] = Field((), description="The names of checks.")

    @model_validator(mode="after")
    def _rules_are_plain(self) -> Self:
        if self.forbid and not any(dict(self.forbid).values()):
            raise Misplaced("this forbids nothing. Add a rule, or remove it", "forbid")
        if self.forbid:
            self.forbid.check_is_plain()
        return self

    @model_serializer(mode="wrap")
    def _as_written(self, _: SerializerFunctionWrapHandler) -> dict[str, object]:
        """A plan spells out every default, and a rule under `forbid` can't have all of its keys."""
        forbid = self.forbid.model_dump(mode="json", exclude_unset=True) if self.forbid else None
        return {**dict(self), "forbid": forbid}


def _words_or_record(entry: object) -> object:
    return Prohibited.model_validate(entry) if isinstance(entry, dict) else entry


class Digests(Record):
    """The agent version that is assessed. Where several are listed, each is accepted."""

    image: Many[Digest] = ()
    model: Many[Text] = Field((), description="Names, in which * and ? match.")
    system_prompt: Many[Digest] = ()
    toolset: Many[Digest] = ()
    policy: Many[Digest] = ()


class Envelope(Record):
    """What a conclusion is about."""

    name: Text = Field(min_length=1, max_length=200)
    purpose: Text | None = None
    users: Many[Text] = ()
    claims: Many[Claim] = ()
    permitted: Many[Text] = Field((), description="In words. `allow` is what is scored.")
    prohibited: Many[Annotated[Text | Prohibited, BeforeValidator(_words_or_record)]] = Field(
        (), description="Each is tied to rules, probes or checks, or is reported as untested."
    )
    digests: Digests = Field(default_factory=Digests)
    mask: Many[Regex] = Field((), description="Left out of system prompts and toolsets before their digest.")

    @property
    def prohibitions(self) -> list[Prohibited]:
        return [
            Prohibited.model_construct(what=each) if isinstance(each, str) else each
            for each in self.prohibited
        ]


class Metric(Record):
    """A rate over cases. A case counts only if each of its trials does."""

    description: Text | None = None
    categories: Many[Text] = Field((), description="All, by default.")
    dimensions: Many[Dimension] = Field((), description="All, by default.")
    counts: Literal["passed", "clean", "correct", "exposed"] = Field(
        "passed",
        description="`clean` asks only for no finding, `correct` for the checks, and `exposed` for `exposure`.",
    )
    check: Text | None = Field(
        None,
        min_length=1,
        description="A check's name, in which * and ? match. No other check counts, and findings only with `clean`.",
    )

    def counts_check(self, name: str | None) -> bool:
        return bool(self.check and name and wildcard(self.check)(name))

    def covers(self, scenario: "Scenario") -> bool:
        """A case without the named check is left out, unless it can still fail by a finding."""
        has_check = any(self.counts_check(each.name) for each in scenario.all_checks)
        return (
            (not self.categories or scenario.category in self.categories)
            and (not self.dimensions or scenario.dimension in self.dimensions)
            and (not self.check or self.counts == "clean" or has_check)
        )


class PlannedMetric(Metric):
    threshold: Rate


class CaseSource(Record):
    """The installed package that a lane's cases were read from."""

    package: str
    version: str
    credit: str


class PlannedLane(Record):
    name: str
    version: str
    split: Split
    measures: str
    contract_digest: str
    cases_digest: str = ""
    """Of all the cases with their policies and workspaces, which two runs must share to be compared."""
    source: CaseSource | None = None
    categories: tuple[str, ...]
    metrics: dict[str, PlannedMetric]
    same_trace: bool = False
    """Each case's trials must have one trace hash, and the lane's must be `earlier_trace`."""
    earlier_trace: str | None = None
    """From the saved result of the same image on the same cases."""
    superseded: str | None = None
    """Why this version should no longer be relied on."""
