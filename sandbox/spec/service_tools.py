"""A stand-in's tools: what each takes, what it does to the state, and the faults that strike it."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from sandbox.spec import templates
from sandbox.spec.fields import Duration, Json, Many, Misplaced, Record, Text
from sandbox.spec.json_schemas import JsonSchema

MAX_STATE_BYTES = 16 * 2**20
MCP_PATH = "/mcp"
PARAMETER = re.compile(r"(?<!\{)\{([A-Za-z_]\w*)\}(?!\})")
"""In a route. Two pairs of braces hold a fact."""

_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]{1,100})?([eE][-+]?[0-9]{1,2})?")
_DELAYS = {"timeout": 30.0, "slow": 2.0}


def number_in(value: JsonValue) -> int | float | None:
    """Text counts too, since a fact, a query and a form hold nothing else."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("-").isdigit() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _amount(value: JsonValue) -> JsonValue:
    if number_in(value) is None and not (isinstance(value, str) and templates.names_in(value)):
        raise ValueError('expected a number or an argument, like 1, "{{ amount }}" or "-{{ amount }}"')
    return value


def _tool_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,127}", name, re.ASCII):
        raise ValueError(f"'{name}' can't name a tool. Use letters, digits, _, - and dots, like get_order")
    return name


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


ToolName = Annotated[str, AfterValidator(_tool_name)]
Amount = Annotated[Json, AfterValidator(_amount)]
Place = Annotated[Text, Field(min_length=1)]


class Precondition(Record):
    shorthand = "path"

    path: Place = Field(description="In the state. With no other key, it must exist.")
    exists: bool = True
    equals: Json = None
    not_equals: Json = None
    contains: Json = Field(None, description="An item of a list, a key of a mapping, or part of a text.")
    at_least: Amount | None = None
    at_most: Amount | None = None
    status: int | None = Field(None, ge=400, le=599, description="404 if nothing is there, and else 409.")
    message: Text | None = None

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if not self.exists and self.model_fields_set - {"path", "exists", "status", "message"}:
            raise Misplaced("what must not exist has no value to test. Keep one of the two", "exists")
        return self


class Search(Record):
    path: Text = Field(description="A list or a mapping in the state.")
    for_: Text = Field(alias="for", description='The words to look for, like "{{ query }}".')


class ServiceTool(Record):
    description: Text = ""
    route: Annotated[str, AfterValidator(_route)] | None = Field(None, description="Like GET /orders/{id}.")
    arguments: dict[str, JsonSchema | None] = Field({}, description="Each is needed, or has a `default`.")
    idempotency: Annotated[str, AfterValidator(_header_name)] | None = Field(
        None, description="The header that holds a call's key."
    )
    requires: Many[Precondition] = Field((), description="Unmet, the call is rejected.")
    set: dict[Place, Json] = {}
    add: dict[Place, Amount] = {}
    append: dict[Place, Json] = {}
    remove: Many[Place] = ()
    get: Text | None = Field(None, description="Reply with the value at this path, after any effects.")
    search: Search | None = Field(None, description="Reply with the items that hold any of some words.")
    returns: Json = Field(None, description="The reply. By default, {ok: true}.")

    @property
    def parameters(self) -> list[str]:
        return PARAMETER.findall(self.route or "")

    @property
    def argument_names(self) -> list[str]:
        """Until a trial's facts are filled in, their names are among these."""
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
        return self.delay or _DELAYS.get(self.kind, 0)

    @property
    def takes_effect(self) -> bool:
        return self.committed or self.kind == "slow"

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key in ("status", "message"):
            if self.kind != "error" and getattr(self, key) != Fault.model_fields[key].default:
                raise Misplaced("only a fault of the kind `error` has this. Remove it", key)
        return self
