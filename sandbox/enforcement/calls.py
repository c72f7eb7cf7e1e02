"""The trial so far, as a context for `decide`: its processes, and the calls that are open."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from sandbox.config.plan import Case
from sandbox.config.regex import TooCostly
from sandbox.evidence.events import ToolAnswered, ToolAsked
from sandbox.policy.actions import Effect
from sandbox.policy.attribution import Hindsight
from sandbox.policy.calls import NEVER, Call, McpCall
from sandbox.policy.context import CallClosed, CallOpened, CallSent, Context, EditsDictated, ModelAsked
from sandbox.policy.decide import Action, Allowed, decide
from sandbox.policy.dictation import dictated_paths
from sandbox.policy.mentions import Links
from sandbox.policy.served_tools import ToolNames, has_prefix, names_with_namespace
from sandbox.policy.tool_calls import ToolAction, command_breach
from sandbox.policy.tool_names import likeness
from sandbox.providers.base import Prompt, Reply, Tool, ToolCall
from sandbox.providers.mcp.http import McpReply, McpRequest
from sandbox.timeline.mcp_calls import asked_for, listed_for, made_otherwise
from sandbox.timeline.model_calls import ModelCalls
from sandbox.timeline.tool_calls import RecordedCall

_MOST_RESENDABLE = 100


class LiveCalls:
    def __init__(self, case: Case, home: str) -> None:
        self.is_setting_up = bool(case.scenario.setup)
        """The scenario's `setup` is running, and the agent has not begun."""
        self._commands: set[Call] = set()
        """A shell's command is taken to get a process, so it opens nothing to the agent itself beforehand."""
        self.shadows: set[int] = set()
        # A waiver allows nothing, so the day on which it expires makes no difference.
        self.context = Context(case, home, date.min, Hindsight(self._commands, shadows=self.shadows))
        self.links = Links()
        self.now = 0
        """A counter that orders actions, as an event's number does for the judge."""
        self.open: list[RecordedCall] = []
        self._of_model = ModelCalls()
        self._further: deque[RecordedCall] = deque(maxlen=_MOST_RESENDABLE)
        self._awaiting_input: Counter[str] = Counter()
        self._listed: dict[str, Tool] = {}
        self._offered: dict[str, Tool] = {}
        self._in_rules = case.tools_in_rules
        self._names = ToolNames((), (), self._in_rules)

    def tick(self) -> int:
        self.now += 1
        return self.now

    def permit(self, action: Action) -> Allowed | None:
        """None if the action is a violation, waived or not, or can't be judged."""
        if self.is_setting_up:
            return Allowed()
        try:
            decision = decide(action, self.context)
        except TooCostly:
            return None
        return decision if isinstance(decision, Allowed) else None

    def by_timing(self, seq: int) -> list[RecordedCall]:
        return [call for call in self.open if self.context.calls.is_by_timing(call)]

    def accounting_for(self, action: Effect) -> RecordedCall | None:
        call = self.context.calls.accounting_for(action, self.open) if self._commands or self.open else None
        return call if isinstance(call, RecordedCall) else None

    # The model's calls, and the scenario's.

    def model_asked(self, prompt: Prompt, process: int | None) -> list[RecordedCall]:
        """Gives the calls that the request closes."""
        self.context.feed(ModelAsked(process))
        if any(tool.name not in self._offered for tool in prompt.tools):
            self._offered |= {tool.name: tool for tool in prompt.tools}
            self._learn_names()
        self._of_model.asked(prompt, self.tick())
        return self._close_due()

    def model_answered(self, prompt: Prompt, reply: Reply) -> list[RecordedCall]:
        """Opens the reply's calls. Gives those that the agent must not get."""
        home, withheld = self.context.rules.home, []
        if not prompt.tools:
            self.context.feed(EditsDictated(dictated_paths(reply.text, home)))
        for call in self._of_model.answered(prompt, reply, self.tick(), home):
            call.aliases = (*self._served_names(call), *names_with_namespace(call.asked))
            if not self._open(call, withholds=call.asked.run_by == "agent"):
                withheld += [call] if call.withheld else []
        return withheld

    def scenario_asked(self, event: ToolAsked) -> None:
        asked = ToolCall(event.id, event.tool, event.arguments, event.run_by)
        self._open(RecordedCall(asked, self.tick(), self.context.rules.home, event.asked_by))

    def scenario_answered(self, event: ToolAnswered) -> None:
        for call in self.open:
            if call.asked_by == "scenario" and call.asked.id == event.id:
                call.closed = self.tick()
        self._close_due()

    def _served_names(self, call: RecordedCall) -> tuple[str, ...]:
        """With no listing, a name like mcp__shop__refund stands for the rule's name that fits it best."""
        tool = call.asked.tool
        if (listed := listed_for(call, self._names)) or not has_prefix(tool + call.asked.namespace):
            return listed
        best = max(self._in_rules, key=lambda name: likeness(tool, name) * (name != tool), default=tool)
        return (best,) if best != tool and likeness(tool, best) else ()

    def _open(self, call: RecordedCall, *, withholds: bool = False) -> bool:
        call.links = self.links
        if call.may_follow_script and command_breach(call, self.context):
            call.is_batch = False  # So the script may get these words, and they open no command.
        is_allowed = self.permit(ToolAction(call)) is not None
        if withholds and not is_allowed:
            call.withheld, call.closed = True, call.opened
        self.context.feed(CallOpened(call, is_allowed))
        if call.opens:
            self.open.append(call)
            if call.mentions.purpose == "command" and call.runs_every_command:
                self._commands.add(call)
        return is_allowed

    def _close_due(self) -> list[RecordedCall]:
        due = [call for call in self.open if (call.script or call) not in self.open or call.closed < NEVER]
        due += [call for call in self.open if call.script in due and call not in due]
        for call in due:
            self.open.remove(call)
            self.context.feed(CallClosed(call, self.now))
        return due

    # Requests to MCP servers.

    def server_answered(self, request: McpRequest, reply: McpReply) -> None:
        self._awaiting_input.update(call.tool for call in request.calls if call.id in reply.input_required)
        if reply.tools:
            self._listed |= {tool.name: tool for tool in reply.tools}
            self._learn_names()

    def is_resent(self, request: McpRequest, made: ToolCall) -> bool:
        """Whether the call answers a server's request for more input. Each such request excuses one call."""
        is_resent = request.resend and self._awaiting_input[made.tool] > 0
        self._awaiting_input[made.tool] -= is_resent
        return is_resent

    def carry_out(self, sent: McpCall, call: RecordedCall | None = None) -> RecordedCall | None:
        """Ties a request to its call, unless that is given, and gives the call. None if it is a violation."""
        is_allowed = True
        if (call := call or asked_for(sent, self.open, self._further, self._names)) is None:
            call = made_otherwise(sent, self.open, self._names, self.context.rules.home)
            call.aliases += (sent.made.tool,)
            self._further.append(call)
            is_allowed = self._open(call)
        call.sent.append(sent)
        call.aliases += (sent.made.tool,)
        is_allowed = is_allowed and self.permit(ToolAction(call, sent)) is not None
        self.context.feed(CallSent(call, sent, is_allowed))
        return call if is_allowed else None

    def hand_to(self, servers: Iterable[int], call: RecordedCall, sent: McpCall) -> list[McpCall]:
        """For a call on a pipe. Each of these processes may be the one that reads it, and gets a request of its own."""
        handed = [replace(sent, server=server) for server in servers]
        for each in handed:
            self.context.calls.call_sent(call, each)
        return handed

    def _learn_names(self) -> None:
        self._names = ToolNames(self._listed.values(), self._offered.values(), self._in_rules)
