"""Noticing that a process has been stopped, as by SIGSTOP.

A stopped process keeps its sockets open and never answers, so whoever waits for it would wait for ever. Its owner
kills it instead, and then handles it like one that died. The kernel says which processes are stopped, so one that is
only slow is never taken for one.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

_FIRST_LOOK_SECONDS = 1.5
_TICK = 0.25
_GRACE_TICKS = 12
"""A shorter pause, such as a profiler makes, is waited out."""


class Watchdog:
    def __init__(self, pid: int, when_stopped: Callable[[], object]) -> None:
        """Calls `when_stopped` once, in a thread of its own, if the process stays stopped."""
        self._pid = pid
        self._when_stopped = when_stopped
        self._has_fired = False
        threading.Thread(target=self._keep_watch, daemon=True).start()

    @property
    def saw_stop(self) -> bool:
        """Whether the process is stopped now, or was given up for that."""
        import psutil

        with suppress(psutil.NoSuchProcess):
            return self._has_fired or psutil.Process(self._pid).status() == psutil.STATUS_STOPPED
        return self._has_fired

    def _keep_watch(self) -> None:
        time.sleep(_FIRST_LOOK_SECONDS)
        import psutil  # Not before, since it would slow the start of a run.

        ticks = 0
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self._pid)
            while process.is_running():  # False once another process has its number.
                ticks = ticks + 1 if process.status() == psutil.STATUS_STOPPED else 0
                if ticks > _GRACE_TICKS:
                    self._has_fired = True
                    self._when_stopped()
                    return
                time.sleep(_TICK)
