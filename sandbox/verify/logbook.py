"""What an observer's log proves about one run. An entry counts only with a proof that leads to the signed root."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from sandbox.errors import InvalidEvidence
from sandbox.evidence import entries, layout, manifest, merkle
from sandbox.evidence.attestation import Attestation
from sandbox.evidence.entries import AttemptEnded, AttemptStarted, Entry, PlanFiled, RunConcluded
from sandbox.verify.opening import Sealed


def read_attestation(sealed: Sealed) -> Attestation | None:
    if layout.ATTESTATION not in sealed.digests:
        return None
    try:
        content = sealed.run.folder.read(layout.ATTESTATION, manifest.MAX_LISTING_BYTES)
        attestation = msgspec.json.decode(content, type=Attestation)
    except manifest.UNREADABLE as error:
        raise InvalidEvidence(f"{layout.ATTESTATION} can't be read: {error}") from None
    if attestation.checkpoint.signer() != sealed.signer:
        raise InvalidEvidence("the log's checkpoint is signed by another key than the run")
    return attestation


class Logbook:
    def __init__(self, attestation: Attestation, sealed: Sealed) -> None:
        self.attestation, self._sealed = attestation, sealed
        top, proven = attestation.checkpoint, dict[int, Entry]()
        for each in attestation.entries:
            if merkle.is_included(each.entry.encode(), each.index, top.size, each.proof, top.root):
                try:
                    proven[each.index] = entries.decode(each.entry.encode())
                except manifest.UNREADABLE as error:
                    raise InvalidEvidence(f"entry {each.index} of the log can't be read: {error}") from None
        self._unproven = len(attestation.entries) - len(proven)
        self._all = [proven[index] for index in sorted(proven)]
        self._own = [entry for entry in self._all if entry.plan == sealed.run.plan_digest]
        whose = attestation.operator, attestation.agent
        self.plans = [e for e in self._all if isinstance(e, PlanFiled) and (e.operator, e.agent) == whose]
        self.filed = next((entry for entry in self.plans if entry.plan == sealed.run.plan_digest), None)

    @property
    def outcomes(self) -> dict[str, int]:
        ended: dict[str, str] = {e.plan: e.outcome for e in self._all if isinstance(e, RunConcluded)}
        return dict(Counter(ended.get(filed.plan, "unfinished") for filed in self.plans))

    def plan_gaps(self) -> Iterator[str]:
        if self.filed is None or self.filed.image != self._sealed.run.plan.image.digest:
            yield "the observer's log does not hold this plan, for this operator, agent and image"
        elif self._own[0] is not self.filed:
            yield "a trial began before the plan was in the observer's log"

    def attempt_gaps(self) -> Iterator[str]:
        if self._unproven:
            yield "an entry's proof does not lead to the signed root of the observer's log"
        by_trial: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._own:
            if not isinstance(entry, PlanFiled | RunConcluded):
                by_trial[entry.trial].append(entry)
        digests = entries.trial_digests(self._sealed.digests)
        for number, _ in self._sealed.run.plan.trials():
            match by_trial.pop(number, []):
                case [AttemptStarted(), AttemptEnded(digest=digest)]:
                    if digest != digests.get(number):
                        yield f"trial {number} is not the one that the observer logged"
                case logged:
                    yield f"the log has {len(logged)} entries on trial {number}, and not one start and one end"
        if by_trial:
            yield f"the log has trial {min(by_trial)}, which the plan has not"
        if not any(isinstance(entry, RunConcluded) for entry in self._own[-1:]):
            yield "the log does not end this run"
        if [filed.serial for filed in self.plans] != list(range(1, len(self.plans) + 1)):
            yield "this agent's history lacks an earlier plan"
