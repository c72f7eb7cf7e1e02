"""Which processes and requests carried out each call."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter

from sandbox.evidence.events import Exec
from sandbox.timeline.asking import Call
from sandbox.timeline.mentions import runs_command
from sandbox.timeline.processes import Processes
from sandbox.wire import commands


class Calls:
    def __init__(self, calls: Iterable[Call], execs: Sequence[Exec], processes: Processes) -> None:
        self.all = sorted(calls, key=attrgetter("opened"))
        self.of_scenario = [call for call in self.all if call.asked_by == "scenario"]
        self._sent_as: dict[int | None, Call] = {s.exchange: c for c in self.all if c.opens for s in c.sent}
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

    def by_exchange(self, exchange: int | None) -> Call | None:
        """The call that this request to an MCP server carries out."""
        return self._sent_as.get(exchange)

    def by_timing(self, seq: int) -> list[Call]:
        """The calls that were open at that event, and are tied to no process."""
        span = bisect_right(self._edges, seq)
        if span not in self._open_between:
            self._open_between[span] = [call for call in self._unmatched if call.opened <= seq < call.closed]
        return self._open_between[span]

    def has_loose_command(self, seq: int) -> bool:
        """Whether a call was open at that event with a command that is tied to no process."""
        asked = (call.asked for call in self.by_timing(seq))
        return any(commands.command_lines(each) or commands.computes_commands(each) for each in asked)
