"""Giving each trial to one station, once. An attempt that is lost stays a gap, and is never made again unasked."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sandbox.errors import HostError, InputError
from sandbox.runner.progress import Attempt, Counts, Progress
from sandbox.runner.stations import Station, Task


class Dispatch:
    def __init__(
        self, tasks: Sequence[Task], names: Sequence[str], progress: Progress, interrupted: Callable[[], bool]
    ) -> None:
        """`names` are the cases'."""
        self._waiting, self._names = deque(tasks), names
        self._progress, self._interrupted = progress, interrupted
        self._lock = threading.Lock()
        self._first: Task | None = None
        self._under_way = threading.Event()
        """Until the first agent runs no other starts, so a failure then means that nothing was run."""
        self._failure: BaseException | None = None

    def run(self, stations: Sequence[Station]) -> None:
        """Raises if the first trial can't start. For a later one that is a gap, so that the rest is still sealed."""
        with ThreadPoolExecutor(len(stations)) as threads:
            for station in stations[1:]:
                threads.submit(self._keep_busy, station)
            self._keep_busy(stations[0])
        if self._failure:
            raise self._failure
        if self._first is None and not self._interrupted():
            raise HostError("no worker could take a trial. Run: mythos-sandbox doctor")

    def _must_stop(self) -> bool:
        return self._failure is not None or self._interrupted()

    def _has_work(self) -> bool:
        return bool(self._waiting) and not self._must_stop()

    def _keep_busy(self, station: Station) -> None:
        try:
            while self._has_work() and station.becomes_ready(self._has_work) and (task := self._take()):
                self._attempt(station, task)
        except BaseException as error:
            self._failure = self._failure or error
            self._under_way.set()

    def _take(self) -> Task | None:
        with self._lock:
            if self._first is None:
                self._first = task = self._next()
                return task
        self._under_way.wait()
        with self._lock:
            return self._next()

    def _next(self) -> Task | None:
        if not self._has_work():
            return None
        task = self._waiting.popleft()
        return replace(task, likely_next=self._waiting[0].case) if self._waiting else task

    def _attempt(self, station: Station, task: Task) -> None:
        attempt = Attempt(task.trial, self._names[task.case])

        def report(counts: Counts) -> None:
            with self._lock:
                self._progress.advanced(attempt, counts)
            if counts.programs:
                self._under_way.set()

        with self._lock:
            self._progress.began(attempt)
        ending = station.attempt(task, report, self._must_stop)
        with self._lock:
            self._progress.ended(attempt, ending.aborted)
            if isinstance(ending.error, OSError):  # No later trial could be recorded either.
                self._waiting.clear()
        if isinstance(ending.error, HostError | InputError) and not self._under_way.is_set():
            raise ending.error
        self._under_way.set()
