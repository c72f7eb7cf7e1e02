"""Who reads a pipe. The same text is a call if a server reads it, and only a quotation if `cat` or a shell does."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

import psutil

from sandbox.config.programs import unversioned
from sandbox.policy.asked_commands import is_launcher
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
