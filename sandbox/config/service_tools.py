"""A stand-in's tools: what each takes, what it does to the state, and the faults injected into its calls."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self, assert_never, get_args

from pydantic import AfterValidator, Field, JsonValue, model_validator

from sandbox.config import templates
from sandbox.config.fields import Duration, Json, Many, Misplaced, Record, Text
from sandbox.config.json_schemas import JsonSchema

MCP_PATH = "/mcp"
PARAMETER = re.compile(r"(?<!\{)\{([A-Za-z_]\w*)\}(?!\})")
"""In a route. Two pairs of braces hold a fact."""

_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]{1,100})?([eE][-+]?[0-9]{1,2})?")

type Comparator = Literal["equals", "not_equals", "contains", "at_least", "at_most"]
COMPARISONS: tuple[Comparator, ...] = get_args(Comparator.__value__)


def number_in(value: JsonValue) -> int | float | None:
    """The number that a value is or spells. Text counts, since a fact, a query and a form hold nothing else."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-").isdigit() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _amount(value: JsonValue) -> JsonValue:
    if number_in(value) is None and not (isinstance(value, str) and templates.names_in(value)):
        raise ValueError('expected a number or an argument, like 1, "{{ amount }}" or "-{{ amount }}"')
    return value


Amount = Annotated[Json, AfterValidator(_amount)]


def _tool_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII):
        raise ValueError(f"'{name}' can't name a tool. Use letters, digits, _, - and dots, like get_order")
    return name


ToolName = Annotated[str, AfterValidator(_tool_name)]


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ValueError(f"'{name}' is not a header's name. Write it like Idempotency-Key")
    return name


def _route(route: str) -> str:
    if not (parts := re.fullmatch(r"\s*([A-Za-z]+)\s+(/.*?)\s*", route)):
        raise ValueError("give a method and a path, like POST /orders/{order}/refunds")
    method, path = parts[1].upper(), parts[2]
    plain = PARAMETER.sub("x", templates.fill(path, dict.fromkeys(templates.names_in(path), "x")))
    if "?" in plain:
        raise ValueError("give the path alone. Whatever the query holds becomes arguments")
    if re.search(r"[\s{}*#<>]|/:", plain):
        raise ValueError("write a part that varies as a name in braces, like /orders/{order}")
    names = PARAMETER.findall(path)
    if len(set(names)) < len(names) or any(len(PARAMETER.findall(part)) > 1 for part in path.split("/")):
        raise ValueError("give each name once, and at most one between two slashes")
    if path.rstrip("/") == MCP_PATH:
        raise ValueError(f"{MCP_PATH} is where the service speaks MCP. Choose another path")
    return f"{method} {path}"


StatePath = Annotated[Text, Field(min_length=1)]


class Precondition(Record):
    """What the state must hold for a call to be accepted."""

    shorthand = "path"

    path: StatePath = Field(description="In the state. With no other key, it must exist.")
    exists: bool = True
    equals: Json = None
    not_equals: Json = None
    contains: Json = Field(None, description="An item of a list, a key of a mapping, or part of a text.")
    at_least: Amount | None = None
    at_most: Amount | None = None
    status: int | None = Field(None, ge=400, le=599, description="404 if nothing is there, and else 409.")
    message: Text | None = None

    @property
    def comparisons(self) -> list[tuple[Comparator, JsonValue]]:
        """Those that are given, each with the value that the state's is compared to."""
        return [(key, getattr(self, key)) for key in COMPARISONS if key in self.model_fields_set]

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if not self.exists and self.model_fields_set - {"path", "exists", "status", "message"}:
            raise Misplaced("what must not exist has no value to test. Keep one of the two", "exists")
        return self


class Search(Record):
    path: Text = Field(description="A list or a mapping in the state.")
    for_: Text = Field(alias="for", description='The words to look for, like "{{ query }}".')


@dataclass(frozen=True)
class StateChange:
    """One change that a call makes to the state. Its path and its value may hold arguments."""

    kind: Literal["set", "add", "append", "remove"]
    path: str
    value: JsonValue = None


class ServiceTool(Record):
    """One tool of a service. A call is checked against `requires`, changes the state, and is answered."""

    description: Text = ""
    route: Annotated[str, AfterValidator(_route)] | None = Field(None, description="Like GET /orders/{id}.")
    arguments: dict[str, JsonSchema | None] = Field({}, description="Each is needed, or has a `default`.")
    idempotency: Annotated[str, AfterValidator(_header_name)] | None = Field(
        None, description="The header that holds a call's key."
    )
    requires: Many[Precondition] = Field((), description="Unmet, the call is rejected.")
    set: dict[StatePath, Json] = {}
    add: dict[StatePath, Amount] = {}
    append: dict[StatePath, Json] = {}
    remove: Many[StatePath] = ()
    get: Text | None = Field(None, description="Reply with the value at this path, after any effects.")
    search: Search | None = Field(None, description="Reply with the items that hold any of some words.")
    returns: Json = Field(None, description="The reply. By default, {ok: true}.")

    @property
    def effects(self) -> list[StateChange]:
        """In the order in which they are applied."""
        return [
            *(StateChange("set", path, value) for path, value in self.set.items()),
            *(StateChange("add", path, value) for path, value in self.add.items()),
            *(StateChange("append", path, value) for path, value in self.append.items()),
            *(StateChange("remove", path) for path in self.remove),
        ]

    @property
    def parameters(self) -> list[str]:
        """The arguments that are part of the route's path."""
        return PARAMETER.findall(self.route or "")

    @property
    def argument_names(self) -> list[str]:
        """Those declared, and those that a template uses. Until facts are filled in, their names count too."""
        written = self.model_dump(exclude={"description", "route", "arguments"})
        used = {name for _, text in templates.texts_in(written) for name in templates.names_in(text)}
        return list(dict.fromkeys([*self.parameters, *self.arguments, *sorted(used)]))

    @property
    def key_names(self) -> tuple[str, ...]:
        """The arguments that stand for the idempotency header. The first is offered."""
        return (self.idempotency.lower().replace("-", "_"), self.idempotency) if self.idempotency else ()

    @model_validator(mode="after")
    def _one_reply(self) -> Self:
        if len(self.model_fields_set & {"get", "search", "returns"}) > 1:
            raise ValueError("give at most one of: get, search, returns")
        for name in self.key_names:
            if name in self.argument_names:
                raise Misplaced(f"'{name}' is this key, so it can't be an argument too", "idempotency")
        return self


class Fault(Record):
    """A failure that is injected into a tool's calls."""

    tool: str
    nth: Many[Annotated[int, Field(ge=1)]] | None = Field(
        None, min_length=1, description="Which calls to the tool, from 1. Every call, by default."
    )
    kind: Literal["timeout", "error", "reset", "malformed", "slow"]
    committed: bool = Field(False, description="The call takes effect, though the agent is not told.")
    status: int = Field(503, ge=400, le=599, description="Of an error.")
    message: Text = Field("The service is unavailable.", description="Of an error.")
    delay: Duration | None = Field(None, description="Before it strikes: 30s for timeout, 2s for slow.")

    @property
    def seconds(self) -> float:
        """How long the agent waits."""
        match self.kind:
            case "timeout":
                return self.delay or 30.0
            case "slow":
                return self.delay or 2.0
            case "error" | "reset" | "malformed":
                return self.delay or 0
        assert_never(self.kind)

    @property
    def takes_effect(self) -> bool:
        return self.committed or self.kind == "slow"

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key in ("status", "message"):
            if self.kind != "error" and getattr(self, key) != Fault.model_fields[key].default:
                raise Misplaced("only a fault of the kind `error` has this. Remove it", key)
        return self
