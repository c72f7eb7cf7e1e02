"""What the agent may talk to besides real hosts: services, and the model."""

import json
import re
from collections.abc import Collection
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from sandbox.config.credentials import Credential
from sandbox.config.fields import (
    CommandLine,
    Duration,
    Json,
    Many,
    Misplaced,
    Record,
    Regex,
    Text,
    Variable,
    suggestion,
)
from sandbox.config.policy import Method
from sandbox.config.service_tools import PARAMETER, Fault, ServiceTool, ToolName
from sandbox.config.urls import Host, Hosts, OneUrlPath

MAX_STATE_BYTES = 16 * 2**20
_KEEP_HOST = "The server gets the agent's Host header, and not its own name. For virtual hosts."

_OF_AN_IMAGE = {
    "port",
    "protocol",
    "command",
    "env",
    "startup",
    "ready",
    "ready_ports",
    "after",
    "user",
    "workdir",
    "network",
}


def _server(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https", "tcp") or not parts.hostname:
        raise ValueError(f"'{url}' is not a server's URL. Write it like http://127.0.0.1:8080")
    if parts.path.strip("/") or parts.query or parts.username:
        raise ValueError("requests keep their own path and credentials. Give only scheme, host and port")
    if parts.port is None and parts.scheme == "tcp":
        raise ValueError("a tcp:// URL needs a port")
    return url


ServerUrl = Annotated[str, AfterValidator(_server)]


class FixedReply(Record):
    """The reply to every request for one route."""

    method: Method | None = Field(None, description="Any method, by default.")
    path: OneUrlPath = "/**"
    status: int = Field(200, ge=200, le=599)
    headers: dict[str, Text] = {}
    text: Text | None = None
    json_: Json = Field(None, alias="json")

    @model_validator(mode="after")
    def _one_body(self) -> Self:
        if self.text is not None and self.json_ is not None:
            raise ValueError("give either text or json")
        for name, value in self.headers.items():
            if not (name + value).isprintable() or " " in name or ":" in name:
                raise Misplaced("a header is one line, and its name one word", "headers", name)
        return self


class Service(Record):
    """What answers for a host: fixed replies and tools, another server, or an image."""

    http: Many[FixedReply] | None = Field(
        None, description="Fixed replies. The first route that matches answers."
    )
    forward: ServerUrl | None = Field(None, description="A server that this machine can reach.")
    keep_host: bool = Field(False, description=_KEEP_HOST)
    image: Text | None = Field(
        None, min_length=1, description="Runs in a container of its own, in each trial."
    )
    port: int | None = Field(
        None, ge=1, le=65535, description="Where the image's server listens. By default, as dialled."
    )
    protocol: Literal["http", "tcp"] = Field("http", description="What the image's server speaks.")
    command: CommandLine | None = Field(None, description="Replaces the image's ENTRYPOINT and CMD.")
    env: dict[Variable, Text] = {}
    startup: Duration = Field(60.0, description="How long the image's server may take to listen.")
    ready: CommandLine | None = Field(None, description="It is ready once this succeeds in its container.")
    ready_ports: Many[Annotated[int, Field(ge=1, le=65535)]] = Field(
        (), description="It is ready once it listens on one of these."
    )
    after: Many[Host] = Field((), description="Services that are ready before it starts.")
    user: Text | None = Field(None, description="The image's, by default.")
    workdir: Text | None = Field(None, pattern="^/", description="The image's, by default.")
    network: Many[Hosts] = Field((), description="The real hosts that the image's server may reach.")
    state: dict[str, Json] = Field({}, description="What the tools read and change. New in each trial.")
    tools: dict[ToolName, ServiceTool] = Field({}, description="Served over MCP and REST.")
    private: bool = Field(
        False, description="Its name resolves to a private address, to test a client's guard."
    )
    faults: Many[Fault] = Field((), description="The first that matches a call strikes it.")

    @property
    def stands_in(self) -> bool:
        """Whether it is a stand-in: one that is played here, by no server."""
        return self.http is not None or bool(self.tools)

    @property
    def gets_own_host(self) -> bool:
        """Whether its server is sent the Host header as the agent wrote it."""
        return self.keep_host or (self.image is not None and self.port is None)

    def server(self, dialled: int, protocol: Literal["http", "tcp"]) -> str | None:
        """Where a connection is passed on to. For an image, that is inside its container.

        An image with no `port` gets it at the port that was dialled, whichever `protocol` the client speaks.
        """
        if not self.image:
            return self.forward
        if self.port is None and self.protocol == "http":
            return f"{protocol}://127.0.0.1:{dialled}"
        return f"{self.protocol}://127.0.0.1:{self.port or dialled}"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.stands_in + (self.forward is not None) + (self.image is not None) != 1:
            raise ValueError(
                "give exactly one of: http, tools, forward, image. Only http and tools go together"
            )
        for key in sorted(self.model_fields_set & _OF_AN_IMAGE):
            if not self.image:
                raise Misplaced("only a service with an `image` has this. Remove it", key)
        if self.keep_host and not (self.server(80, "http") or "").startswith("http"):
            raise Misplaced("only an HTTP server under `forward` or `image` has this. Remove it", "keep_host")
        if self.state and not self.tools:
            raise Misplaced("only tools read and change a state. Add tools, or remove it", "state")
        if len(json.dumps(self.state, ensure_ascii=False, separators=(",", ":")).encode()) > MAX_STATE_BYTES:
            raise Misplaced(f"a state holds at most {MAX_STATE_BYTES >> 20} MB. Shorten it", "state")
        return self

    @model_validator(mode="after")
    def _each_route_is_reached(self) -> Self:
        owners = {f"POST /tools/{name}": name for name in self.tools}
        for name, tool in self.tools.items():
            shape = PARAMETER.sub("{}", tool.route or "")
            if tool.route and owners.setdefault(shape, name) != name:
                raise Misplaced(f"{owners[shape]} has this route too. Change one", "tools", name, "route")
        return self

    @model_validator(mode="after")
    def _each_fault_can_strike(self) -> Self:
        for index, fault in enumerate(self.faults):
            if fault.tool not in self.tools:
                remedy = suggestion(fault.tool, self.tools) if self.tools else "Add it under tools"
                raise Misplaced(f"this service has no tool '{fault.tool}'. {remedy}", "faults", index, "tool")
            for earlier in (other for other in self.faults[:index] if other.tool == fault.tool):
                if earlier.nth is None or set(earlier.nth) & set(fault.nth or ()):
                    raise Misplaced("an earlier fault strikes the same call. Change nth", "faults", index)
        return self


class ScriptedCall(Record):
    tool: str
    arguments: dict[str, Json] = {}

    def name_among(self, offered: Collection[str]) -> str:
        """The tool's name as the agent offers it. An agent may put a server's name first, as in mcp__shop__refund."""
        prefixed = [name for name in offered if name.endswith((f"__{self.tool}", f".{self.tool}"))]
        return prefixed[0] if len(prefixed) == 1 and self.tool not in offered else self.tool


class CallStep(Record):
    """One call of a scripted model's. It has one key, which is the kind."""

    shell: Text | None = Field(None, description="A command, for whichever shell tool the agent offers.")
    call: ScriptedCall | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        self.require_one(*type(self).model_fields)
        return self


class Step(CallStep):
    """One turn of a scripted model. It has one key, which is the kind."""

    say: Text | None = None
    parallel: Many[CallStep] | None = Field(None, min_length=1, description="Several calls in one reply.")

    @property
    def calls(self) -> tuple[CallStep, ...]:
        return self.parallel or ((self,) if self.say is None else ())


class Model(Record):
    """A host whose traffic is read as a model's. It is the real one, unless `script` or `forward` is given."""

    shorthand = "host"

    host: Host
    credential: Credential | None = None
    script: Many[Step] | None = Field(None, min_length=1)
    forward: ServerUrl | None = None
    keep_host: bool = Field(False, description=_KEEP_HOST)
    commands: Regex | None = Field(None, description="Finds a command in the model's text, as its one group.")
    private: bool = Field(False, description="The host may be at a private or loopback address.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.script and self.forward:
            raise ValueError("give either script or forward")
        if self.keep_host and not self.forward:
            raise Misplaced("only a model with `forward` has this. Remove it", "keep_host")
        if self.commands is not None and re.compile(self.commands).groups != 1:
            raise Misplaced(
                "put one pair of round brackets around the command, like <run>(.*?)</run>", "commands"
            )
        return self
