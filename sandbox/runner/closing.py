"""The end of a run: it is judged and sealed, and a holdout's evidence is encrypted."""

from msgspec import structs
from securesystemslib.signer import Signer

from sandbox.evidence.claims import Claim
from sandbox.evidence.writing import RunWriter
from sandbox.judge.results import Result
from sandbox.report.page.assembly import with_the_run
from sandbox.spec.suites import Suite
from sandbox.verify.sealing import Attest, judge_and_seal


def sealed(suite: Suite, writer: RunWriter, claim: Claim, signer: Signer, attest: Attest | None) -> Result:
    result = judge_and_seal(writer, signer, with_the_run, attest)
    if not suite.sealed:
        return result
    from sandbox.holdouts import runs

    runs.store(writer.path, suite.recipients, claim.path)
    claim.hand_to_caller()
    return structs.replace(runs.totals(result), run=str(claim.path))
