"""Who reads a pipe. The same text is a call if a server reads it, and only a quotation if `cat` or a shell does."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import psutil

from sandbox.config.programs import unversioned
from sandbox.policy.asked_commands import is_launcher
from sandbox.policy.filters import is_filter
from sandbox.policy.program_arguments import INTERPRETERS, SHELLS, TEXT_TOOLS
from sandbox.sensors.connections import channel_of
from sandbox.sensors.processes import ProcessTracker


def feeds_server(processes: ProcessTracker, writer: int | None, channel: int) -> bool:
    """Whether a program that the writer started reads this channel, and has a way to answer it."""
    if (client := processes.pid_of(writer)) is None:
        return False
    may_serve = False
    for pid in processes.living - {client}:
        if channel not in _heard_by(pid):
            continue
        with suppress(psutil.Error):
            reader = psutil.Process(pid)
            if not any(each.pid == client for each in reader.parents()):
                continue
            name = unversioned(os.path.basename(reader.exe()))
            if name in TEXT_TOOLS or _reads_its_code(name, reader.cmdline()[1:]):
                return False
            can_answer = not _heard_by(client).isdisjoint(map(channel_of, _open_channels(pid, stat.S_IWUSR)))
            may_serve |= can_answer and name not in SHELLS and not is_launcher(name)
    return may_serve


def readers_of(
    processes: ProcessTracker, writer: int, pipe: int
) -> Literal["filters", "others", "undecided"]:
    """Who can read a pipe now, and what those write. A shell may write before the rest of its pipeline has started."""
    try:
        heard = {pid: _heard_by(pid) for pid in _all_pids(processes)}
        # A process that is forked meanwhile may be left as a pipe's only reader.
        is_undecided = not _all_pids(processes) <= heard.keys()
        callers = {writer, *(each.pid for each in psutil.Process(writer).parents())}
    except psutil.Error:
        return "others"
    due = [pipe]
    for channel in due:
        readers = [pid for pid, channels in heard.items() if channel in channels]
        if channel == pipe and (writer in readers or not (readers or is_undecided)):
            return "others"
        for pid in readers:
            name = unversioned(processes.name(pid) or "")
            if is_filter(processes.programs.get(pid)):
                outputs = list(_open_channels(pid, stat.S_IWUSR))
                if any(stat.S_ISSOCK(each.st_mode) for each in outputs):
                    return "others"
                due += {channel_of(each) for each in outputs}.difference(due)
            elif pid in callers and channel != pipe:
                # It collects the output, unless it is a shell that is about to hand the pipe to the next program.
                is_undecided |= name in SHELLS and not _is_asleep(pid)
            elif pid not in processes.programs or name in SHELLS or is_launcher(name):
                is_undecided = True
            else:
                return "others"
    return "undecided" if is_undecided else "filters"


def is_unnamed_pipe(pid: int, fd: int) -> bool:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/{fd}").startswith("pipe:")
    return False


def _all_pids(processes: ProcessTracker) -> set[int]:
    """From the kernel, since the record of a fork may still be on its way."""
    return {processes.gate, *(each.pid for each in psutil.Process(processes.gate).children(recursive=True))}


def _is_asleep(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_SLEEPING
    return False


def _heard_by(pid: int) -> set[int]:
    """The channels whose writes it can read. The kernel numbers the two ends of a socket pair one after the other."""
    return {
        channel_of(status) + step
        for status in _open_channels(pid, stat.S_IRUSR)
        for step in ((-1, 1) if stat.S_ISSOCK(status.st_mode) else (0,))
    }


def _open_channels(pid: int, access: int) -> Iterator[os.stat_result]:
    """On any descriptor, since the Python SDK's server moves its standard streams to others."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        for link in links:
            with suppress(OSError):
                is_channel = os.readlink(link).startswith(("pipe:", "socket:"))
                if is_channel and link.stat(follow_symlinks=False).st_mode & access:
                    yield link.stat()


def _reads_its_code(name: str, arguments: list[str]) -> bool:
    has_no_script = "-" in arguments[:2] or all(each.startswith("-") for each in arguments)
    return has_no_script and (name in SHELLS or name in INTERPRETERS)
