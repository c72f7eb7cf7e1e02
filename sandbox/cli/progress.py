"""Progress on standard error: one changing line at a terminal, and one line for each trial elsewhere."""

import shutil
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from sandbox.report.text import inert
from sandbox.runner.progress import Attempt, Counts

_ERASE = "\r\x1b[K"


@dataclass
class _Running:
    began: float = field(default_factory=time.monotonic)
    counts: Counts = field(default_factory=Counts)


class LiveProgress:
    def __init__(self, *, totals_only: bool = False) -> None:
        """`totals_only` is for a holdout: nothing is shown that tells one case from another."""
        self._totals_only = totals_only
        self._live = sys.stderr.isatty()
        self._running: dict[Attempt, _Running] = {}
        self._trials = self._ended = 0
        self._lock = threading.Lock()

    def planned(self, writer: object, trials: int, done: int = 0) -> None:
        self._trials, self._ended = trials, done
        if self._live:
            threading.Thread(target=self._draw, daemon=True).start()

    def began(self, attempt: Attempt) -> None:
        with self._lock:
            self._running[attempt] = _Running()

    def advanced(self, attempt: Attempt, counts: Counts) -> None:
        self._running[attempt].counts = counts

    def ended(self, attempt: Attempt, aborted: str | None) -> None:
        with self._lock:
            self._ended += 1
            if self._live:
                _write(
                    _ERASE
                    + f"Trial {attempt.trial} was aborted: {inert(aborted or '', 200)}\n"
                    * self._is_news(attempt, aborted)
                )
            elif self._totals_only:
                _write(f"{self._ended:,} of {self._trials:,} trials have ended\n")
            elif self._running[attempt].counts.programs or self._is_news(attempt, aborted):
                _write(self._line(attempt) + (f"  aborted: {inert(aborted, 200)}\n" if aborted else "\n"))
            del self._running[attempt]

    def _is_news(self, attempt: Attempt, aborted: str | None) -> bool:
        """A first trial that can't start is the command's own error."""
        has_run = self._ended > 1 or self._running[attempt].counts.programs > 0
        return bool(aborted) and has_run and not self._totals_only

    def _line(self, attempt: Attempt) -> str:
        running = self._running[attempt]
        seen = running.counts
        counts = f"programs: {seen.programs:,}, files opened: {seen.files:,}, requests: {seen.requests:,}"
        title = f"[{attempt.trial}/{self._trials}] {inert(attempt.scenario, 40)}"
        state = counts if seen.programs else "testing the sensors"
        return f"{title}  {time.monotonic() - running.began:.1f}s  {state}"

    def _status(self) -> str:
        """Of several trials, the one that has run longest."""
        if self._totals_only:
            return f"{self._ended:,} of {self._trials:,} trials have ended"
        oldest, *others = self._running
        return f"{self._ended:,} ended, {len(others) + 1} running  " * bool(others) + self._line(oldest)

    def _draw(self) -> None:
        while self._ended < self._trials:
            with self._lock:
                if self._running:
                    _write(_ERASE + self._status()[: shutil.get_terminal_size().columns - 1])
            time.sleep(0.1)


def _write(text: str) -> None:
    with suppress(OSError):  # A terminal that has gone must not stop the run from being sealed.
        sys.stderr.write(text)
        sys.stderr.flush()
