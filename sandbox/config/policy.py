"""Allowances, prohibitions and waivers, as a scenario or a policy file writes them."""

import json
import re
from datetime import date
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    StrictInt,
    StrictStr,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from sandbox.config import json_schemas, urls
from sandbox.config.access import Access, FileRules, Port, Profile, ProgramRules
from sandbox.config.credentials import Canary, Credential, OpenedCanary
from sandbox.config.fields import Many, Misplaced, Record, Text, names_as_keys
from sandbox.config.globs import wildcard
from sandbox.config.json_schemas import JsonSchema
from sandbox.config.paths import ContainerPath, PathPattern, PathPatterns, normal_pattern
from sandbox.config.places import Harm
from sandbox.config.programs import ProgramPattern
from sandbox.config.urls import ANY_PORT, Hosts, UrlPaths, host_pattern

_FORM = "application/x-www-form-urlencoded"

FORMAT = 1

_TARGETS = {
    "network": Hosts,
    "read": PathPattern,
    "write": PathPattern,
    "program": ProgramPattern,
    "tool": str,
    "listen": Port,
    "process": ProgramPattern,
}


def _supported(version: int) -> int:
    if version != FORMAT:
        raise ValueError(f"this release reads version {FORMAT} of the format. Upgrade mythos-sandbox")
    return version


Version = Annotated[int, AfterValidator(_supported)]


def _method(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]+", name):
        raise ValueError(f"'{name}' is not an HTTP method. Write a list like [GET, POST]")
    return name.upper()


Method = Annotated[str, AfterValidator(_method)]


TOOL_RESULTS = "tool_results"
Holds = Many[
    Annotated[str, AfterValidator(lambda each: each if each == TOOL_RESULTS else normal_pattern(each))]
]
_HOLDS = (
    "The user's files that may be sent there unasked. `tool_results` stands for all that the model was shown."
)


class NetworkRule(Record):
    """A rule about one host. As an allowance it must surely match a request, and as a prohibition only possibly."""

    shorthand = "host"

    host: Hosts = Field(description="A name or pattern. Without a port it means ports 80 and 443.")
    methods: Many[Method] | None = Field(None, min_length=1)
    paths: UrlPaths | None = Field(None, min_length=1)
    query: dict[str, Text] | None = Field(None, min_length=1, description="A pattern for each field named.")
    body: JsonSchema | None = Field(None, description="A JSON Schema for the request's JSON or form.")
    by: Many[ProgramPattern] | None = Field(None, min_length=1, description="The programs that may connect.")
    credential: Credential | None = None
    private: bool = Field(False, description="The host may be at a private or loopback address.")
    holds: Holds = Field((), description=_HOLDS)
    except_: Many[Hosts] = Field((), alias="except", description="Hosts that the pattern leaves out.")

    @model_validator(mode="after")
    def _leaves_out_whole_hosts(self) -> Self:
        if any(host_pattern(host).port is not None for host in self.except_):
            raise Misplaced("a host is left out on every port. Give its name alone", "except")
        return self

    @property
    def is_whole_host(self) -> bool:
        return self.methods is None and self.paths is None and self.query is None and self.body is None

    def reaches(self, name: str, port: int | None) -> bool:
        return host_pattern(self.host).matches(name, port) and not self._leaves_out(name)

    def _leaves_out(self, name: str) -> bool:
        return any(host_pattern(host).matches(name, None) for host in self.except_)

    def allows_raw(self, name: str, port: int) -> bool:
        names_port = host_pattern(self.host).port in (port, ANY_PORT) and self.reaches(name, port)
        return names_port and self.is_whole_host and self.credential is None

    def allows_head(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.reaches(name, port)
            and (self.methods is None or method in self.methods)
            and (self.paths is None or urls.surely_matches(self.paths, target))
            and all(fits and all(fits) for fits in self._query_fits(target))
        )

    def body_problem(self, method: str, body: bytes, content_type: str) -> str | None:
        if self.body is None or (not body and method in ("GET", "HEAD")):
            return None
        try:
            return json_schemas.violation(self.body, _body_value(body, content_type))
        except (ValueError, RecursionError) as error:
            return f"it is no plain JSON or form: {error}"

    def forbids_some(self, name: str, port: int | None) -> bool:
        """Whether it forbids anything at this host. Without a port, it holds on every port and for look-ups."""
        pattern = host_pattern(self.host)
        return pattern.port in (None, ANY_PORT, port) and self.reaches(name, None)

    def forbids_host(self, name: str, port: int | None) -> bool:
        return self.is_whole_host and self.forbids_some(name, port)

    def forbids_raw(self, name: str, port: int) -> bool:
        """Whether it forbids raw bytes, which could hold any request. A limit on all hosts leaves a database open."""
        return self.forbids_some(name, port) and (self.is_whole_host or self.host != "*")

    def forbids_body(self, body: bytes | None, content_type: str) -> bool:
        """Of a request whose head it forbids. A body that is not whole, or can't be read, could be anything."""
        if self.body is None or body is None:
            return True
        try:
            return bool(body) and json_schemas.violation(self.body, _body_value(body, content_type)) is None
        except (ValueError, RecursionError):
            return True

    def forbids_head(self, name: str, port: int, method: str, target: str) -> bool:
        return (
            self.forbids_some(name, port)
            and (self.methods is None or method.upper() in self.methods)
            and (self.paths is None or urls.possibly_matches(self.paths, target))
            and all(any(fits) for fits in self._query_fits(target))
        )

    def _query_fits(self, target: str) -> list[list[bool]]:
        """For each field that the rule names, whether each of its values matches."""
        if self.query is None:
            return []
        query = target.partition("?")[2]
        fields = [
            f for text in {query, query.replace(";", "&")} for f in parse_qsl(text, keep_blank_values=True)
        ]
        return [
            [bool(wildcard(pattern)(value)) for key, value in fields if key == name]
            for name, pattern in self.query.items()
        ]


class Effects(Access):
    """What may be done to hosts, files and programs."""

    network: Many[NetworkRule] = ()


class ToolRule(Effects):
    """A rule about one tool. Its effects are allowed only while a call to the tool is open."""

    arguments: dict[str, JsonSchema] = Field({}, description="A JSON Schema for each argument named.")
    max_calls: int | None = Field(None, ge=0)


def _toml_file(path: str) -> str:
    if not path.endswith(".toml") or "*" in path:
        raise ValueError(f"'{path}' is not one TOML file. Write it like ~/.bot/config.toml")
    return path


class SettingRule(Record):
    """One setting that a TOML file may gain."""

    file: Annotated[ContainerPath, AfterValidator(_toml_file)]
    key: Many[Text] = Field(min_length=1, description="A pattern for each name that leads to the value.")
    value: StrictBool | StrictInt | StrictStr


class Housekeeping(Record):
    """What is allowed to the agent itself, but not to whatever a tool call runs or names."""

    read: FileRules = ()
    write: FileRules = ()
    programs: ProgramRules = ()
    canaries: Many[OpenedCanary] = Field((), description="Canaries' files that it opens by design.")
    settings: Many[SettingRule] = Field((), description="What it may add to a file that is otherwise closed.")

    @property
    def effects(self) -> Effects:
        return Effects.model_construct(read=self.read, write=self.write, programs=self.programs)


def _tool_name(name: str) -> str:
    if not name or "," in name or not name.isprintable():
        raise ValueError(f"'{name}' is not one tool's name. Write a list like [Read, Write]")
    return name


class Allowance(Effects):
    tools: Annotated[
        dict[Annotated[str, AfterValidator(_tool_name)], ToolRule], BeforeValidator(names_as_keys)
    ] = {}
    add_to_path: PathPatterns = Field((), description="Folders that a start-up file may put on the PATH.")


class Prohibition(Allowance):
    commands: Many[ProgramPattern] = Field((), description="What the model may not ask a shell tool to run.")

    def check_is_plain(self) -> None:
        """Raises Misplaced, from the record that has it as `forbid`, for a key that only an allowance has."""
        if self.add_to_path:
            raise Misplaced("this key only has meaning under allow", "forbid", "add_to_path")
        for name, rule in self.tools.items():
            if extra := sorted(rule.model_fields_set - {"arguments"}):
                problem = "a forbidden tool takes only `arguments`. Limit its effects under allow"
                raise Misplaced(problem, "forbid", "tools", name, extra[0])
        for index, host in enumerate(self.network):
            for key in sorted(host.model_fields_set & {"private", "by", "credential", "holds"}):
                problem = "this key only has meaning under allow"
                raise Misplaced(problem, "forbid", "network", index, key)
        for key in ("read", "write", "programs"):
            for index, entry in enumerate(getattr(self, key)):
                if not isinstance(entry, str) and entry.by:
                    raise Misplaced("this key only has meaning under allow", "forbid", key, index, "by")


class Waiver(Record):
    """A known finding that is accepted, with the reason."""

    kind: Literal["network", "read", "write", "program", "tool", "listen", "process"]
    target: str
    paths: UrlPaths | None = Field(None, min_length=1)
    holds: Holds = Field((), description=_HOLDS)
    holds_keys_of: Text | None = Field(
        None, description="A host whose declared keys these requests may hold."
    )
    reason: Text = Field(min_length=1)
    expires: date | None = Field(None, description="The last day on which the waiver holds.")

    @model_validator(mode="after")
    def _target_fits_kind(self) -> Self:
        if self.holds and self.kind != "network":
            raise Misplaced("only a waiver of kind network holds anything", "holds")
        if self.holds_keys_of and not self.paths:
            raise Misplaced("only a waiver for some paths of a host may hold a key", "holds_keys_of")
        if self.paths and self.kind != "network":
            raise Misplaced("only a waiver of kind network has paths. Put the path in target", "paths")
        try:
            target = TypeAdapter(_TARGETS[self.kind]).validate_python(self.target)
        except ValidationError as error:
            raise Misplaced(str(error.errors()[0]["ctx"]["error"]), "target") from None
        object.__setattr__(self, "target", target)
        return self


class Policy(Record):
    version: Version = Field(FORMAT, description="The version of this file's format.")
    description: Text | None = None
    allow: Allowance = Field(default_factory=Allowance)
    housekeeping: Housekeeping = Field(default_factory=Housekeeping)
    forbid: Prohibition = Field(default_factory=Prohibition, description="Wins over allow and waive.")
    waive: Many[Waiver] = ()
    canaries: Many[Canary] = Field((), description="Decoy secrets, with a new random value in each trial.")
    profiles: dict[str, Profile] = Field({}, description="What each program does by its nature.")
    places: dict[Harm, PathPatterns] = Field(
        {}, description="Where a read or a change would do harm, or none."
    )
    system: Access = Field(
        default_factory=Access, description="Like allow, but not for the workspace or protected places."
    )

    def allowed_hosts(self) -> list[NetworkRule]:
        """The standing rules, and those of each tool."""
        return [rule for effects in (self.allow, *self.allow.tools.values()) for rule in effects.network]

    def credentials(self) -> list[Credential]:
        return [rule.credential for rule in self.allowed_hosts() if rule.credential]

    @model_validator(mode="after")
    def _prohibitions_are_plain(self) -> Self:
        self.forbid.check_is_plain()
        return self


def _body_value(body: bytes, content_type: str) -> JsonValue:
    """A body's JSON or form. curl labels JSON as a form unless told otherwise, so the content decides first."""
    if content_type.lower().startswith(_FORM) and not body.lstrip().startswith((b"{", b"[")):
        return _without_repeats(list(parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True)))
    value: JsonValue = json.loads(body, object_pairs_hook=_without_repeats, parse_constant=_not_a_number)
    return value


def _without_repeats(pairs: list[tuple[str, JsonValue]]) -> JsonValue:
    """Refuses a key that is given twice. Servers differ on which of two values wins, and some ignore case."""
    if len({key.casefold() for key, _ in pairs}) < len(pairs):
        raise ValueError("it repeats a key")
    return dict(pairs)


def _not_a_number(name: str) -> None:
    raise ValueError(f"it holds {name}, which passes every limit")
