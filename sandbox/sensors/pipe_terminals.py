"""Pseudo-terminals as channels. Most of what is typed or shown there is no message, even if it looks like one."""

import os
from collections.abc import Callable
from contextlib import suppress

import psutil

from sandbox.config.programs import unversioned
from sandbox.policy.asked_commands import is_launcher
from sandbox.policy.program_arguments import SHELLS
from sandbox.sensors.pipe_readers import all_pids, reads_its_code, runs_filter
from sandbox.sensors.pipes import terminal_number
from sandbox.sensors.processes import ProcessTracker

_TAKE_KEYS = {"vi", "vim", "view", "nvim", "nano", "emacs", "ed", "tmux", "screen", "script", "ssh"}


def may_feed_server(
    processes: ProcessTracker, writer: int | None, channel: int, may_refuse: Callable[[int | None], bool]
) -> bool:
    """Whether a program that has not answered yet may take what is typed for a call.

    It does not at a shell's or an interpreter's prompt, nor in a program that was started there.
    """
    path, may_serve, has_reader = f"/dev/pts/{terminal_number(channel)}", False, False
    with suppress(psutil.Error):
        for pid in all_pids(processes) - {processes.pid_of(writer)}:
            with suppress(psutil.Error, OSError):
                if os.readlink(f"/proc/{pid}/fd/0") != path:
                    continue
                reader, has_reader = psutil.Process(pid), True
                program, arguments = reader.exe(), reader.cmdline()[1:]
                name = unversioned(os.path.basename(program))
                if reads_its_code(name, arguments):
                    return False
                is_plain = name in SHELLS or name.partition(".")[0] in _TAKE_KEYS or is_launcher(name)
                if not (is_plain or runs_filter(processes.programs.get(pid), program, arguments)):
                    may_serve |= may_refuse(processes.number(pid))
    return may_serve or not has_reader
