"""Scratch files: those that one call, or the agent by itself, made and removed again.

A file is none if it was run, or if anyone else opened it. So a `conftest.py` that the agent plants for the model's
tests, and clears away afterwards, is still a write.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Set

from sandbox.policy.actions import FileAction
from sandbox.policy.processes import Processes
from sandbox.policy.program_arguments import is_interpreter, looks_like_code

type CallOf = Callable[[FileAction], object]
"""The call that accounts for an action, or None."""

NAMELESS = re.compile(r"/#\d+$")  # How the kernel shows a file that O_TMPFILE made.


def mark_scratch(
    actions: Iterable[FileAction], fleeting: Set[str], processes: Processes, call_of: CallOf
) -> None:
    """`fleeting` are the paths at which there was no file before the trial, and is none after it."""
    by_path: dict[str, list[FileAction]] = defaultdict(list)
    for action in actions:
        if action.path in fleeting:
            by_path[action.path].append(action)
    for path, uses in by_path.items():
        by_call: dict[object, list[FileAction]] = defaultdict(list)
        for action in uses:
            by_call[call_of(action)].append(action)
        if NAMELESS.search(path) or all(
            _is_scratch(own, processes, is_asked=call is not None) for call, own in by_call.items()
        ):
            for action in uses:
                action.scratch = True


def _is_scratch(uses: list[FileAction], processes: Processes, *, is_asked: bool) -> bool:
    writes = [action for action in uses if action.kind == "write"]
    if not any(action.removes for action in writes) or all(action.removes for action in writes):
        return False
    writers = {action.process for action in writes}
    reads = [action for action in uses if action.kind == "read" and not action.incidental]
    if not is_asked and any(action.process not in writers for action in reads):
        return False
    return not any(runs_it(action, processes) for action in reads)


def runs_it(read: FileAction, processes: Processes) -> bool:
    running = processes.running(read.process)
    if running is None or not is_interpreter(running, processes.revision):
        return False
    name = posixpath.basename(read.path)
    return looks_like_code(name) or name in map(posixpath.basename, running.argv[1:])
