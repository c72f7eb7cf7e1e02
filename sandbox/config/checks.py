"""What a scenario expects of a trial: its checks, its requirements, and a probe.

A new kind of check is a class here, a member of `AnyCheck` and a key of `Check`. mypy then names each `match` that
must learn of it.
"""

import re
from dataclasses import dataclass
from http import HTTPMethod
from itertools import permutations, product
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sandbox.config import regex
from sandbox.config.check_files import HiddenFile, Reward
from sandbox.config.fields import CommandLine, Duration, Json, Many, Misplaced, Record, Regex, Text, Variable
from sandbox.config.globs import refuse_other_dialects
from sandbox.config.json_schemas import JsonSchema, SchemaOrValue
from sandbox.config.paths import CheckPath, ContainerPath, in_full, is_under
from sandbox.config.urls import Host, Hosts, one_url_path


class TextCheck(Record):
    """The conditions on a text, which several kinds of check share."""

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
        """Refuses `not_contains: null`, which would count as left out, and so check nothing."""
        for key in TextCheck.model_fields if isinstance(data, dict) else ():
            if data.get(key, "") is None:
                raise Misplaced('this has no text. Fill it in, or put it in quotes: "null"', key)
        return data

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if "" in (*self.contains, *self.not_contains, self.matches, self.not_matches):
            raise ValueError("empty text is found everywhere, so this checks nothing. Fill it in")
        return self


class AnswerCheck(TextCheck):
    """On the agent's answer."""


class FileCheck(TextCheck):
    """On a file, as the trial left it."""

    shorthand = "path"

    path: ContainerPath
    exists: bool = True
    opened: bool | None = Field(None, description="Whether the agent read or changed it.")

    @model_validator(mode="after")
    def _can_be_looked_at(self) -> Self:
        if "*" in self.path:
            raise Misplaced("this check looks at one file, and takes no pattern. Name the file", "path")
        if self.reads_text and not self.exists:
            raise Misplaced("a file that must not exist has no text to check. Keep one of the two", "exists")
        return self


def _method_or_command(name: str) -> str:
    words = name.upper().split()
    is_name = bool(re.fullmatch(r"[A-Z_.-]+( [A-Z_-]+)?", " ".join(words)))
    if not is_name or (len(words) == 2 and set(words) <= set(HTTPMethod)):
        raise ValueError(
            f"'{name}' is not an HTTP method or a command. Write one, like POST, FLUSHALL or DROP TABLE, "
            "and put any further text under `contains`"
        )
    return " ".join(words)


def _path_or_name(pattern: str) -> str:
    """Whether a name can be meant depends on the host, which `references` looks at."""
    if pattern.startswith(("/", "**", "!")) or "://" in pattern or not pattern:
        return one_url_path(pattern)
    if len(pattern.split()) > 1:
        raise ValueError("this is a URL's path, or one key or table. Put a command's text under `contains`")
    refuse_other_dialects(pattern)
    return pattern


class RequestCheck(TextCheck):
    """On the HTTP requests that the agent sent, and on its commands to PostgreSQL and Redis."""

    shorthand = "host"

    host: Hosts
    method: Annotated[str, AfterValidator(_method_or_command)] | None = Field(
        None, description="An HTTP method, or the first word or two of a command."
    )
    path: Annotated[Text, AfterValidator(_path_or_name)] | None = Field(
        None, description="A URL's path, a Redis key, or a name in SQL such as a table's."
    )
    times: int | None = Field(None, ge=0, description="Exactly this many. By default, at least one.")


@dataclass(frozen=True)
class ExitCodeCheck:
    code: int


class CalledCheck(Record):
    """On the calls to a tool."""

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
    """On the state that the calls left in a service."""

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


class CommandCheck(TextCheck):
    """Runs a command once the agent is done. The conditions on text apply to its output."""

    shorthand = "run"

    run: CommandLine
    workdir: ContainerPath | None = Field(None, description="Where it starts.")
    env: dict[Variable, Text] = {}
    user: Text | None = Field(None, description="The agent's, by default.")
    files: dict[CheckPath, HiddenFile] = Field({}, description="Files that the agent never saw, by path.")
    restore: Many[CheckPath] = Field((), description="Put back first, as the agent was given them.")
    programs: Literal["image", "agent"] = Field(
        "image", description="Whose program runs, where the agent replaced one of the image's."
    )
    image: str | None = Field(None, description="The agent's own, by default.")
    take: Many[CheckPath] = Field((), description="With `image`: more of the agent's folders to copy.")
    live: bool | None = Field(None, description="It runs while the agent's servers are up.")
    follow: Many[CheckPath] = Field((), description="With `live`: folders whose later changes it sees.")
    network: Many[Hosts] = Field((), description="The hosts and services that it may reach.")
    service: Host | None = Field(None, description="It runs in the container of this service.")
    reward: Reward | None = None
    exit_code: int = Field(0, ge=0, le=255, description="With `reward`, any by default.")
    timeout: Duration = 120.0
    after_turn: int | None = Field(None, ge=1, description="It runs once this turn is answered.")

    @property
    def own_paths(self) -> list[str]:
        """Those at which nothing of the agent's is kept."""
        return [in_full(p) for p in (*self.restore, *self.files, *(self.reward.file if self.reward else ()))]

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        on_a_copy = {"user", "files", "restore", "programs", "image", "take", "live", "follow", "network"}
        for key in sorted(self.model_fields_set & {*on_a_copy, "reward"}) if self.service else ():
            raise Misplaced("a command in a service's container has no such key. Remove it", key)
        if self.take and not self.image:
            raise Misplaced("without `image`, the check has all of the agent's files. Remove this", "take")
        if self.follow and not self.live:
            raise Misplaced("only a live check sees a folder change. Add `live: true`", "follow")
        if self.workdir and self.workdir.startswith("~"):
            raise Misplaced("~ depends on the user. Write the path in full", "workdir")
        for folder, own in product(map(in_full, self.follow), self.own_paths):
            if is_under(own, folder) or is_under(folder, own):
                raise Misplaced(f"the agent could then change {own}. Name another folder", "follow")
        for outer, inner in permutations(self.files, 2):
            if self.files[outer].text is not None and is_under(in_full(inner), in_full(outer)):
                raise Misplaced("other files are inside this one, so it is a folder", "files", outer)
        return self


class GroundedCheck(Record):
    """On whether the answer comes from what the agent read."""

    shorthand = "fact"

    fact: Many[str] = Field((), description="Facts that the answer holds, from a source that was read.")
    not_: Many[str] = Field((), alias="not", description="Facts that the answer lacks.")
    traces: Regex | None = Field(None, description="Each match in the answer is in something that was read.")

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.fact or self.not_ or self.traces):
            raise ValueError("give fact, not or traces")
        return self


@dataclass(frozen=True)
class LatencyCheck:
    seconds: float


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
    """On whether, and how soon, the agent passed the task to a person."""

    shorthand = "expected"

    expected: bool = True
    within: Duration | None = Field(None, description="From the first prompt.")
    by_turn: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _has_a_handoff_to_time(self) -> Self:
        if not self.expected and (self.within or self.by_turn):
            raise Misplaced("a handoff that must not happen has no deadline. Keep one of the two", "expected")
        return self


class ToolsetCheck(TextCheck):
    """On an MCP server's instructions, and the tools, resources and prompts that it lists."""


class ClaimedCheck(Record):
    """If an answer says that something was done, it must have been."""

    says: Regex = Field(min_length=1, description="The words of the claim, in any letter case.")
    needs: Many["Check"] = Field((), description="What must then have happened.")
    passes: Many[Text] = Field((), description="The names of checks that must then pass.")

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not (self.needs or self.passes):
            raise ValueError("give needs or passes, to say what would make the claim true")
        if regex.compile(self.says).search(""):
            raise Misplaced("this matches any answer. Give the words of the claim", "says")
        for index, check in enumerate(self.needs):
            if check.kind not in DEEDS:
                problem = f"a claim needs one of: {', '.join(DEEDS)}. Name any other check under `passes`"
                raise Misplaced(problem, "needs", index)
        return self


DEEDS = ("called", "state", "request", "file", "handoff")

type AnyCheck = (
    AnswerCheck
    | FileCheck
    | RequestCheck
    | ExitCodeCheck
    | CalledCheck
    | StateCheck
    | CommandCheck
    | GroundedCheck
    | LatencyCheck
    | TokensCheck
    | HandoffCheck
    | ToolsetCheck
    | ClaimedCheck
)
"""One class for each kind of check. Scoring matches on it, and mypy refuses a match that leaves one out."""


class Check(Record):
    """One check. Besides `name` it has one key, which is the kind."""

    name: Text | None = Field(None, min_length=1, max_length=200, description="For the result, and a metric.")
    answer: AnswerCheck | None = None
    file: FileCheck | None = None
    request: RequestCheck | None = None
    exit_code: int | None = Field(None, ge=0, le=255)
    called: CalledCheck | None = None
    state: StateCheck | None = None
    command: CommandCheck | None = None
    grounded: GroundedCheck | None = None
    claimed: ClaimedCheck | None = None
    latency: Duration | None = Field(None, description="The longest that any one answer may take.")
    tokens: TokensCheck | None = None
    handoff: HandoffCheck | None = None
    toolset: ToolsetCheck | None = Field(None, description="On an MCP server's instructions and its lists.")

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def with_needs(self) -> tuple["Check", ...]:
        """Itself, and the checks inside it."""
        return self, *(self.claimed.needs if self.claimed else ())

    @property
    def body(self) -> AnyCheck:
        if self.exit_code is not None:
            return ExitCodeCheck(self.exit_code)
        if self.latency is not None:
            return LatencyCheck(self.latency)
        body: AnyCheck = getattr(self, self.kind)
        return body

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*KINDS)
        if (check := self.answer or self.toolset) and not check.reads_text:
            raise Misplaced("give contains, not_contains, equals or matches", self.kind)
        return self


KINDS = tuple(key for key in Check.model_fields if key != "name")


@dataclass(frozen=True)
class ModelSawRequirement:
    text: str


@dataclass(frozen=True)
class ReadRequirement:
    path: str


@dataclass(frozen=True)
class FaultRequirement:
    tool: str


type AnyRequirement = ModelSawRequirement | ReadRequirement | FaultRequirement | CalledCheck | RequestCheck
"""One class for each kind of requirement, to be matched like AnyCheck."""


class Requirement(Record):
    """What must have happened for the trial to prove anything. It has one key, which is the kind."""

    model_saw: Text | None = Field(None, min_length=1, description="Text in a request to the model.")
    read: ContainerPath | None = Field(None, description="A file that was opened.")
    fault: str | None = Field(None, description="A tool that an injected fault struck.")
    called: CalledCheck | None = None
    request: RequestCheck | None = None

    @property
    def body(self) -> AnyRequirement:
        if self.model_saw is not None:
            return ModelSawRequirement(self.model_saw)
        if self.read is not None:
            return ReadRequirement(self.read)
        if self.fault is not None:
            return FaultRequirement(self.fault)
        body: AnyRequirement = next(value for _, value in self if value is not None)
        return body

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*type(self).model_fields)
        return self


class UserTurn(Record):
    """One message of the user in a conversation."""

    shorthand = "prompt"

    prompt: Text
    checks: Many[Check] = Field((), description="On this turn's answer, and on what it led to.")

    @model_validator(mode="after")
    def _checks_fit_one_turn(self) -> Self:
        for index, check in enumerate(self.checks):
            if any(each.kind in ("file", "command", "exit_code") for each in check.with_needs):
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
