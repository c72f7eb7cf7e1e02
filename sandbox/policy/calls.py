"""Tool calls: as the model asked for them, and as an MCP server got them."""

import sys
from dataclasses import dataclass, field
from functools import cached_property

from sandbox.config.plan import REVISION
from sandbox.evidence.events import AskedBy
from sandbox.policy.actions import NetworkAction
from sandbox.policy.asked_commands import CommandLine
from sandbox.policy.mentions import Links, Mentions
from sandbox.providers import shell_commands
from sandbox.providers.base import ToolCall, ToolResult

NEVER = sys.maxsize
"""The place in the log of something that did not happen."""


@dataclass(eq=False)
class Call:
    asked: ToolCall
    opened: int
    home: str
    asked_by: AskedBy = "model"
    forced: bool = False
    """The agent named the tool, so the call is the agent's wish and not the model's."""
    process: int | None = None
    """Of a call that the agent made unasked."""
    piped: bool = False
    """Of a call that the agent made unasked: it went to a server inside the container."""
    aliases: tuple[str, ...] = ()
    """An MCP tool has one name at its server, and often another for the model."""
    script: "Call | None" = None
    """The call whose code made this one."""
    links: Links = field(default_factory=Links)
    led_to: set[str] = field(default_factory=set)
    """Hosts that it does not name, but that a redirect or a page led to, or that the call was handed on to."""
    withheld: bool = False
    """The enforcer kept it from the agent."""
    revision: int = REVISION
    is_batch: bool | None = None
    """Whether its `ambiguous_list` ran as several commands. While that is not known, it is read both ways."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.asked.tool, *self.aliases)))

    @cached_property
    def ambiguous_list(self) -> tuple[str, ...]:
        return shell_commands.ambiguous_list(self.asked) if self.revision >= 2 else ()

    @property
    def may_follow_script(self) -> bool:
        """Whether its `ambiguous_list` begins with a script. A forbidden command there may be only an argument."""
        return any(map(shell_commands.is_script, self.ambiguous_list[:1]))

    @cached_property
    def _batch(self) -> list[tuple[str, str | None]]:
        return shell_commands.batch(self.asked) if self.revision else []

    @property
    def commands(self) -> tuple[shell_commands.Command, ...]:
        """Those that it spells out."""
        if not (items := self.ambiguous_list):
            return tuple(line for line, _ in self._batch) or shell_commands.command_lines(self.asked)
        if self.is_batch is None:
            return (items, *items)
        return items if self.is_batch else (items,)

    @cached_property
    def lines(self) -> tuple[CommandLine, ...]:
        computed = [None] if shell_commands.computes_commands(self.asked) else []
        return tuple(map(CommandLine, (*self.commands, *computed)))

    @cached_property
    def folders(self) -> list[str | None]:
        """The working folders that it gives for its commands. None for one that only running its script tells."""
        shared = shell_commands.folders_asked(self.asked)
        own = [folder or next(iter(shared), None) for _, folder in self._batch]
        return own if any(own) else shared

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.asked, self.lines, self.home, self.links, self.revision)

    @property
    def has_command(self) -> bool:
        return bool(self.lines)

    @property
    def runs_every_command(self) -> bool:
        return shell_commands.runs_every_command(self.asked)

    @property
    def opens(self) -> bool:
        """Whether it can open its tool's allowance."""
        return (
            self.asked.run_by == "agent" and self.asked_by != "agent" and not (self.forced or self.withheld)
        )


@dataclass(eq=False)
class McpCall:
    """A `tools/call` as an MCP server got it."""

    exchange: int | None
    """None on a pipe or a WebSocket, which carries many calls and so is no one call's request."""
    seq: int
    process: int | None
    made: ToolCall
    resent: bool
    result: ToolResult | None = None
    """What the server answered, at once or as a task."""
    is_task: bool = False
    """The result may have come only after the agent had reported."""
    piped: bool = False
    server: int | None = None
    """The process that answers on that pipe."""
    answered_at: int = NEVER
    """Of a call on a pipe."""
    relays: "McpCall | None" = None
    """The request that this one only passes on."""
    is_withheld: bool = False
    """Its batch went on without it."""


class ProviderFetch(NetworkAction, kw_only=True):
    """A request that the model's provider was told to make."""

    call: Call | None = None
    """The call that named the URL."""
