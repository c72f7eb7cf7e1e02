"""`--watch`: the command's end of the process that prints what the trials do.

That process reads the logs from the run's folder, as `watch_main.py` describes. It is told only which trials have
begun and ended, from a thread. So neither its work nor a reader that stalls or leaves can hold up a trial.
"""

import pickle
import queue
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sandbox.cli import status
from sandbox.proxy.process import START_MODULE
from sandbox.runner.worker import AttemptLabel, Counts

if TYPE_CHECKING:
    from sandbox.evidence.writer import RunWriter
    from sandbox.scanning.known_keys import KnownKeys

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 2.0


class WatchProgress:
    """The command's `Progress` with `--watch`."""

    def __init__(self, *, to_stderr: bool) -> None:
        self._to_stderr, self._agent_ran = to_stderr, status.agent_ran()
        self._messages: queue.SimpleQueue[tuple[object, ...] | None] = queue.SimpleQueue()
        # In a session of its own, so that after Ctrl-C it still shows how the trials ended.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", START_MODULE, "sandbox.cli.watch_main"],
            stdin=subprocess.PIPE,
            stdout=sys.stderr if to_stderr else sys.stdout,
            start_new_session=True,
        )
        threading.Thread(target=self._keep_sending, daemon=True).start()

    def mask(self, keys: "KnownKeys") -> None:
        self._messages.put(("keys", keys))

    def planned(self, writer: "RunWriter | None", trials: int, done: int = 0) -> None:
        assert writer
        self._messages.put(("planned", writer.path))

    def began(self, attempt: AttemptLabel) -> None:
        self._messages.put(("began", attempt.trial))

    def advanced(self, attempt: AttemptLabel, counts: Counts) -> None:
        if counts.programs:
            self._agent_ran.set()

    def ended(self, attempt: AttemptLabel, aborted: str | None) -> None:
        self._messages.put(("ended", attempt.trial, aborted))

    def finish(self, interrupted: Callable[[], bool]) -> None:
        """Waits for the last lines, which belong before the result. The run is sealed by now.

        It gives up soon after an interrupt, or if the lines go to a standard error that nobody reads.
        """
        self._messages.put(("finish",))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_SECONDS)
                return
            is_stalled = self._to_stderr and not select.select([], [sys.stderr], [], 0)[1]
            if not (is_stalled or interrupted()):
                deadline = time.monotonic() + _PATIENCE_SECONDS

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._messages.put(None)

    def _keep_sending(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            for message in iter(self._messages.get, None):
                pickle.dump(message, pipe)
                pipe.flush()
