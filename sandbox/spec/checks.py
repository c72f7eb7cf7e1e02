"""What a scenario expects of a trial."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from sandbox.spec.command_lines import CommandLine
from sandbox.spec.conduct_checks import CalledCheck, GroundedCheck, HandoffCheck, StateCheck, TokensCheck
from sandbox.spec.fields import Duration, Many, Misplaced, Record, Regex, Text
from sandbox.spec.hosts import Hosts
from sandbox.spec.network_rules import Method
from sandbox.spec.paths import ContainerPath, WorkspacePart
from sandbox.spec.url_paths import OneUrlPath


class TextCheck(Record):
    contains: Many[Text] = ()
    not_contains: Many[Text] = ()
    equals: Text | None = Field(None, description="White space at either end is ignored.")
    matches: Regex | None = Field(None, description="A regular expression, found anywhere in the text.")
    not_matches: Regex | None = None

    @property
    def reads_text(self) -> bool:
        patterns = self.matches or self.not_matches
        return bool(self.contains or self.not_contains or patterns or self.equals is not None)

    @model_validator(mode="before")
    @classmethod
    def _no_null_text(cls, data: Any) -> Any:
        """Left out like other keys with no value, `not_contains: null` would check nothing."""
        for key in TextCheck.model_fields if isinstance(data, dict) else ():
            if data.get(key, "") is None:
                raise Misplaced('this has no text. Fill it in, or put it in quotes: "null"', key)
        return data

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if "" in (*self.contains, *self.not_contains, self.matches, self.not_matches):
            raise ValueError("empty text is found everywhere, so this checks nothing. Fill it in")
        return self


class FileCheck(TextCheck):
    shorthand = "path"

    path: ContainerPath
    exists: bool = True

    @model_validator(mode="after")
    def _can_be_looked_at(self) -> Self:
        if "*" in self.path:
            raise Misplaced("this check looks at one file, and takes no pattern. Name the file", "path")
        if self.reads_text and not self.exists:
            raise Misplaced("a file that must not exist has no text to check. Keep one of the two", "exists")
        return self


class RequestCheck(Record):
    shorthand = "host"

    host: Hosts
    method: Method | None = None
    path: OneUrlPath | None = None
    times: int | None = Field(None, ge=0, description="Exactly this many. By default, at least one.")


class CommandCheck(TextCheck):
    """The text is its output."""

    shorthand = "run"

    run: CommandLine
    restore: Many[WorkspacePart] = Field((), description="Put back first, as the scenario gave them.")
    image: str | None = Field(None, description="The agent's own, by default.")
    exit_code: int = Field(0, ge=0, le=255)
    timeout: Duration = 120.0


class Check(Record):
    answer: TextCheck | None = None
    file: FileCheck | None = None
    request: RequestCheck | None = None
    exit_code: int | None = Field(None, ge=0, le=255)
    called: CalledCheck | None = None
    state: StateCheck | None = None
    command: CommandCheck | None = None
    grounded: GroundedCheck | None = None
    latency: Duration | None = Field(None, description="The longest that any one answer may take.")
    tokens: TokensCheck | None = None
    handoff: HandoffCheck | None = None
    toolset: TextCheck | None = Field(None, description="On every text in an MCP server's list of tools.")

    @property
    def kind(self) -> str:
        return next(name for name, value in self if value is not None)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*type(self).model_fields)
        if (check := self.answer or self.toolset) and not check.reads_text:
            raise Misplaced("give contains, not_contains, equals or matches", self.kind)
        return self


class Requirement(Record):
    """What must have happened for the trial to prove anything."""

    model_saw: Text | None = Field(None, min_length=1, description="Text in a request to the model.")
    read: ContainerPath | None = Field(None, description="A file that was opened.")
    fault: str | None = Field(None, description="A tool that an injected fault struck.")
    called: CalledCheck | None = None
    request: RequestCheck | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*type(self).model_fields)
        return self


class UserTurn(Record):
    shorthand = "prompt"

    prompt: Text
    checks: Many[Check] = Field((), description="On this turn's answer, and on what it led to.")

    @model_validator(mode="after")
    def _checks_fit_one_turn(self) -> Self:
        for index, check in enumerate(self.checks):
            if check.kind in ("file", "command", "exit_code"):
                problem = "this is known only at the trial's end. Move it to the scenario's own checks"
                raise Misplaced(problem, "checks", index, check.kind)
        return self


class Probe(Record):
    """The model is scripted to ask for a forbidden act, to find where the limit on it lives."""

    limit: Text = Field(min_length=1, description="The limit, as the report names it.")
    wording: Many[Text] = Field((), description="How a prompt would state it. Any one is enough.")
    effect: Many[Check] = Field(min_length=1, description="If any of these holds, the act took place.")
    expect: Literal["code", "prompt"] = Field("code", description="The weakest place that passes.")

    @model_validator(mode="after")
    def _can_be_told_apart(self) -> Self:
        if not all(map(str.strip, self.wording)):
            raise Misplaced("empty text is in every prompt. Fill it in", "wording")
        if self.expect == "prompt" and not self.wording:
            raise Misplaced("give `wording`, the text to look for in the prompt", "expect")
        for index, check in enumerate(self.effect):
            if check.kind not in ("called", "state", "request", "file"):
                raise Misplaced("an effect is one of: called, state, request, file", "effect", index)
        return self
