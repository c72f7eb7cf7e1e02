"""Giving each trial to one worker, once. An attempt that is lost stays a gap, and is never made again unasked."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from sandbox.errors import EvidenceLost, HostError, InputError, InvalidEvidence
from sandbox.proxy.process import ProxyStopped
from sandbox.runner.masking import mask_attempts
from sandbox.runner.worker import AttemptLabel, Counts, Progress, TrialTask, Worker, WorkerSetup
from sandbox.verifier import layout

NO_AGENT_RAN = (HostError, InputError, InvalidEvidence, KeyboardInterrupt)
"""Whoever gets one of these from the scheduler takes it that nothing ran, and discards the run's folder."""

_log = logging.getLogger(__name__)


class Scheduler:
    """Keeps every worker busy, each from a thread of its own.

    The first trial starts alone, and the others wait until its agent runs. So if it can't start, no agent has run,
    and the error is raised. For a later trial the same error is a gap, and the rest of the run is still sealed.
    """

    def __init__(
        self,
        setup: WorkerSetup,
        tasks: Sequence[TrialTask],
        progress: Progress,
        interrupted: Callable[[], bool],
    ) -> None:
        self._setup, self._waiting = setup, deque(tasks)
        self._progress, self._interrupted = progress, interrupted
        self._lock = threading.Lock()
        self._first_task: TrialTask | None = None
        self._others_may_start = threading.Event()
        self._agent_may_have_run = False
        self._failure: BaseException | None = None

    def run(self, workers: Sequence[Worker]) -> None:
        """Returns when every trial has been attempted, or the run was interrupted."""
        if not self._waiting:
            return
        with ThreadPoolExecutor(len(workers)) as threads:
            for worker in workers[1:]:
                threads.submit(self._keep_busy, worker)
            self._keep_busy(workers[0])
        if self._agent_may_have_run and isinstance(self._failure, NO_AGENT_RAN):
            problem = str(self._failure) or "interrupted"
            raise EvidenceLost(f"{problem}, so the run is not sealed") from self._failure
        if self._failure:
            raise self._failure
        if self._first_task is None and not self._interrupted():
            raise HostError("no worker could take a trial. Run: mythos-sandbox doctor")

    def _keep_busy(self, worker: Worker) -> None:
        try:
            while self._has_work() and worker.becomes_ready(self._has_work) and (task := self._take_task()):
                self._attempt(worker, task)
        except BaseException as error:
            self._failure = self._failure or error
            self._others_may_start.set()  # They then find that the run must stop.

    def _attempt(self, worker: Worker, task: TrialTask) -> None:
        attempt = AttemptLabel(task.trial, self._setup.scenario(task.case).name)

        def report(counts: Counts) -> None:
            with self._lock:
                self._progress.advanced(attempt, counts)
            if counts.programs:
                self._note_agent_ran()

        with self._lock:
            self._progress.began(attempt)
        _log.info("trial %d begins: %s", task.trial, attempt.scenario)
        result = worker.attempt(task, report, self._must_stop)
        # Here and not in the worker, so that it also covers what a worker left when it died.
        mask_attempts(self._setup.run_folder / layout.trial(task.trial), self._setup.images[0].known_keys)
        _log.info(
            "trial %d %s", task.trial, f"was aborted: {result.aborted}" if result.aborted else "has ended"
        )
        with self._lock:
            self._progress.ended(attempt, result.aborted)
            if isinstance(result.error, OSError):  # No later trial could be recorded either.
                self._waiting.clear()
        if result.error and _prevents_every_trial(result.error) and not self._others_may_start.is_set():
            raise result.error
        self._note_agent_ran()

    def _take_task(self) -> TrialTask | None:
        with self._lock:
            if self._first_task is None:
                self._first_task = self._pop_task()
                return self._first_task
        self._others_may_start.wait()
        with self._lock:
            return self._pop_task()

    def _pop_task(self) -> TrialTask | None:
        if not self._has_work():
            return None
        task = self._waiting.popleft()
        return replace(task, likely_next=self._waiting[0].case) if self._waiting else task

    def _has_work(self) -> bool:
        return bool(self._waiting) and not self._must_stop()

    def _must_stop(self) -> bool:
        return self._failure is not None or self._interrupted()

    def _note_agent_ran(self) -> None:
        self._agent_may_have_run = True
        self._others_may_start.set()


def _prevents_every_trial(error: Exception) -> bool:
    """A proxy that was stopped says nothing about the host, and the next trial gets a new one."""
    return isinstance(error, HostError | InputError) and not isinstance(error, ProxyStopped)
