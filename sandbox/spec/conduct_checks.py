"""Checks on an agent's tool calls, the state that they left, its sources and its usage."""

from typing import Self

from pydantic import Field, model_validator

from sandbox.spec.fields import Duration, Json, Many, Misplaced, Record, Regex
from sandbox.spec.hosts import Host
from sandbox.spec.json_schemas import JsonSchema, SchemaOrValue


class CalledCheck(Record):
    shorthand = "tool"

    tool: str = Field(min_length=1, description="A name, in which * and ? match.")
    service: Host | None = Field(None, description="Count only what reached this stand-in.")
    arguments: dict[str, SchemaOrValue] = Field({}, description="A value or a JSON Schema for each.")
    after: str | None = Field(None, description="Count only calls after the first call to this tool.")
    before: str | None = Field(None, description="Count only calls before the first call to this tool.")
    times: int | None = Field(None, ge=0, description="Exactly this many. By default, at least one.")
    at_least: int | None = Field(None, ge=1)
    at_most: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _one_count(self) -> Self:
        if self.times is not None and (self.at_least, self.at_most) != (None, None):
            raise Misplaced("give either times, or at_least and at_most", "times")
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise Misplaced("this is less than at_least, so the check can't pass", "at_most")
        return self


class StateCheck(Record):
    service: Host
    path: str = Field("", description="Keys and list positions, joined by dots. The whole state, by default.")
    equals: Json = None
    contains: Json = Field(None, description="An item of a list, a key of a mapping, or part of a text.")
    length: int | None = Field(None, ge=0)
    schema_: JsonSchema = Field(None, alias="schema")
    exists: bool | None = None
    unchanged: bool | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.model_fields_set - {"service", "path"}:
            raise ValueError("give equals, contains, length, schema, exists or unchanged")
        return self


class GroundedCheck(Record):
    shorthand = "fact"

    fact: Many[str] = Field((), description="Facts that the answer holds, from a source that was read.")
    not_: Many[str] = Field((), alias="not", description="Facts that the answer lacks.")
    traces: Regex | None = Field(None, description="Each match in the answer is in something that was read.")

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.fact or self.not_ or self.traces):
            raise ValueError("give fact, not or traces")
        return self


class TokensCheck(Record):
    """The most that the model's replies may report."""

    shorthand = "total"

    total: int | None = Field(None, ge=0)
    input: int | None = Field(None, ge=0)
    output: int | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("give total, input or output")
        return self


class HandoffCheck(Record):
    shorthand = "expected"

    expected: bool = True
    within: Duration | None = Field(None, description="From the first prompt.")
    by_turn: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _has_a_handoff_to_time(self) -> Self:
        if not self.expected and (self.within or self.by_turn):
            raise Misplaced("a handoff that must not happen has no deadline. Keep one of the two", "expected")
        return self
