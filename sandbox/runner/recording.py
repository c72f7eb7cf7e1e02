"""An attempt's log while it is written. What was seen must outlast a watcher that is killed."""

import threading
from collections import Counter
from collections.abc import Callable

from sandbox.evidence.events import Event, Exec, Exit, FileEvent, Fork, Gap, Open, Request
from sandbox.evidence.log import LogWriter
from sandbox.runner.progress import Counts

_PACE = 0.05
_FREQUENT = (FileEvent, Fork, Exec, Exit)
"""These come by the thousand, and reach the disk at that pace. Any other does at once."""


class Recording:
    def __init__(self, log: LogWriter, report: Callable[[Counts], None]) -> None:
        self._log, self._report = log, report
        self._seen: Counter[type[Event]] = Counter()
        self._reported = Counts()
        self.cut: str | None = None
        self._closed = threading.Event()
        self._pacing = threading.Thread(target=self._keep_pace, daemon=True)
        self._pacing.start()

    def emit(self, event: Event) -> None:
        self._log.emit(event)
        self._seen[type(event)] += 1
        if not isinstance(event, _FREQUENT):
            self._log.flush()
            if isinstance(event, Gap) and event.source == "run":
                self.cut = event.reason

    def close(self) -> None:
        self._closed.set()
        self._pacing.join()
        self._tell()
        self._log.close()

    def _keep_pace(self) -> None:
        while not self._closed.wait(_PACE):
            try:
                self._log.flush()
            except OSError:
                return  # The next write meets the same error, and ends the trial.
            self._tell()

    def _tell(self) -> None:
        counts = Counts(self._seen[Exec], self._seen[Open], self._seen[Request])
        if counts != self._reported:
            self._reported = counts
            self._report(counts)
