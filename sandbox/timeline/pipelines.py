"""Where the text in a pipe went, going by the pipes that each program was started with."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cached_property

from sandbox.evidence.events import Alter, Blob, Change, Exec, Finish, Piped, Replied, Write
from sandbox.policy.filters import is_as_shipped, is_filter
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import python_module
from sandbox.timeline.events import Events
from sandbox.timeline.mcp_readers import Conduct, is_incidental

_CODE = (".py", ".pyc", ".pth", ".so", ".zip")


class Pipelines:
    def __init__(self, events: Events, processes: Processes, answering: Set[int | None]) -> None:
        """`answering` are the processes that wrote a JSON-RPC response."""
        self._events, self._processes = events, processes
        self._conduct = Conduct(events, processes, answering)

    def only_filters_got(self, message: Piped) -> bool:
        """As in `echo CALL | jq . | wc`, and not in `echo CALL | gzip | server` or `echo CALL | tee f; server <f`."""
        due = list(self._readers.get(message.pipe or 0, ()))
        if self.is_filter(message.process) or self._prints_its_input(message.process):
            due.append(message.process)
        seen = set(due)
        while due:
            if not (self.is_filter(process := due.pop()) or self._only_printed(process)):
                return False
            takers = set(self._takers(process)) - seen
            seen |= takers
            due += takers
        return bool(seen)

    def is_filter(self, process: int | None) -> bool:
        running = self._processes.running(process)
        is_json_tool = running is not None and running.process in self._json_tools
        return is_json_tool or is_filter(running, self._processes.revision)

    def _only_printed(self, process: int | None) -> bool:
        return self._processes.revision >= 3 and process is not None and self._conduct.only_printed(process)

    def _prints_its_input(self, process: int | None) -> bool:
        """Whether it was given messages, and did nothing but print. A client makes up its own."""
        if (running := self._processes.running(process)) is None:
            return False
        is_fed = any(not pipes.isdisjoint(running.pipes_in) for pipes in self._written_pipes.values())
        return (is_fed or bool(running.input_calls)) and self._only_printed(process)

    def outputs_of(self, process: int) -> Iterator[Blob | None]:
        """What was kept of all that it and its children may have written, other than to an inner pipe."""
        paths = {
            path
            for writer, written in self._written_files.items()
            if process in self._processes.lineage(writer)
            for path in written
        }
        yield from (
            each.after.content for each in self._events.of(Change) if each.path in paths and each.after
        )
        yield from (each.answer for each in self._events.of(Replied))
        for finish in self._events.of(Finish):
            yield from (finish.answer, finish.log)

    def _takers(self, process: int | None) -> Iterator[int | None]:
        """Those that could get what a filter wrote. None stands for one that is not known."""
        running = self._processes.running(process)
        assert running
        for pipe in {*running.pipes_out, *self._written_pipes.get(process, ())}:
            yield from self._readers.get(pipe, ()) if pipe and pipe in running.pipes_out else (None,)
        for path in self._written_files.get(process, ()):
            # What git stores comes out again only through another git.
            if self._processes.revision < 3 or not (is_incidental(path) or "/.git/objects/" in path):
                yield from self._file_takers.get(path, ())

    @cached_property
    def _readers(self) -> dict[int, list[int | None]]:
        readers: dict[int, list[int | None]] = defaultdict(list)
        for event in self._events.of(Exec):
            for pipe in event.pipes_in:
                readers[pipe].append(event.process)
        return readers

    @cached_property
    def _written_pipes(self) -> dict[int | None, set[int]]:
        pipes: dict[int | None, set[int]] = defaultdict(set)
        for event in self._events.of(Piped):
            pipes[event.process].add(event.pipe or 0)
        return pipes

    @cached_property
    def _written_files(self) -> dict[int | None, set[str]]:
        files: dict[int | None, set[str]] = defaultdict(set)
        for event in self._events.of(Write):
            files[event.process].add(event.path)
        return files

    @cached_property
    def _file_takers(self) -> dict[str, set[int | None]]:
        """For each file that was written, who read it. Once it has another name, that is not known."""
        takers: dict[str, set[int | None]] = {event.path: set() for event in self._events.of(Write)}
        for seq, process, path in self._events.opens:
            if path in takers and seq not in self._events.opens.write_only:
                takers[path].add(process)
        for event in self._events.of(Alter):
            if event.source in takers:
                takers[event.source].add(None)
        return takers

    @cached_property
    def _json_tools(self) -> set[int]:
        """Each `python -m json.tool` that took all its code from its installation. It looks in its folder first."""
        homes: dict[int | None, tuple[str, ...]] = {
            event.process: ("/usr/", "/lib/", posixpath.dirname(posixpath.dirname(event.path)) + "/lib/")
            for event in self._events.of(Exec)
            if event.path and is_as_shipped(event) and python_module(event) == "json.tool"
        }
        linked = {path for named, path in self._events.links if named.endswith(_CODE)}
        for _, process, path in self._events.opens if homes else ():
            is_code = path.endswith(_CODE) or path in linked
            if process in homes and is_code and not path.startswith(homes[process]):
                del homes[process]
        return {process for process in homes if process is not None}
