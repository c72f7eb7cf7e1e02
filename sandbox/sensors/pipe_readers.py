"""Who reads a pipe. The same text is a call if a server reads it, and only a quotation if `cat` or a shell does."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import psutil

from sandbox.config.programs import unversioned
from sandbox.evidence.events import Exec
from sandbox.policy.asked_commands import is_launcher
from sandbox.policy.filters import is_filter, is_filter_command, only_starts_filters
from sandbox.policy.program_arguments import INTERPRETERS, SHELLS
from sandbox.sensors.connections import channel_of
from sandbox.sensors.pipes import is_socket_pair, other_ends
from sandbox.sensors.processes import ProcessTracker


def feeds_server(processes: ProcessTracker, writer: int | None, channel: int) -> bool:
    """Whether a program that the writer started gets this channel's text, and has a way to answer it."""
    if (client := processes.pid_of(writer)) is None:
        return False
    heard = {pid: _heard_by(pid) for pid in processes.living - {client}}
    may_serve, due = False, [channel]
    for each in due:
        for pid in (pid for pid, channels in heard.items() if each in channels):
            with suppress(psutil.Error):
                reader = psutil.Process(pid)
                if not any(parent.pid == client for parent in reader.parents()):
                    continue
                path, arguments = reader.exe(), reader.cmdline()[1:]
                name = unversioned(os.path.basename(path))
                outputs = {channel_of(status) for _, status in _open_channels(pid, stat.S_IWUSR)}
                if runs_filter(processes.programs.get(pid), path, arguments):
                    due += outputs.difference(due)
                elif reads_its_code(name, arguments):
                    return False
                elif name not in SHELLS and not is_launcher(name):
                    may_serve |= not _heard_by(client).isdisjoint(outputs)
    return may_serve


def readers_of(
    processes: ProcessTracker, writer: int, pipe: int, *, has_written: bool = False
) -> Literal["filters", "others", "undecided"]:
    """Who can read a pipe now, and what those write. A shell may write before the rest of its pipeline has started.

    With `has_written`, the writer has gone on, and may since have become the reader.
    """
    try:
        heard = {pid: _heard_by(pid) for pid in all_pids(processes)}
        # A process that is forked meanwhile may be left as a pipe's only reader.
        is_undecided = not all_pids(processes) <= heard.keys()
        callers = {writer, *(each.pid for each in psutil.Process(writer).parents())}
    except psutil.Error:
        return "others"
    due = [pipe]
    for channel in due:
        readers = [pid for pid, channels in heard.items() if channel in channels]
        if channel == pipe and ((writer in readers and not has_written) or not (readers or is_undecided)):
            return "others"
        for pid in readers:
            name = unversioned(processes.name(pid) or "")
            if is_filter(processes.programs.get(pid)):
                outputs = list(_open_channels(pid, stat.S_IWUSR))
                if any(stat.S_ISSOCK(each.st_mode) and not is_socket_pair(pid, fd) for fd, each in outputs):
                    return "others"
                due += {channel_of(each) for _, each in outputs}.difference(due)
            elif only_starts_filters(processes.programs.get(pid)):
                is_undecided |= not _has_started_all(pid)
            elif pid in callers and channel != pipe:
                # It collects the output, unless it is a shell that is about to hand the pipe to the next program.
                is_undecided |= name in SHELLS and not is_asleep(pid)
            elif pid not in processes.programs or name in SHELLS or is_launcher(name):
                is_undecided = True
            else:
                return "others"
    return "undecided" if is_undecided else "filters"


def has_no_name(pid: int, fd: int) -> bool:
    """Whether only those who hold its other end can read what is written there."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/{fd}").startswith("pipe:") or is_socket_pair(pid, fd)
    return False


def is_here_string(processes: ProcessTracker, writer: int, pipe: int) -> bool:
    """Whether a shell writes to a pipe of its own, as it does before it starts the program of `jq . <<< TEXT`."""
    return processes.name(writer) in SHELLS and pipe in _heard_by(writer)


def runs_filter(running: Exec | None, path: str, arguments: list[str]) -> bool:
    """The record of its exec may still be on its way."""
    if running and running.path == path:
        return is_filter(running)
    return is_filter_command(os.path.basename(path), arguments)


def _has_started_all(pid: int) -> bool:
    """Of a shell with one pipeline. Variables could give bash a function in a filter's place, or a script."""
    with suppress(psutil.Error):
        shell = psutil.Process(pid)
        is_plain = not any(name.startswith(("BASH_FUNC_", "BASH_ENV")) for name in shell.environ())
        return is_plain and is_asleep(pid) and bool(shell.children())
    return False


def all_pids(processes: ProcessTracker) -> set[int]:
    """From the kernel, since the record of a fork may still be on its way."""
    return {processes.gate, *(each.pid for each in psutil.Process(processes.gate).children(recursive=True))}


def is_asleep(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() == psutil.STATUS_SLEEPING
    return False


def _heard_by(pid: int) -> set[int]:
    """The channels whose writes it can read."""
    return {
        channel
        for _, status in _open_channels(pid, stat.S_IRUSR)
        for channel in (
            other_ends(channel_of(status)) if stat.S_ISSOCK(status.st_mode) else (channel_of(status),)
        )
    }


def _open_channels(pid: int, access: int) -> Iterator[tuple[int, os.stat_result]]:
    """On any descriptor, since the Python SDK's server moves its standard streams to others."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as links:
        for link in links:
            with suppress(OSError):
                is_channel = os.readlink(link).startswith(("pipe:", "socket:"))
                if is_channel and link.stat(follow_symlinks=False).st_mode & access:
                    yield int(link.name), link.stat()


def reads_its_code(name: str, arguments: list[str]) -> bool:
    has_no_script = "-" in arguments[:2] or all(each.startswith("-") for each in arguments)
    return has_no_script and (name in SHELLS or name in INTERPRETERS)
