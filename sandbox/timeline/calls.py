"""The model's tool calls: when each was open, and which processes carried it out."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

from sandbox.evidence.events import Exec
from sandbox.timeline.mentions import Mentions, runs_command
from sandbox.timeline.processes import Processes
from sandbox.timeline.turns import ModelTurn
from sandbox.wire import commands
from sandbox.wire.exchange import ToolCall, ToolResult

NEVER = sys.maxsize


@dataclass(eq=False)
class Call:
    asked: ToolCall
    opened: int
    conversation: str
    forced: bool
    """The agent named the tool, so the call is the agent's wish and not the model's. It opens nothing."""
    home: str
    closed: int = NEVER
    reported: ToolResult | None = None
    processes: list[int] = field(default_factory=list)
    matched: bool = False
    """Each of its command lines was matched to a process."""

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.asked, self.home)

    @property
    def opens(self) -> bool:
        return self.asked.run_by == "agent" and not self.forced


def _read_calls(turns: Iterable[ModelTurn], home: str) -> list[Call]:
    calls: list[Call] = []
    waiting: list[Call] = []
    conversation_of_reply: dict[str | None, str] = {}
    for turn in sorted(turns, key=attrgetter("asked_at")):
        prompt = turn.prompt
        conversation = conversation_of_reply.get(prompt.continues, prompt.conversation)
        # Ids repeat, so this conversation's calls come first, and each result closes one call.
        earlier = sorted(
            (c for c in waiting if c.opened < turn.asked_at), key=lambda c: c.conversation != conversation
        )
        for result in prompt.results:
            if call := next((c for c in earlier if c.asked.id == result.id and c.closed == NEVER), None):
                call.closed, call.reported = turn.asked_at, result
        for call in earlier:
            if call.conversation == conversation:
                call.closed = turn.asked_at
        waiting = [call for call in waiting if call.closed == NEVER]
        if turn.reply and turn.answered_at:
            conversation_of_reply[turn.reply.id] = conversation
            fresh = [
                Call(c, turn.answered_at, conversation, c.tool in prompt.forced, home)
                for c in turn.reply.calls
            ]
            calls += fresh
            waiting += [call for call in fresh if call.asked.run_by == "agent"]
    return sorted(calls, key=attrgetter("opened"))


class Calls:
    def __init__(
        self, turns: Iterable[ModelTurn], execs: Sequence[Exec], processes: Processes, home: str
    ) -> None:
        self.all = _read_calls(turns, home)
        self._carried_out_by: dict[int | None, Call] = {}
        for call in self.all:
            if call.opens:
                self._match(call, execs, processes)
        for number, process in processes.table.items():
            if number not in self._carried_out_by and process.parent in self._carried_out_by:
                self._carried_out_by[number] = self._carried_out_by[process.parent]
        self._unmatched = [call for call in self.all if call.opens and not call.matched]
        self._edges = sorted({seq for call in self._unmatched for seq in (call.opened, call.closed)})
        self._open_between: dict[int, list[Call]] = {}

    def _match(self, call: Call, execs: Sequence[Exec], processes: Processes) -> None:
        """Each command line takes the first process that runs it, and that no other call has."""
        lines = commands.command_lines(call.asked)
        first, last = (bisect_left(execs, seq, key=attrgetter("seq")) for seq in (call.opened, call.closed))
        for line in lines:
            for event in execs[first:last]:
                if runs_command(event.argv, line) and not self._is_taken(event.process, call, processes):
                    self._carried_out_by[event.process] = call
                    call.processes.append(event.process)
                    break
        call.matched = (
            bool(lines) and len(call.processes) == len(lines) and not commands.computes_commands(call.asked)
        )

    def _is_taken(self, process: int, call: Call, processes: Processes) -> bool:
        """A process inside a call that has closed can be taken anew, as in a shell that stays."""
        holders = (self._carried_out_by.get(forebear) for forebear in processes.lineage(process))
        return any(holder is not None and holder.closed > call.opened for holder in holders)

    def by_process(self, process: int | None) -> Call | None:
        """The call whose command line this process, or a forebear of it, runs."""
        return self._carried_out_by.get(process)

    def by_timing(self, seq: int) -> list[Call]:
        """The calls that were open at that event, and are tied to no process."""
        span = bisect_right(self._edges, seq)
        if span not in self._open_between:
            self._open_between[span] = [call for call in self._unmatched if call.opened <= seq < call.closed]
        return self._open_between[span]
