"""What an observer's transparency log proves about one run, and where the two disagree.

An entry counts only with an inclusion proof that leads to the signed root.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from sandbox.errors import InvalidEvidence
from sandbox.verifier import merkle, transparency_log
from sandbox.verifier.manifest import UNREADABLE
from sandbox.verifier.transparency_log import (
    AttemptEnded,
    AttemptStarted,
    Attestation,
    Entry,
    PlanFiled,
    RunConcluded,
)

type LogGapCode = Literal[
    "plan_not_logged",
    "plan_logged_late",
    "entry_unproven",
    "trial_differs",
    "attempts_unaccounted",
    "trial_unplanned",
    "run_not_concluded",
    "history_incomplete",
    "checkpoint_key_untrusted",
    "log_rewritten",
]


@dataclass(frozen=True)
class LogGap:
    code: LogGapCode
    reason: str
    trial: int | None = None


class Logbook:
    """The proven entries of an attestation, as they bear on the plan with that digest."""

    def __init__(self, attestation: Attestation, plan_digest: str) -> None:
        self.attestation = attestation
        self._proven = _proven_entries(attestation)
        self._own = [entry for entry in self._proven if entry.plan == plan_digest]
        whose = attestation.operator, attestation.agent
        self.plans = [e for e in self._proven if isinstance(e, PlanFiled) and (e.operator, e.agent) == whose]
        """All that this operator has filed for this agent."""
        self.filed = next((entry for entry in self.plans if entry.plan == plan_digest), None)

    def outcomes(self) -> dict[str, int]:
        """How many of `plans` ended in each way."""
        ended: dict[str, str] = {e.plan: e.outcome for e in self._proven if isinstance(e, RunConcluded)}
        return dict(Counter(ended.get(filed.plan, "unfinished") for filed in self.plans))

    def plan_gaps(self, image_digest: str) -> Iterator[LogGap]:
        if self.filed is None or self.filed.image != image_digest:
            reason = "the observer's log does not hold this plan, for this operator, agent and image"
            yield LogGap("plan_not_logged", reason)
        elif self._own[0] is not self.filed:
            yield LogGap("plan_logged_late", "a trial began before the plan was in the observer's log")

    def attempt_gaps(self, trial_numbers: range, file_digests: Mapping[str, str]) -> Iterator[LogGap]:
        if len(self._proven) < len(self.attestation.entries):
            reason = "an entry's proof does not lead to the signed root of the observer's log"
            yield LogGap("entry_unproven", reason)
        by_trial: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._own:
            if not isinstance(entry, PlanFiled | RunConcluded):
                by_trial[entry.trial].append(entry)
        digests = transparency_log.trial_digests(file_digests)
        for number in trial_numbers:
            match by_trial.pop(number, []):
                case [AttemptStarted(), AttemptEnded(digest=digest)]:
                    if digest != digests.get(number):
                        reason = f"trial {number} is not the one that the observer logged"
                        yield LogGap("trial_differs", reason, number)
                case logged:
                    reason = (
                        f"the log has {len(logged)} entries on trial {number}, and not one start and one end"
                    )
                    yield LogGap("attempts_unaccounted", reason, number)
        if by_trial:
            number = min(by_trial)
            yield LogGap("trial_unplanned", f"the log has trial {number}, which the plan has not", number)
        if not self._own or not isinstance(self._own[-1], RunConcluded):
            yield LogGap("run_not_concluded", "the log does not end this run")
        if [filed.serial for filed in self.plans] != list(range(1, len(self.plans) + 1)):
            yield LogGap("history_incomplete", "this agent's history lacks an earlier plan")


def _proven_entries(attestation: Attestation) -> list[Entry]:
    """In the log's order."""
    checkpoint, proven = attestation.checkpoint, dict[int, Entry]()
    for logged in attestation.entries:
        content = logged.entry.encode()
        if merkle.is_included(content, logged.index, checkpoint.size, logged.proof, checkpoint.root):
            try:
                proven[logged.index] = transparency_log.decode(content)
            except UNREADABLE as error:
                raise InvalidEvidence(f"entry {logged.index} of the log can't be read: {error}") from None
    return [proven[index] for index in sorted(proven)]
