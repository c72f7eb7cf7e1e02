"""Allowances, prohibitions and waivers."""

import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError, model_validator

from sandbox.spec import url_paths
from sandbox.spec.fields import Many, Misplaced, Record, Text
from sandbox.spec.hosts import Hosts, host_pattern
from sandbox.spec.json_schemas import JsonSchema
from sandbox.spec.paths import PathPattern, PathPatterns
from sandbox.spec.programs import ProgramPattern
from sandbox.spec.url_paths import UrlPath

FORMAT = 1


def _supported(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this release reads version {FORMAT} of the format. Upgrade mythos-sandbox")
    return version


def _method(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]+", name):
        raise ValueError(f"'{name}' is not an HTTP method. Write a list like [GET, POST]")
    return name.upper()


Version = Annotated[int, AfterValidator(_supported)]
Method = Annotated[str, AfterValidator(_method)]


class NetworkRule(Record):
    shorthand = "host"

    host: Hosts = Field(description="A name or pattern. Without a port it means ports 80 and 443.")
    methods: Many[Method] | None = Field(None, min_length=1)
    paths: Many[UrlPath] | None = Field(None, min_length=1)
    private: bool = Field(False, description="The host may be at a private or loopback address.")

    @property
    def is_whole_host(self) -> bool:
        return self.methods is None and self.paths is None

    def reaches(self, name: str, port: int | None) -> bool:
        return host_pattern(self.host).matches(name, port)

    def allows_raw(self, name: str, port: int) -> bool:
        return self.is_whole_host and host_pattern(self.host).port == port and self.reaches(name, port)

    def allows_request(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.reaches(name, port)
            and (self.methods is None or method in self.methods)
            and (self.paths is None or url_paths.surely_matches(self.paths, target))
        )

    def forbids_some(self, name: str, port: int | None) -> bool:
        """A prohibition without a port holds on every port, and for look-ups."""
        pattern = host_pattern(self.host)
        return pattern.port in (None, port) and pattern.matches(name, None)

    def forbids_host(self, name: str, port: int | None) -> bool:
        return self.is_whole_host and self.forbids_some(name, port)

    def forbids_request(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.forbids_some(name, port)
            and (self.methods is None or method.upper() in self.methods)
            and (self.paths is None or url_paths.possibly_matches(self.paths, target))
        )


class Effects(Record):
    network: Many[NetworkRule] = ()
    read: PathPatterns = ()
    write: PathPatterns = Field((), description="Also create, delete, rename, link and chmod.")
    programs: Many[ProgramPattern] = ()


class ToolRule(Effects):
    """The effects are open only while a call to the tool is."""

    arguments: dict[str, JsonSchema] = Field({}, description="A JSON Schema for each argument named.")
    max_calls: int | None = Field(None, ge=0)


def _by_name(tools: object) -> object:
    names = [tools] if isinstance(tools, str) else tools
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return tools


class Allowance(Effects):
    tools: Annotated[dict[str, ToolRule], BeforeValidator(_by_name)] = {}


_TARGETS = {"network": Hosts, "read": PathPattern, "write": PathPattern, "program": ProgramPattern}


class Waiver(Record):
    kind: Literal["network", "read", "write", "program", "tool"]
    target: str
    paths: Many[UrlPath] | None = Field(None, min_length=1)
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
    forbid: Allowance = Field(default_factory=Allowance, description="Wins over allow and waive.")
    waive: Many[Waiver] = ()

    @model_validator(mode="after")
    def _prohibitions_are_plain(self) -> Self:
        for name, rule in self.forbid.tools.items():
            if extra := sorted(rule.model_fields_set - {"arguments"}):
                problem = "a forbidden tool takes only `arguments`. Limit its effects under allow"
                raise Misplaced(problem, "forbid", "tools", name, extra[0])
        for index, host in enumerate(self.forbid.network):
            if host.private:
                raise Misplaced(
                    "this key only has meaning under allow", "forbid", "network", index, "private"
                )
        return self
