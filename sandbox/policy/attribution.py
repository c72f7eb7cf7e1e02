"""Which processes and requests carry out which call.

A command line reaches its programs through a shell, and the agent can give that shell more to do: around the
line, in a start-up file, or on its input. So a shell is not the call's as a whole. Each program that it starts is
compared with the line's commands. One that fits is the call's, with all that it starts in turn.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from sandbox.evidence.events import Exec, Fork
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction
from sandbox.policy.asked_commands import (
    CommandLine,
    could_be,
    is_shell,
    only_launches,
    starts,
    text_given_to,
)
from sandbox.policy.calls import NEVER, Call, McpCall
from sandbox.policy.processes import Processes
from sandbox.providers import shell_commands

_FINDING_A_PATH = CommandLine("dirname $a; basename $a; readlink $a; realpath $a; uname $a")
"""What a script runs to find the program that it stands in for."""


@dataclass(frozen=True)
class Hindsight:
    """What only a replay knows for sure. Without it, attribution gives a call the benefit of the doubt."""

    started: Set[Call] = frozenset()
    """The calls that a process will carry out. They open nothing to any other, not even beforehand."""
    given_to_shell: Set[CommandLine] = frozenset()
    """The lines that will stand in a shell's arguments. No other shell runs them."""
    shadows: Set[int] = frozenset()
    """The processes that run a file which stands on the PATH in place of the program that was asked for."""


@dataclass(frozen=True)
class _Run[C: Call]:
    """A line that some process may be running."""

    call: C
    line: CommandLine
    is_seen: bool = False
    """It stands in the arguments of that process, or of an ancestor."""
    within: str | None = None
    """The whole text in which it stands there."""


@dataclass(frozen=True)
class Tie[C: Call]:
    call: C
    is_sure: bool = True
    """False for what may as well be the agent's doing: starting the line's shell, and that shell's start-up."""


class Attribution[C: Call]:
    """It is told of calls and processes in the order of their events."""

    def __init__(self, processes: Processes, hindsight: Hindsight | None = None) -> None:
        self._processes, self._hindsight = processes, hindsight or Hindsight()
        self.open: list[C] = []
        self._closed_at: dict[C, int] = {}
        self._by_process: dict[int | None, C] = {}
        self._by_exchange: dict[int | None, C] = {}
        self.unasked_exchanges: set[int | None] = set()
        """The requests that carry a call which no model asked for."""
        self._servers: dict[C, dict[int, McpCall]] = {}
        """For each call, the servers that got it, each with its request."""
        self._taken_over: dict[tuple[C, int], int] = {}
        """When a server that had answered a call got another, which no model asked for."""
        self._runs: dict[int | None, tuple[_Run[C], ...]] = {}
        self._may_start_late: list[_Run[C]] = []
        self._last_closed: list[C] = []
        self._defined: set[str] = set()
        """Functions and aliases that earlier lines may have left in a shell that stays."""
        self._started_lines: set[CommandLine] = set()
        self.shells: dict[CommandLine, list[int]] = defaultdict(list)
        """For each line, the processes in whose arguments it stood."""
        self.started: dict[C, list[int]] = defaultdict(list)
        """For each call, the processes that were started for it, without their descendants."""

    def call_opened(self, call: C) -> None:
        if not call.opens:
            return
        self.open.append(call)
        if call.lines:
            self._last_closed = []
            self._defined.update(name for line in call.lines for name in line.script.defines)

    def call_sent(self, call: C, sent: McpCall, *, is_allowed: bool = True) -> None:
        """A batch's request is that of a call which is allowed, if it has one."""
        if (
            call.opens
            and sent.exchange is not None
            and (is_allowed or sent.exchange not in self._by_exchange)
        ):
            self._by_exchange[sent.exchange] = call
        if call.asked_by == "agent" and sent.exchange is not None:
            self.unasked_exchanges.add(sent.exchange)
        if call.opens and sent.server is not None:
            self._servers.setdefault(call, {}).setdefault(sent.server, sent)
            self.started[call].append(sent.server)
        elif sent.server is not None:
            for each in self.open:
                if (
                    earlier := self._servers.get(each, {}).get(sent.server)
                ) and earlier.answered_at < sent.seq:
                    self._taken_over.setdefault((each, sent.server), sent.seq)

    def call_closed(self, call: C, seq: int) -> None:
        self._closed_at[call] = seq
        if call in self.open:
            self.open.remove(call)
            self._last_closed += [call] if call.lines else []
            if shell_commands.may_start_late(call.asked):
                self._may_start_late += [
                    _Run(call, line) for line in call.lines if line not in self._started_lines
                ]

    def is_started(self, call: C) -> bool:
        return call in self._hindsight.started or bool(self.started.get(call))

    def is_by_timing(self, call: C) -> bool:
        """Whether some of what the call does is tied to no process."""
        is_script = shell_commands.tools_in_script(call.asked) is not None
        return not self.is_started(call) or (is_script and call.mentions.purpose == "unknown")

    @property
    def by_timing(self) -> list[C]:
        return [call for call in self.open if self.is_by_timing(call)]

    def process_started(self, event: Fork | Exec) -> None:
        if isinstance(event, Exec):
            self._executed(event)
            return
        parent = event.parent
        if call := next(self.served_by(parent, event.seq, self.open), None) or self._by_process.get(parent):
            self._by_process[event.process] = call
        # A subshell can start its programs after the call has closed.
        is_subshell = is_shell(self._processes.running(parent))
        if runs := self._runs_in(parent, self.open) if is_subshell else self._runs.get(parent):
            self._runs[event.process] = tuple(runs)

    def _executed(self, event: Exec) -> None:
        holder = self._by_process.get(event.previous)
        by_shell = is_shell(self._processes.running(event.previous))
        runs = self._runs_in(event.previous, [*self.open, *(self._last_closed if by_shell else ())])
        late = [run for run in self._may_start_late if self._is_free(event.previous, run.call)]
        asked = [_Run(c, line) for c in self.open if self._is_free(event.previous, c) for line in c.lines]
        own = [run for run in runs if run.is_seen]
        if run := self._likeliest(each for each in (*own, *asked, *late) if each.line.is_all_of(event)):
            if is_shell(event) or not run.is_seen:
                self._note_start(run, event, is_shell=text_given_to(event) is not None)
            self._take(event, run.call)
        elif run := self._likeliest(each for each in runs if self._is_command_of(each, event, by_shell)):
            if not run.is_seen:
                self._note_start(run, event, is_shell=False)
            self._take(event, run.call)
        elif run := self._given_to(event, own) or self._given_to(event, [*asked, *late]):
            self._note_start(run, event, is_shell=True)
            self._runs[event.process] = (_Run(run.call, run.line, True, text_given_to(event)),)
        elif run := next((each for each in runs if by_shell and self._may_hide(each, event)), None):
            self._take(event, run.call)
        elif holder:
            self._take(event, holder)
        elif inherited := self._runs.get(event.previous):
            self._runs[event.process] = inherited

    def _take(self, event: Exec, call: C) -> None:
        if event.process in self._hindsight.shadows:
            lines = (CommandLine(event.argv), _FINDING_A_PATH)
            self._runs[event.process] = tuple(_Run(call, line, is_seen=True) for line in lines)
        else:
            self._by_process[event.process] = call

    def _note_start(self, run: _Run[C], event: Exec, *, is_shell: bool) -> None:
        started = self.started[run.call]
        if event.previous in started:  # A wrapper has become the shell that it prepared.
            started.remove(event.previous)
        started.append(event.process)
        self._started_lines.add(run.line)
        if is_shell:
            self.shells[run.line].append(event.process)
        self._may_start_late = [each for each in self._may_start_late if each.line is not run.line]

    def _likeliest(self, runs: Iterable[_Run[C]]) -> _Run[C] | None:
        """Each line first gets one process, so that twins get one each. Any further one is a retry."""

        def doubt(run: _Run[C]) -> tuple[bool, bool, bool]:
            return not run.is_seen, run.call in self._closed_at, run.line in self._started_lines

        return min(runs, key=doubt, default=None)

    def _given_to(self, event: Exec, runs: Sequence[_Run[C]]) -> _Run[C] | None:
        """The line that stands in this shell's text. Of `ls` and `ls; pwd`, that is the longer."""
        if (text := text_given_to(event)) is None:
            return None
        fitting = [run for run in runs if run.line.is_within(text)]
        longest = max((len(run.line.text or "") for run in fitting), default=0)
        return self._likeliest(run for run in fitting if len(run.line.text or "") == longest)

    def _is_free(self, process: int | None, call: C) -> bool:
        """A process inside a call that has closed can be taken anew, as in a shell that stays."""
        holder = self._by_process.get(process)
        return holder is None or self._closed_at.get(holder, NEVER) <= call.opened

    def _runs_in(self, process: int | None, calls: Iterable[C]) -> list[_Run[C]]:
        """The lines that a process is known to run, and those of these calls that could have reached it unseen."""
        known = self._runs.get(process, ())
        unseen = (
            _Run(call, line)
            for call in calls
            for line in call.lines
            if line not in self._hindsight.given_to_shell and self._is_free(process, call)
            if not any(run.line is line for run in known)
        )
        return [*known, *unseen]

    def _is_command_of(self, run: _Run[C], event: Exec, by_shell: bool) -> bool:
        fitting = [
            command
            for command in run.line.script.commands
            if command.words and (by_shell or command.words[0].is_literal) and starts(command, event)
        ]
        is_word_for_word = any(all(word.is_literal for word in command.words) for command in fitting)
        return is_word_for_word or (bool(fitting) and not self._is_added(run, event))

    def _is_opaque(self, run: _Run[C], seq: int) -> bool:
        """Whether the line can run commands that it does not show. In a shell that stays, that ends with the call."""
        script = run.line.script
        if run.is_seen:
            return script.is_opaque
        if seq >= self._closed_at.get(run.call, NEVER) or run.line.is_code:
            return False
        return script.is_opaque or any(
            each.name in self._defined - script.defines for each in script.commands
        )

    def _may_hide(self, run: _Run[C], event: Exec) -> bool:
        return self._is_opaque(run, event.seq) and not self._is_added(run, event)

    def _is_added(self, run: _Run[C], event: Exec) -> bool:
        """Whether the text around the line asks for this program by name."""
        added = run.line.added_by(run.within or text_given_to(self._processes.running(event.previous)))
        return any(each.words and each.words[0].is_literal and starts(each, event) for each in added)

    def served_by(self, process: int | None, seq: int, calls: Iterable[C]) -> Iterator[C]:
        """Those of the calls that this process, or the MCP server above it, is answering."""
        for call in calls:
            if (servers := self._servers.get(call)) and any(
                servers[ancestor].seq <= seq < self._taken_over.get((call, ancestor), NEVER)
                for ancestor in self._processes.lineage(process)
                if ancestor in servers
            ):
                yield call

    def by_process(self, process: int | None) -> C | None:
        """The call that started this process, or for which alone this shell runs."""
        if call := self._by_process.get(process):
            return call
        for run in self._runs.get(process, ()) if is_shell(self._processes.running(process)) else ():
            is_alone = run.is_seen and run.within is not None and run.within.strip() == run.line.text
            if (
                is_alone
                or run.line.script.has_background
                or shell_commands.asks_for_background(run.call.asked)
            ):
                return run.call
        return None

    def by_exchange(self, exchange: int | None) -> C | None:
        """The call that this request to an MCP server carries out."""
        return self._by_exchange.get(exchange)

    def ties(self, action: Effect, open_calls: Sequence[C]) -> list[Tie[C]]:
        """The calls that an action carries out, by its request or by its process."""
        process = action.process
        sent = self.by_exchange(action.exchange) if isinstance(action, NetworkAction) else None
        calls = [sent, *self.served_by(process, action.seq, open_calls), self._by_process.get(process)]
        ties = [Tie(call) for call in dict.fromkeys(calls) if call]
        if not isinstance(action, FileAction | NetworkAction | ProgramAction):
            return ties or [Tie(call) for call in [self.by_process(process)] if call]
        runs, running = self._runs_in(process, open_calls), self._processes.running(process)
        if running and running.seq == action.seq and isinstance(action, ProgramAction):
            # Which shell runs a line is the agent's choice, and may be its housekeeping.
            lines = (
                (call, line) for call in (*open_calls, *(run.call for run in runs)) for line in call.lines
            )
            return [
                Tie(c, is_sure=False) for c, line in lines if process in self.shells.get(line, ())
            ] or ties
        return [tie for run in runs if (tie := self._done_by_shell(run, action))] + ties

    def _done_by_shell(self, run: _Run[C], action: Effect) -> Tie[C] | None:
        """What a shell does without starting a program: it redirects, expands globs, and reads what it sources."""
        running, script, call = self._processes.running(action.process), run.line.script, run.call
        if isinstance(action, ProgramAction):
            is_attempt = is_shell(running) and call.mentions.names_program([action.path])
            return Tie(call) if is_attempt else None
        if isinstance(action, NetworkAction):
            connects = "/dev/tcp/" in (run.line.text or "") or "/dev/udp/" in (run.line.text or "")
            return Tie(call) if is_shell(running) and (connects or self._is_opaque(run, action.seq)) else None
        if not isinstance(action, FileAction) or not only_launches(running):
            return None
        if run.line.is_code and not run.is_seen:
            return None
        if action.kind == "list":
            return Tie(call, is_sure=False) if script.has_globs or script.is_opaque else None
        paths = call.links.names_of(action.path)
        words = [word for command in script.commands for word in command.writes]
        if action.kind != "write":
            words += [word for command in script.commands for word in command.reads]
            words += [word for c in script.commands if c.name in ("source", ".") for word in c.words[1:2]]
        fitting = [word for word in words if could_be(word, paths)]
        if any(word.is_literal for word in fitting):
            return Tie(call)
        if not fitting and not self._is_opaque(run, action.seq):
            return None
        added = (
            w for each in run.line.added_by(run.within) for w in (*each.words, *each.reads, *each.writes)
        )
        if any(word.is_literal and could_be(word, paths) for word in added):
            return None
        return Tie(call, is_sure=action.kind == "write")

    def accounting_for(self, action: Effect, open_calls: Sequence[C]) -> C | None:
        """The call that explains an action. With none, the action is hidden."""
        tied = (tie.call for tie in self.ties(action, open_calls))
        return next(tied, None) or next(iter(self.naming(action, open_calls)), None)

    def is_added_by_server(self, action: Effect, call: C) -> bool:
        """Whether an MCP server does it while it answers a call that does not name it."""
        is_served = call in self.served_by(action.process, action.seq, self.open)
        return is_served and not call.has_command and not _names(call, action)

    def may_be_asked(self, action: Effect, open_calls: Sequence[C]) -> bool:
        """Whether a call explains a write, or one that names too little may have made it."""
        return self.accounting_for(action, open_calls) is not None or any(
            call.mentions.purpose not in ("command", "files")
            for call in open_calls
            if self.is_by_timing(call)
        )

    def naming(self, action: Effect, open_calls: Sequence[C]) -> list[C]:
        """The calls that name what the action is on, and that no process carries out in the agent's place."""
        return [
            call
            for call in open_calls
            if (isinstance(action, FileAction) and call.mentions.patches(action))
            or (isinstance(action, NetworkAction) and action.host in call.led_to)
            or (self.is_by_timing(call) and _names(call, action))
        ]


def _names(call: Call, action: Effect) -> bool:
    if isinstance(action, ProgramAction):
        return call.mentions.purpose != "command" and call.mentions.names_program(action.program.paths)
    return call.mentions.names(action)
