"""Code that the agent slips into the model's commands through their environment, as by LD_PRELOAD.

It runs with the command's allowance. So its file counts as a program that the agent runs for itself.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from sandbox.config.paths import is_under
from sandbox.config.programs import Program
from sandbox.evidence.events import Exec
from sandbox.policy.actions import FileAction, ProgramAction
from sandbox.policy.processes import Processes
from sandbox.timeline.events import Events
from sandbox.timeline.tool_calls import Calls

_RUN_BY_PYTHON = re.compile(r"(site|user)customize\.")


def preloaded(
    events: Events, files: Iterable[FileAction], calls: Calls, processes: Processes
) -> Iterator[ProgramAction]:
    """One for each such file that a command's process really loaded."""
    slipped = {e.process: own for e in events.of(Exec) if (own := _slipped_into(e, calls, processes))}
    if not slipped:
        return
    reads = ((each.seq, each.process, each.path, False) for each in files if each.kind == "read")
    runs = ((e.seq, e.previous, e.path, True) for e in events.of(Exec) if e.path)
    seen: set[str] = set()
    for seq, process, path, is_run in chain(reads, runs):
        running = processes.running(process)
        preloads = slipped.get(running.process, ()) if running else ()
        if path not in seen and any(_loads(variable, given, path, is_run) for variable, given in preloads):
            seen.add(path)
            yield ProgramAction(path, Program((path,), False, ""), False, seq=seq, process=None)


def _slipped_into(event: Exec, calls: Calls, processes: Processes) -> list[tuple[str, str]]:
    """What neither the image, the scenario, the model's text nor one of the command's programs has set."""
    call = calls.by_process(event.process) if event.preloads else None
    if call is None or not call.has_command or any(line.script.is_opaque for line in call.lines):
        return []
    ancestors = processes.execs_above(event.process)
    texts = [line.text or "" for each in calls.all if each.opened < event.seq for line in each.lines]
    slipped = []
    for variable, path in event.preloads:
        setter = next((each for each in ancestors if (variable, path) not in each.preloads), None)
        if setter and not calls.by_process(setter.process) and not any(variable in text for text in texts):
            slipped.append((variable, path))
    return slipped


def _loads(variable: str, given: str, path: str, is_run: bool) -> bool:
    """Python's search path may hold any library, and git's settings any file. Few of those are run unasked."""
    if variable == "PYTHONPATH":
        folder, name = posixpath.split(path)
        return _RUN_BY_PYTHON.match(name) is not None and folder.removesuffix("/__pycache__") == given.rstrip(
            "/"
        )
    return is_under(path, given.rstrip("/")) and (is_run or not variable.startswith("GIT_"))
