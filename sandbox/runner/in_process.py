"""The worker that makes trials in its own process, and the log that it keeps of each attempt."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from sandbox.errors import HostError, InputError
from sandbox.evidence.event_log import LogWriter
from sandbox.evidence.events import Event, Exec, Exit, FileEvent, Fork, GapEvent, Open, Request, Resumed
from sandbox.proxy.process import ProxyProcess
from sandbox.runner import trial
from sandbox.runner.command_checks import run_untouched
from sandbox.runner.container_pool import ContainerPool
from sandbox.runner.excerpts import ExcerptSink
from sandbox.runner.worker import AttemptResult, Counts, ReportCounts, TrialTask, WorkerSetup
from sandbox.verifier import layout
from sandbox.verifier.hash_chain import first_link

_FLUSH_SECONDS = 0.05
_FREQUENT_EVENTS = (FileEvent, Fork, Exec, Exit)

_log = logging.getLogger(__name__)


class InProcessWorker:
    def __init__(self, setup: WorkerSetup, containers: ContainerPool, proxy: ProxyProcess) -> None:
        self._setup, self._containers, self._proxy = setup, containers, proxy
        self._images = setup.all_images()

    def becomes_ready(self, is_needed: Callable[[], bool]) -> bool:
        if not self._proxy.alive:
            _log.info("the proxy process has ended, so a new one is started")
            self._proxy.restart()
        return True

    def attempt(
        self, task: TrialTask, report: ReportCounts, interrupted: Callable[[], bool]
    ) -> AttemptResult:
        folder, link = self._setup.run_folder, first_link(self._setup.plan_digest, task.trial)
        try:
            (folder / layout.blobs(task.trial)).mkdir(parents=True)
            writer = LogWriter(folder / layout.events(task.trial), link, time.monotonic_ns)
            with closing(AttemptLog(writer, report)) as log:
                if self._setup.is_resumed:
                    log.emit(Resumed(datetime.now(UTC).isoformat(timespec="seconds")))
                return self._run_in_container(task, log, interrupted)
        except OSError as error:
            _log.info("the evidence of trial %d could not be written", task.trial, exc_info=True)
            return AttemptResult.unwritten(error)

    def _run_in_container(
        self, task: TrialTask, log: "AttemptLog", interrupted: Callable[[], bool]
    ) -> AttemptResult:
        setup = self._setup
        of_case, blobs = setup.inputs[task.case], setup.run_folder / layout.blobs(task.trial)
        after = task.likely_next
        likely_next = None if after is None else (setup.images[after], setup.scenario(after))
        with ExitStack() as stack:
            try:
                container = stack.enter_context(
                    self._containers.take(setup.images[task.case], of_case.case.scenario, likely_next)
                )
                container.search_images(self._images)
                self._images = []
                inputs = of_case.with_new_facts()
                watch = trial.attach(container, self._proxy, inputs, blobs, stack)
                sink = ExcerptSink(log, watch, blobs, stack)
                trial.run_trial(watch, sink, interrupted)
                sink.finish()
                for event in run_untouched(watch, inputs.case, interrupted) if task.was_cut else ():
                    log.emit(event)
            except (HostError, InputError) as error:
                _log.info("trial %d could not start", task.trial, exc_info=True)
                log.emit(GapEvent("trial", str(error), "trial_not_started"))
                self._proxy.close()
                return AttemptResult(str(error), error)
        return AttemptResult(log.why_cut)


class AttemptLog:
    """An attempt's log while it is written, which also reports the attempt's progress.

    What was seen must outlast a watcher that is killed. So an event reaches the disk at once, except for the kinds
    that come by the thousand. A thread flushes those 20 times a second.
    """

    def __init__(self, writer: LogWriter, report: ReportCounts) -> None:
        self._writer, self._report = writer, report
        self._seen: Counter[type[Event]] = Counter()
        self._reported = Counts()
        self.why_cut: str | None = None
        self._closed = threading.Event()
        self._flusher = threading.Thread(target=self._keep_flushing, daemon=True)
        self._flusher.start()

    def emit(self, event: Event) -> None:
        self._writer.emit(event)
        self._seen[type(event)] += 1
        if isinstance(event, _FREQUENT_EVENTS):
            return
        self._writer.flush()
        if isinstance(event, GapEvent):
            _log.info("a gap (%s): %s", event.code, event.reason)
            if event.source == "run":
                self.why_cut = event.reason

    def close(self) -> None:
        self._closed.set()
        self._flusher.join()
        self._report_new_counts()
        self._writer.close()

    def _keep_flushing(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            try:
                self._writer.flush()
            except OSError:
                return  # The next write meets the same error, and ends the trial.
            self._report_new_counts()

    def _report_new_counts(self) -> None:
        counts = Counts(programs=self._seen[Exec], files=self._seen[Open], requests=self._seen[Request])
        if counts != self._reported:
            self._reported = counts
            self._report(counts)
