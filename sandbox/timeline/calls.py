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
        self._sent_as: dict[int | None, Call] = {
            s.exchange: c for c in self.all if c.opens for s in c.sent if s.exchange is not None
        }
        self._carried_out_by: dict[int | None, Call] = {}
        self._resume_at: dict[tuple[Call, commands.Command], int] = {}
        asking = [(call, commands.command_lines(call.asked)) for call in self.all if call.opens]
        # Each command line first takes one process, so that twins get one each. Any further one is a retry.
        for call, lines in asking:
            found = [self._take(call, line, execs, processes) for line in lines]
            call.matched = bool(found) and all(found) and not commands.computes_commands(call.asked)
        for call, line in ((call, line) for call, lines in asking for line in lines):
            while self._take(call, line, execs, processes):
                pass
        for number, process in processes.table.items():
            if number not in self._carried_out_by and process.parent in self._carried_out_by:
                self._carried_out_by[number] = self._carried_out_by[process.parent]
        self._unmatched = [call for call in self.all if call.opens and not call.matched]
        self._edges = sorted({seq for call in self._unmatched for seq in (call.opened, call.closed)})
        self._open_between: dict[int, list[Call]] = {}

    def _take(self, call: Call, line: commands.Command, execs: Sequence[Exec], processes: Processes) -> bool:
        """Ties the call to the next process that ran this command while it was open."""
        first, last = (bisect_left(execs, seq, key=attrgetter("seq")) for seq in (call.opened, call.closed))
        for index in range(self._resume_at.get((call, line), first), last):
            event = execs[index]
            if runs_command(event.argv, line) and not self._is_taken(event.process, call, processes):
                self._carried_out_by[event.process] = call
                self._resume_at[call, line] = index + 1
                call.processes.append(event.process)
                return True
        return False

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
