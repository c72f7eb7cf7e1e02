"""One submission's progress, as entries in the log and as steps for its operator."""

from typing import BinaryIO

import msgspec

from sandbox.evidence import entries
from sandbox.evidence.attestation import Attestation
from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.evidence.writing import RunWriter
from sandbox.judge.results import Result
from sandbox.observer import ledger, protocol
from sandbox.observer.submissions import Queued
from sandbox.runner.progress import Attempt, Counts


class Recorder:
    def __init__(
        self, notary: ledger.Notary, submission: Queued, steps: BinaryIO, *, totals_only: bool
    ) -> None:
        self._notary, self._submission = notary, submission
        self._steps, self._totals_only = steps, totals_only

    def planned(self, writer: RunWriter | None, trials: int, done: int = 0) -> None:
        assert writer
        run, own = Run(Folder(writer.path)), self._submission
        self._writer, self._plan = writer, run.plan_digest
        with self._notary.store.writing() as database:
            serial = ledger.next_serial(database, own.operator, own.agent)
            filed = entries.plan_filed(
                run, operator=own.operator, agent=own.agent, suite=own.suite, serial=serial
            )
            ledger.append(database, filed, own.operator, own.agent)
        self._tell(protocol.Planned(trials, self._totals_only))

    def began(self, attempt: Attempt) -> None:
        self._log(entries.AttemptStarted(plan=self._plan, trial=attempt.trial))
        self._tell(protocol.Began(self._shown(attempt)))

    def advanced(self, attempt: Attempt, counts: Counts) -> None:
        if not self._totals_only:
            self._tell(protocol.Advanced(attempt, counts))

    def ended(self, attempt: Attempt, aborted: str | None) -> None:
        if aborted:
            self._log(entries.AttemptAborted(plan=self._plan, trial=attempt.trial))
        else:
            digest = self._writer.trial_digest(attempt.trial)
            self._log(entries.AttemptEnded(plan=self._plan, trial=attempt.trial, digest=digest))
        self._tell(protocol.Ended(self._shown(attempt), None if self._totals_only else aborted))

    def attest(self, run: Run, result: Result) -> Attestation:
        self._log(entries.RunConcluded(plan=self._plan, outcome=entries.outcome_of(result.rule)))
        attestation = self._notary.attestation(self._plan)
        assert attestation
        return attestation

    def _shown(self, attempt: Attempt) -> Attempt:
        return Attempt(attempt.trial, "") if self._totals_only else attempt

    def _log(self, entry: entries.Entry) -> None:
        with self._notary.store.writing() as database:
            ledger.append(database, entry, self._submission.operator, self._submission.agent)

    def _tell(self, step: protocol.Step) -> None:
        self._steps.write(msgspec.json.encode(step) + b"\n")
