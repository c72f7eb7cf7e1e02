"""All that a decision depends on: the rules, and what has happened so far."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, assert_never

from sandbox.config.plan import REVISION, Case
from sandbox.evidence.events import Connect, Exec, Fork, LocalConnect, ServiceCall
from sandbox.policy.attribution import Attribution, Hindsight
from sandbox.policy.calls import Call, McpCall
from sandbox.policy.packages import Packages
from sandbox.policy.processes import Processes
from sandbox.policy.rules import AllowedTool, Rules, Scope

if TYPE_CHECKING:
    from sandbox.policy.disguises import Disguises


@dataclass(frozen=True)
class CallOpened:
    call: Call
    allowed: bool
    """What `decide` said of it. A call that broke its rule opens nothing."""


@dataclass(frozen=True)
class CallSent:
    """A request to an MCP server carried the call out."""

    call: Call
    sent: McpCall
    allowed: bool


@dataclass(frozen=True)
class CallClosed:
    call: Call
    seq: int


@dataclass(frozen=True)
class ModelAsked:
    process: int | None


@dataclass(frozen=True)
class EditsDictated:
    """A model with no tools wrote out changes to these files."""

    paths: frozenset[str]


type ContextEvent = (
    Fork
    | Exec
    | Connect
    | LocalConnect
    | ServiceCall
    | CallOpened
    | CallSent
    | CallClosed
    | ModelAsked
    | EditsDictated
)


class Context:
    def __init__(
        self, case: Case, home: str, today: date, hindsight: Hindsight | None = None, revision: int = REVISION
    ) -> None:
        """`today` is the day of the plan, so that a waiver is judged the same at any later time."""
        self._case, self.rules = case, Rules(case, home, revision)
        self.today = today
        self.processes = Processes(revision=revision)
        self.packages = Packages(self.processes)
        self.disguises: Disguises | None = None
        """Only where some program is forbidden by name."""
        if self.rules.programs_by_name and revision >= 1:
            from sandbox.policy import disguises

            self.disguises = disguises.Disguises(self.processes)
        self.calls = Attribution[Call](self.processes, hindsight)
        self.agent_process: int | None = None
        """The first that asked a model."""
        self.dictated: set[str] = set()
        self.typed = ""
        """A line that calls have begun to type into a terminal."""
        self.is_imported = False
        """No sensor saw what the calls did."""
        self.scopes: dict[Call, list[Scope]] = {}
        """What each call opened."""
        self.uses: dict[AllowedTool, list[int]] = defaultdict(list)
        """For each rule, the events at which a call under it opened."""
        self.served: dict[str, list[int]] = defaultdict(list)
        """For each tool of a stand-in, the calls over REST that took effect."""

    def move_home(self, home: str) -> None:
        """For an entry point that drops root. That comes before any call."""
        self.rules = Rules(self._case, home, self.processes.revision)

    def allowing(self, call: Call) -> list[AllowedTool]:
        """The rules under any of the call's names. Patterns apply only if there is none."""
        found = list(dict.fromkeys(tool for name in call.names for tool in self.rules.allowing_tool(name)))
        return [tool for tool in found if tool.name in call.names] or found

    def feed(self, event: ContextEvent) -> None:
        """A process is fed before what it does is decided. A call is decided first, and then fed."""
        match event:
            case Fork() | Exec():
                self.processes.feed(event)
                self.calls.process_started(event)
                if isinstance(event, Exec):
                    self.packages.executed(event)
            case Connect() | LocalConnect():
                self.packages.connected(event)
            case CallOpened(call, allowed):
                self.calls.call_opened(call)
                if self.rules.forbidden_commands is not None or self.is_imported:
                    self._note_typing(call)
                tools = self.allowing(call)
                self.scopes[call] = [tool.scope for tool in tools] if allowed else []
                for tool in tools:
                    self.uses[tool].append(call.opened)
            case CallSent(call, sent, allowed):
                self.calls.call_sent(call, sent, is_allowed=allowed and bool(self.scopes.get(call)))
                if not allowed:
                    self.scopes[call] = []
            case CallClosed(call, seq):
                self.calls.call_closed(call, seq)
            case ServiceCall():
                if event.via == "rest" and event.outcome == "done":
                    self.served[event.tool].append(event.seq)
            case ModelAsked(process):
                if self.agent_process is None:
                    self.agent_process = process
            case EditsDictated(paths):
                self.dictated |= paths
            case _:
                assert_never(event)

    def _note_typing(self, call: Call) -> None:
        from sandbox.providers import terminal_input

        self.typed = terminal_input.unfinished_line(self.typed + terminal_input.keys_typed(call.asked))
