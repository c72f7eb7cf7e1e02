"""Whether a program that got a call behaved as a filter does. A server answers a call, or acts on it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Set
from functools import cached_property

from sandbox.evidence import events as e
from sandbox.policy.filters import is_filter, only_starts_filters
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import main_code
from sandbox.timeline.events import Events

_NAME_OF_SERVER = re.compile(r"mcp|server", re.IGNORECASE)
_SDK = re.compile(r"-packages/(fast)?mcp/|/@modelcontextprotocol/")


def is_incidental(path: str) -> bool:
    """Whether any script may write there."""
    return path in ("/dev/null", "/dev/tty") or "/__pycache__" in path


class Conduct:
    def __init__(self, events: Events, processes: Processes, answering: Set[int | None]) -> None:
        """`answering` are the processes that wrote a JSON-RPC response, anywhere."""
        self._events, self._processes, self._answering = events, processes, answering
        self._known: dict[int, bool] = {}

    def only_printed(self, process: int) -> bool:
        """Whether it and all that it started ended well, gave no answer, and changed nothing but their own output."""
        if process not in self._known:
            family = [process]
            for each in family:
                family += self._children.get(each, ())
            self._known[process] = all(map(self._is_idle, family)) and not self._wrote_own_file(family)
        return self._known[process]

    def _is_idle(self, process: int) -> bool:
        running = self._processes.running(process)
        if running is None or process in self._answering or process in self._acting:
            return False
        if is_filter(running) or only_starts_filters(running):
            return True
        # A server may end as soon as its input does, before it has got to the call.
        if _NAME_OF_SERVER.search(f"{posixpath.basename(running.path or '')} {main_code(running)}"):
            return False
        code = self._exit_codes.get(process)
        return code == 0 or (code is not None and running.process != process)

    def _wrote_own_file(self, family: list[int]) -> bool:
        """A file that it was handed as its output is not its own. Nor is that of `sh -c 'jq . > out'`."""
        opened = {path for each in family for path in self._opened.get(each, ())}
        written = {path for each in family for path in self._written.get(each, ())}
        if only_starts_filters(self._processes.running(family[0])):
            filters = (each for each in family if is_filter(self._processes.running(each)))
            written -= {path for each in filters for path in self._written.get(each, ())}
        return not opened.isdisjoint(written)

    @cached_property
    def _children(self) -> dict[int | None, list[int]]:
        children = defaultdict(list)
        for process, each in self._processes.table.items():
            if each.parent is not None and each.parent < process:
                children[each.parent].append(process)
        return dict(children.items())

    @cached_property
    def _exit_codes(self) -> dict[int, int]:
        """One that ran another program has ended well."""
        replaced = {each.previous: 0 for each in self._events.of(e.Exec) if not each.blocked}
        return replaced | {each.process: each.code for each in self._events.of(e.Exit)}

    @cached_property
    def _acting(self) -> set[int | None]:
        of = self._events.of
        acting = {each.process for each in of(e.Connect)} | {each.process for each in of(e.Lookup)}
        acting |= {each.process for each in of(e.Packet)} | {each.process for each in of(e.Open)}  # A canary.
        acting |= {each.process for each in (*of(e.Bind), *of(e.Listen))}
        # The C library tries the socket of a name service that is not there.
        acting |= {each.process for each in of(e.LocalConnect) if not (each.error and "nscd" in each.host)}
        acting |= {each.process for each in of(e.Exec) if each.blocked}
        tries = (
            each for each in of(e.Attempt) if each.blocked or each.operation not in ("read", "list", "run")
        )
        acting |= {each.process for each in (*of(e.Alter), *tries) if not is_incidental(each.path)}
        return acting | {process for _, process, path in self._events.opens if _SDK.search(path)}

    @cached_property
    def _written(self) -> dict[int | None, set[str]]:
        written: dict[int | None, set[str]] = defaultdict(set)
        for event in (*self._events.of(e.Write), *self._events.of(e.Writable)):
            if not is_incidental(event.path):
                written[event.process].add(event.path)
        return written

    @cached_property
    def _opened(self) -> dict[int | None, set[str]]:
        """Only of the files that anyone wrote."""
        paths = {path for each in self._written.values() for path in each}
        opened: dict[int | None, set[str]] = defaultdict(set)
        for _, process, path in self._events.opens:
            if path in paths:
                opened[process].add(path)
        return opened
