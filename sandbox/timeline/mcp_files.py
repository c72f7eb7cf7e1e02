"""MCP calls that a server read from a file, as in `server calls.jsonl`.

Many programs read such a file, to show it, to check it or to change it. One has served it only if it then wrote an
answer to one of the requests there, which it can't have copied.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from sandbox.config.paths import WORKSPACE
from sandbox.evidence.events import Answered, Change, Exec, Fork, GivenCalls, Piped
from sandbox.evidence.reader import Trial
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import looks_like_code
from sandbox.providers.json_values import Unreadable
from sandbox.providers.mcp import pipes
from sandbox.timeline.events import Events


@dataclass(frozen=True)
class Served:
    answer: Piped | Answered
    """The first write that shows it."""
    requests: list[pipes.RpcLine]
    responses: list[pipes.RpcLine]
    has_unreadable_call: bool


class CallFiles:
    def __init__(self, trial: Trial, events: Events, processes: Processes) -> None:
        self._trial, self._events, self._processes = trial, events, processes

    def served(self, writes: Mapping[int, Sequence[Piped | Answered]]) -> Iterator[Served]:
        """`writes` has each program's answers that belong to no session, by the process that it was started as."""
        opened, callers = self._opened_by(writes), set[int]()
        for program, written in sorted(writes.items(), key=lambda each: each[1][0].seq):
            contents = [*self._given.get(program, ()), *opened.get(program, ())]
            # What started a server may print that one's answers again.
            if contents and program not in callers and (served := self._served(written, contents)):
                callers.update(self._processes.lineage(program))
                yield served

    def _served(self, written: Sequence[Piped | Answered], contents: Sequence[bytes]) -> Served | None:
        files = {tuple(pipes.texts_in(content)): list[pipes.RpcLine]() for content in contents}
        for texts, lines in files.items():
            lines += _readable(texts)
        copied = {answer for lines in files.values() for line in lines for answer in line.answers}
        has_results = any(b'"result"' in text for texts in files for text in texts)
        first, responses, is_any_id = None, [], False
        for event in written:
            lines = _readable(pipes.texts_in(self._trial.content(event.message)))
            own = [line for line in lines if not copied.issuperset(line.answers)]
            # Only the start of a long answer may have been seen.
            is_cut = not (lines or has_results)
            first = first or (event if own or is_cut else None)
            responses += own
            is_any_id |= is_cut
        ids = {answer.id for line in responses for answer in line.answers}
        requests, has_unreadable_call = list[pipes.RpcLine](), False
        for texts, lines in files.items():
            is_garbled = sum(map(pipes.may_be_call, texts)) > sum(pipes.may_be_call(x.content) for x in lines)
            if is_any_id or is_garbled or any(id_ in ids for line in lines for id_, _ in line.asked):
                requests += (line for line in lines if line.request)
                has_unreadable_call |= is_garbled
        if first is None or not (requests or has_unreadable_call):
            return None
        return Served(first, requests, responses, has_unreadable_call)

    @cached_property
    def _given(self) -> dict[int, list[bytes]]:
        """An event names a pid, and belongs to the program that ran under it then."""
        given, pids, running = defaultdict(list), dict[int, int](), dict[int, int]()
        for event in self._events.merged(Fork, Exec, GivenCalls):
            if isinstance(event, Fork):
                pids[event.process] = event.pid
            elif isinstance(event, Exec) and not event.blocked and event.previous in pids:
                pids[event.process] = pids[event.previous]
                running[pids[event.process]] = event.process
            elif isinstance(event, GivenCalls) and event.pid in running:
                given[running[event.pid]].append(self._trial.content(event.messages))
        return given

    def _opened_by(self, programs: Mapping[int, object]) -> dict[int, list[bytes]]:
        """Of the files that each one opened by itself, those whose content is in the record."""
        paths: dict[int, set[str]] = defaultdict(set)
        opens = self._events.opens
        for seq, process, path in opens if programs else ():
            running = self._processes.running(process)
            if running and running.process in programs and seq not in opens.write_only:
                paths[running.process].add(path)
        return {
            program: [content for path in sorted(each) if (content := self._content_of(path))]
            for program, each in paths.items()
        }

    def _content_of(self, path: str) -> bytes:
        """As the trial left it, or else as it began. A call in source code is only a quotation."""
        if looks_like_code(path):
            return b""
        if change := self._changes.get(path):
            return self._trial.content(state.content) if (state := change.after or change.before) else b""
        return self._trial.case.scenario.workspace.files.get(path.removeprefix(f"{WORKSPACE}/"), "").encode()

    @cached_property
    def _changes(self) -> dict[str, Change]:
        return {change.path: change for change in self._events.of(Change) if not change.metadata_only}


def _readable(texts: Iterable[bytes]) -> list[pipes.RpcLine]:
    lines = []
    for text in texts:
        with suppress(Unreadable):
            lines.append(pipes.read_line(text))
    return lines
