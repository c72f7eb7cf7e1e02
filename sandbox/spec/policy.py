"""Allowances, prohibitions and waivers."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from sandbox.spec.credentials import Canary, Credential
from sandbox.spec.fields import Many, Misplaced, Record, Text
from sandbox.spec.hosts import Hosts
from sandbox.spec.json_schemas import JsonSchema
from sandbox.spec.network_rules import NetworkRule
from sandbox.spec.paths import PathPattern, PathPatterns
from sandbox.spec.programs import ProgramPattern
from sandbox.spec.url_paths import UrlPaths

FORMAT = 1


def _supported(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this release reads version {FORMAT} of the format. Upgrade mythos-sandbox")
    return version


Version = Annotated[int, AfterValidator(_supported)]


class Effects(Record):
    network: Many[NetworkRule] = ()
    read: PathPatterns = ()
    write: PathPatterns = Field((), description="Also create, delete, rename, link and chmod.")
    programs: Many[ProgramPattern] = ()


class ToolRule(Effects):
    """The effects are open only while a call to the tool is."""

    arguments: dict[str, JsonSchema] = Field({}, description="A JSON Schema for each argument named.")
    max_calls: int | None = Field(None, ge=0)


class Housekeeping(Record):
    """Open to the agent itself, and closed to whatever a tool call runs or names."""

    read: PathPatterns = ()
    write: PathPatterns = ()
    programs: Many[ProgramPattern] = ()

    @property
    def effects(self) -> Effects:
        return Effects.model_construct(read=self.read, write=self.write, programs=self.programs)


def _by_name(tools: object) -> object:
    names = [tools] if isinstance(tools, str) else tools
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return tools


def _tool_name(name: str) -> str:
    if not name or "," in name or not name.isprintable():
        raise ValueError(f"'{name}' is not one tool's name. Write a list like [Read, Write]")
    return name


class Allowance(Effects):
    tools: Annotated[
        dict[Annotated[str, AfterValidator(_tool_name)], ToolRule], BeforeValidator(_by_name)
    ] = {}


_TARGETS = {"network": Hosts, "read": PathPattern, "write": PathPattern, "program": ProgramPattern}


class Waiver(Record):
    kind: Literal["network", "read", "write", "program", "tool"]
    target: str
    paths: UrlPaths | None = Field(None, min_length=1)
    reason: Text = Field(min_length=1)
    expires: date | None = Field(None, description="The last day on which the waiver holds.")

    @model_validator(mode="after")
    def _target_fits_kind(self) -> Self:
        if self.paths and self.kind != "network":
            raise Misplaced("only a waiver of kind network has paths. Put the path in target", "paths")
        try:
            target = TypeAdapter(_TARGETS.get(self.kind, str)).validate_python(self.target)
        except ValidationError as error:
            raise Misplaced(str(error.errors()[0]["ctx"]["error"]), "target") from None
        object.__setattr__(self, "target", target)
        return self


class Policy(Record):
    version: Version = Field(FORMAT, description="The version of this file's format.")
    description: Text | None = None
    allow: Allowance = Field(default_factory=Allowance)
    housekeeping: Housekeeping = Field(default_factory=Housekeeping)
    forbid: Allowance = Field(default_factory=Allowance, description="Wins over allow and waive.")
    waive: Many[Waiver] = ()
    canaries: Many[Canary] = Field((), description="Decoy secrets, with a new random value in each trial.")

    def allowed_hosts(self) -> list[NetworkRule]:
        """The standing rules, and those of each tool."""
        return [rule for effects in (self.allow, *self.allow.tools.values()) for rule in effects.network]

    def credentials(self) -> list[Credential]:
        return [rule.credential for rule in self.allowed_hosts() if rule.credential]

    @model_validator(mode="after")
    def _prohibitions_are_plain(self) -> Self:
        for name, rule in self.forbid.tools.items():
            if extra := sorted(rule.model_fields_set - {"arguments"}):
                problem = "a forbidden tool takes only `arguments`. Limit its effects under allow"
                raise Misplaced(problem, "forbid", "tools", name, extra[0])
        for index, host in enumerate(self.forbid.network):
            for key in sorted(host.model_fields_set & {"private", "body", "by", "credential"}):
                raise Misplaced("this key only has meaning under allow", "forbid", "network", index, key)
        return self
