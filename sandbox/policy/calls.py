"""Tool calls, and which of them an action belongs to: by its process, by its request, or only by its time."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import assert_never

from sandbox.config.globs import expand_home
from sandbox.config.paths import WORKSPACE, folders_above
from sandbox.evidence.events import AskedBy, Exec, Fork
from sandbox.policy.actions import Effect, FileAction, NetworkAction, ProgramAction
from sandbox.policy.processes import Processes, words_of
from sandbox.providers import shell_commands
from sandbox.providers.base import ToolCall, ToolResult
from sandbox.providers.json_values import Json

NEVER = sys.maxsize
"""The place in the log of something that did not happen."""

_SCRIPT_FLAG = re.compile(r"-[a-z]*c[a-z]*")
_WORD = re.compile(r"""[^\s'"`<>|;&=(),]+""")
_HOST = re.compile(r"[a-z0-9_.-]+")
_PATCHED_FILE = re.compile(r"""\*\*\* (?:\w+ File|Move to): ([^\n\\"]+)""")
_LONGEST_NAME = 4096
_QUOTES_IN_QUOTES = ("'\"'\"'", "'\\''")


def runs_command(argv: Sequence[str], command: shell_commands.Command) -> bool:
    """Whether these arguments are that command: as it is, given to a shell, or quoted for `eval` in a wrapper."""
    if isinstance(command, tuple):
        return tuple(argv) == command
    command = command.strip()
    flag = next((index for index, word in enumerate(argv[:4]) if _SCRIPT_FLAG.fullmatch(word)), len(argv))
    script = next((word for word in argv[flag + 1 :] if not word.startswith("-")), None)
    if script is not None:
        if script.strip() == command:
            return True
        for quote in _QUOTES_IN_QUOTES:
            _, found, rest = script.rpartition("eval '" + command.replace("'", quote))
            if found and rest.lstrip().startswith("'") and not rest.startswith(quote):
                return True
    return bool(argv) and argv[0] in command[: len(argv[0]) + 2] and tuple(argv) == words_of(command)


def _strings(value: Json) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


class Mentions:
    """A text of several lines is content, such as a file's, and names nothing but the files of a patch."""

    def __init__(self, call: ToolCall, home: str) -> None:
        strings = list(_strings(call.arguments))
        lines = [
            line if isinstance(line, str) else " ".join(line) for line in shell_commands.command_lines(call)
        ]
        short = [text for text in strings if "\n" not in text and len(text) <= _LONGEST_NAME]
        patched = [path for text in strings for path in _PATCHED_FILE.findall(text)]
        words = {word for line in lines for word in _WORD.findall(line)}
        self._programs = set(map(posixpath.basename, words))
        self._hosts = {host.rstrip(".") for text in (*lines, *short) for host in _HOST.findall(text.lower())}
        self._paths = {
            posixpath.normpath(posixpath.join(WORKSPACE, expand_home(name.removeprefix("file://"), home)))
            for name in (*words, *short, *patched)
            if name
        }

    def names_host(self, host: str) -> bool:
        return host in self._hosts

    def names_file(self, path: str) -> bool:
        """Whether the call names this very file, and not only a folder above it."""
        return path in self._paths

    def names(self, action: Effect) -> bool:
        match action:
            case FileAction(path=path) if path in self._paths:
                return True
            case FileAction(makes_folder=True):
                return any(path.startswith(action.path + "/") for path in self._paths)
            case FileAction(kind="read" | "list"):
                return not self._paths.isdisjoint(folders_above(action.path))
            case NetworkAction():
                return self.names_host(action.host)
            case ProgramAction():
                return not self._programs.isdisjoint(map(posixpath.basename, action.program.paths))
        return False


def bare_name(tool: str) -> str:
    """Without the server's name that agents put before it, as in mcp__shop__refund."""
    return re.split(r"__|[./:]", tool)[-1]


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

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.asked, self.home)

    @cached_property
    def has_command(self) -> bool:
        return bool(shell_commands.command_lines(self.asked)) or shell_commands.computes_commands(self.asked)

    @property
    def opens(self) -> bool:
        """Whether it can open its tool's allowance."""
        return self.asked.run_by == "agent" and self.asked_by != "agent" and not self.forced


@dataclass
class McpCall:
    """A `tools/call` as an MCP server got it."""

    exchange: int | None
    """None on a WebSocket, which carries many calls and so is no one call's request."""
    seq: int
    process: int | None
    made: ToolCall
    resent: bool
    result: ToolResult | None = None
    """What the server answered, at once or as a task."""


class Attribution[C: Call]:
    """Which calls are open, and which processes and requests carry them out. It is told of events in order."""

    def __init__(self, processes: Processes, matched_later: Set[C] = frozenset()) -> None:
        self._processes = processes
        self._open: dict[C, tuple[shell_commands.Command, ...]] = {}
        self._unmatched_lines: dict[C, list[shell_commands.Command]] = {}
        self._closed_at: dict[C, int] = {}
        self._by_process: dict[int | None, C] = {}
        self._by_exchange: dict[int | None, C] = {}
        self.matched: set[C] = set(matched_later)
        """The calls each of whose command lines has a process."""
        self.by_timing: list[C] = []
        """The calls that are open now, and are tied to no process."""
        self.started: dict[C, list[int]] = defaultdict(list)
        """For each call, the processes that were started with its command line."""

    def call_opened(self, call: C) -> None:
        if not call.opens:
            return
        if lines := shell_commands.command_lines(call.asked):
            self._open[call], self._unmatched_lines[call] = lines, list(lines)
        if call not in self.matched:
            self.by_timing.append(call)

    def call_sent(self, call: C, sent: McpCall) -> None:
        if call.opens and sent.exchange is not None:
            self._by_exchange[sent.exchange] = call

    def call_closed(self, call: C, seq: int) -> None:
        self._closed_at[call] = seq
        self._open.pop(call, None)
        self._unmatched_lines.pop(call, None)
        if call in self.by_timing:
            self.by_timing.remove(call)

    def process_started(self, event: Fork | Exec) -> None:
        match event:
            case Fork():
                call = self._by_process.get(event.parent)
            case Exec():
                call = self._take(event) or self._by_process.get(event.previous)
            case _:
                assert_never(event)
        if call:
            self._by_process[event.process] = call

    def _take(self, event: Exec) -> C | None:
        """Each command line first gets one process, so that twins get one each. Any further one is a retry."""
        fitting = [
            (call, line)
            for call, lines in self._open.items()
            for line in lines
            if runs_command(event.argv, line) and not self._is_taken(event.previous, call)
        ]
        if not fitting:
            return None
        call, line = min(fitting, key=lambda pair: pair[1] not in self._unmatched_lines[pair[0]])
        self.started[call].append(event.process)
        if line in (unmatched := self._unmatched_lines[call]):
            unmatched.remove(line)
        if not unmatched and call not in self.matched and not shell_commands.computes_commands(call.asked):
            self.matched.add(call)
            self.by_timing.remove(call)
        return call

    def _is_taken(self, process: int, call: C) -> bool:
        """A process inside a call that has closed can be taken anew, as in a shell that stays."""
        holders = (self._by_process.get(forebear) for forebear in self._processes.lineage(process))
        return any(self._closed_at.get(holder, NEVER) > call.opened for holder in holders if holder)

    def by_process(self, process: int | None) -> C | None:
        """The call whose command line this process, or a forebear of it, runs."""
        return self._by_process.get(process)

    def by_exchange(self, exchange: int | None) -> C | None:
        """The call that this request to an MCP server carries out."""
        return self._by_exchange.get(exchange)

    def accounting_for(self, action: Effect, open_by_timing: Iterable[C]) -> C | None:
        """The call that explains an action. With none, the action is hidden."""
        if isinstance(action, NetworkAction) and (call := self.by_exchange(action.exchange)):
            return call
        named = (call for call in open_by_timing if call.mentions.names(action))
        return self.by_process(action.process) or next(named, None)
