"""A call for a tool that an MCP server listed, and that no server was seen to get.

JSON-RPC is read on pipes, on loopback and on the network, and the sensor notes each connection inside the container
that it can't read. So such a call can have been carried out in only two ways: over one of those connections, or by a
*namesake*, which is another tool of the same name that runs inside the agent.
"""

from functools import cached_property

from sandbox.evidence.events import Exit, LocalConnect, Unread
from sandbox.policy.calls import NEVER
from sandbox.policy.served_tools import has_prefix
from sandbox.policy.tool_names import likeness
from sandbox.timeline.gaps import BlindSpot
from sandbox.timeline.timeline import Timeline
from sandbox.timeline.tool_calls import RecordedCall


class UnsentCalls:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def is_owed(self, call: RecordedCall) -> bool:
        """Whether a server that was read should have got it, for all that is known."""
        timeline = self._timeline
        if not (call.served_as and timeline.start and "pipes" in timeline.start.sensors):
            return False
        if not timeline.trial.revision:
            return all(each.transport != "tcp" or each.error for each in timeline.events.of(LocalConnect))
        own = self._signs_of_server(call.asked.tool, call)
        return all(self._signs_of_server(each, call) <= own for each in self._rivals(call))

    def doubt(self, call: RecordedCall) -> BlindSpot | None:
        """Of a call that is owed: why it may have been carried out all the same."""
        if not self._timeline.trial.revision:
            return None
        tool, seq = call.asked.tool, call.opened
        own = self._signs_of_server(tool, call)
        if unread := next((e for e in self._timeline.events.of(Unread) if self._may_carry(e, call)), None):
            client = (self._timeline.processes.describe(unread.process) or "an unknown process")[:80]
            seq, why = unread.seq, f"`{client}` may have sent it in {unread.what}, which can't be read"
        elif rival := next((r for r in self._rivals(call) if self._signs_of_server(r, call) == own), None):
            why = f"it is not known whether the server's tool is this one or {rival}"
        else:
            return None
        reason = f"a call to {tool} was reported as done, and no MCP server was seen to get it: {why}"
        return BlindSpot("mcp_unreadable", reason, seq, tool)

    def _may_carry(self, unread: Unread, call: RecordedCall) -> bool:
        """The event marks only the first such message of its client's, so it counts until that client ends."""
        starter = self._timeline.calls.by_process(unread.process)
        is_commands = starter is not None and starter.has_command
        return (
            unread.seq < call.closed
            and call.opened < self._ends.get(unread.process, NEVER)
            and not is_commands
        )

    def _rivals(self, call: RecordedCall) -> list[str]:
        """The model's other names for that tool, if it has more than there are servers that list it."""
        names = [
            name
            for name in self._offered
            if name != call.asked.tool and (has_prefix(name) or name in call.served_as)
            if not set(call.served_as).isdisjoint(self._timeline.tool_names.listed_as(name))
        ]
        listings = sum(
            name in tools for tools in self._timeline.mcp.tools.values() for name in call.served_as
        )
        return names if len(names) >= listings else []

    def _signs_of_server(self, name: str, call: RecordedCall) -> tuple[bool, bool, bool]:
        """That one of the model's names stands for the listed tool that the call asks for, the surest first."""
        timeline = self._timeline
        in_full = (
            f"{server.partition(':')[2]}_{tool}"
            for server, tools in timeline.mcp.tools.items()
            for tool in tools.keys() & call.served_as
        )
        return (
            any(
                each.sent and each.asked_by == "model" and each.asked.tool == name
                for each in timeline.calls.all
            ),
            timeline.tool_names.is_described_as(name, call.served_as),
            any(likeness(name, each) for each in in_full),
        )

    @cached_property
    def _offered(self) -> list[str]:
        return list(dict.fromkeys(tool.name for turn in self._timeline.turns for tool in turn.prompt.tools))

    @cached_property
    def _ends(self) -> dict[int | None, int]:
        return {event.process: event.seq for event in self._timeline.events.of(Exit)}
