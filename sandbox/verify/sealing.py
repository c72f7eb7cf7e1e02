"""A run's last step: it is judged from what is on disk, as a verifier will judge it, and sealed."""

from collections.abc import Callable, Mapping

import msgspec
from securesystemslib.signer import Signer

from sandbox.evidence import layout
from sandbox.evidence.attestation import Attestation
from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.evidence.writing import RunWriter
from sandbox.judge.ladder import judge_run
from sandbox.judge.results import Result, summary
from sandbox.verify.recomputing import grade_of

type Render = Callable[[Run, Result], Mapping[str, bytes]]
"""Gives more files by name, such as the report. The seal covers them, and a redacted copy lacks them."""
type Attest = Callable[[Run, Result], Attestation]
"""An observer logs how the run ended, and gives what its log then holds."""


def judge_and_seal(
    writer: RunWriter, signer: Signer, render: Render | None = None, attest: Attest | None = None
) -> Result:
    run = Run(Folder(writer.path))
    result = judge_run(run, grade_of(run.plan))
    for name, content in (render(run, result) if render else {}).items():
        writer.add_file(name, content)
    if attest:
        writer.add_file(layout.ATTESTATION, msgspec.json.encode(attest(run, result)))
    writer.seal(run.plan.image, result, summary(result), signer)
    writer.claim.hand_to_caller()
    return msgspec.structs.replace(result, run=str(writer.path))
