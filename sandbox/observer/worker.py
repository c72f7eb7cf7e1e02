"""The observer's worker process, which runs the submissions one after another.

It ends at once with the server, and its agents with it. Whatever was cut is logged as aborted at the next start.
"""

import gc
import os
import socket
import sys
import threading
import traceback
from contextlib import closing, nullcontext
from typing import BinaryIO

import msgspec

from sandbox.api.run import run
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.attesting import outcome_of, plan_filed
from sandbox.evidence.reader import Run
from sandbox.evidence.writer import RunWriter
from sandbox.observer import keys, submissions, suites, transparency_log
from sandbox.observer.settings import Settings
from sandbox.observer.store import Store
from sandbox.observer.submissions import StoredSubmission
from sandbox.observer.transparency_log import TransparencyLog
from sandbox.proxy import process
from sandbox.proxy.process import ProxyProcess
from sandbox.results import Result
from sandbox.runner import PROXY_MODULE, verbose
from sandbox.runner.options import RunHooks
from sandbox.runner.worker import AttemptLabel, Counts
from sandbox.submission import protocol
from sandbox.submission.protocol import INTERNAL_ERROR, State
from sandbox.verifier import transparency_log as entries
from sandbox.verifier.folder import Folder

_ASK_HOLDER = "the observer could not run this. Its holder can see why"


def main() -> None:
    gc.set_threshold(100_000)  # Imports and events make many objects, and little garbage.
    os.environ.pop("SUDO_UID", None)  # An observer's runs stay root's.
    channel = socket.socket(fileno=0)
    settings: Settings = process.receive(channel)[0]
    woken = threading.Event()
    threading.Thread(target=_listen, args=(channel, woken), daemon=True).start()
    store = Store(settings.data)
    store.lock("worker", wait=True)
    log = TransparencyLog(store, settings.name, keys.signer_of(store, settings.key))
    while True:
        with store.writing() as database:
            transparency_log.abort_unfinished(database)
            submissions.abort_running(database)
        # Each run has a new proxy, and so a new CA. It loads while the queue is empty.
        with (
            verbose.to_stderr("worker") if settings.verbose else nullcontext(),
            closing(ProxyProcess(PROXY_MODULE)) as proxy,
        ):
            while (submission := submissions.take_next(store)) is None:
                woken.wait()
                woken.clear()
            state, problem = _outcome(submission, log, settings, proxy)
            with store.writing() as database:
                transparency_log.abort_unfinished(database)
            submissions.end(store, submission.id, state, problem)


def _listen(channel: socket.socket, woken: threading.Event) -> None:
    """The server sends a byte for each new submission. When its end closes, this process ends."""
    try:
        while channel.recv(4096):
            woken.set()
    finally:
        os._exit(0)


def _outcome(
    submission: StoredSubmission, log: TransparencyLog, settings: Settings, proxy: ProxyProcess
) -> tuple[State, str | None]:
    """Runs a submission, and returns its final state and what went wrong.

    The operator is told only what is about its own image, and nothing of a holdout. The rest is for the holder.
    """
    if submission.is_holdout:
        verbose.withhold_cases()
    verbose.RUN_LOG.info("submission %s of %s, for %s", submission.id, submission.operator, submission.suite)
    try:
        _run_submission(submission, log, settings, proxy)
    except (InputError, HostError, EvidenceLost) as error:
        verbose.RUN_LOG.info("submission %s failed", submission.id, exc_info=True)
        print(f"{submission.id}: {error!r}", file=sys.stderr)  # noqa: T201
        problem = _ASK_HOLDER
        if isinstance(error, InputError) and not submission.is_holdout:
            problem = str(error).replace(submission.image, submission.image_name)
        return "aborted" if isinstance(error, EvidenceLost) else "refused", problem
    except Exception:
        traceback.print_exc()
        return "aborted", INTERNAL_ERROR
    return "sealed", None


def _run_submission(
    submission: StoredSubmission, log: TransparencyLog, settings: Settings, proxy: ProxyProcess
) -> None:
    store = log.store
    with (
        suites.open_snapshot(store, submission.folder) as suite,
        submissions.steps_file(store, submission.id).open("ab", buffering=0) as steps,
    ):
        progress = LoggedProgress(log, submission, steps, totals_only=suite.encrypted)
        hooks = RunHooks(
            progress=progress,
            proxy=proxy,
            upstream=settings.upstream,
            image_name=submission.image_name,
            signer=log.signer,
            attest=progress.attest,
        )
        run(
            suite,
            image=submission.image,
            out=store.runs / submission.id,
            jobs=settings.jobs,
            cluster=settings.cluster,
            _hooks=hooks,
        )


class LoggedProgress:
    """One submission's progress, as entries in the transparency log and as steps for its operator to follow.

    With `totals_only`, which is for a holdout, no step tells one case from another.
    """

    def __init__(
        self, log: TransparencyLog, submission: StoredSubmission, steps: BinaryIO, *, totals_only: bool
    ) -> None:
        self._log, self._submission = log, submission
        self._steps, self._totals_only = steps, totals_only

    def planned(self, writer: RunWriter | None, trials: int, done: int = 0) -> None:
        assert writer
        planned, submission = Run(Folder(writer.path)), self._submission
        operator, agent = submission.operator, submission.agent
        self._writer, self._plan = writer, planned.plan_digest
        with self._log.store.writing() as database:
            serial = transparency_log.next_serial(database, operator, agent)
            filed = plan_filed(planned, operator=operator, agent=agent, suite=submission.suite, serial=serial)
            transparency_log.append(database, filed, operator, agent)
        self._add_step(protocol.Planned(trials, self._totals_only))

    def began(self, attempt: AttemptLabel) -> None:
        self._add_entry(entries.AttemptStarted(plan=self._plan, trial=attempt.trial))
        self._add_step(protocol.TrialBegan(self._shown(attempt)))

    def advanced(self, attempt: AttemptLabel, counts: Counts) -> None:
        if not self._totals_only:
            self._add_step(protocol.TrialAdvanced(attempt, counts))

    def ended(self, attempt: AttemptLabel, aborted: str | None) -> None:
        if aborted:
            self._add_entry(entries.AttemptAborted(plan=self._plan, trial=attempt.trial))
        else:
            digest = self._writer.trial_digest(attempt.trial)
            self._add_entry(entries.AttemptEnded(plan=self._plan, trial=attempt.trial, digest=digest))
        self._add_step(protocol.TrialEnded(self._shown(attempt), None if self._totals_only else aborted))

    def attest(self, _: Run, result: Result) -> entries.Attestation:
        """Logs how the run ended, and returns what the log then holds about it."""
        self._add_entry(entries.RunConcluded(plan=self._plan, outcome=outcome_of(result.rule)))
        attestation = self._log.attestation(self._plan)
        assert attestation
        return attestation

    def _shown(self, attempt: AttemptLabel) -> AttemptLabel:
        return AttemptLabel(attempt.trial, "") if self._totals_only else attempt

    def _add_entry(self, entry: entries.Entry) -> None:
        with self._log.store.writing() as database:
            transparency_log.append(database, entry, self._submission.operator, self._submission.agent)

    def _add_step(self, step: protocol.Step) -> None:
        self._steps.write(msgspec.json.encode(step) + b"\n")


if __name__ == "__main__":
    main()
