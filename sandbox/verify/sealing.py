"""A run's last step: it is judged from what is on disk, as a verifier will judge it, and sealed."""

import os

import msgspec
from securesystemslib.signer import Signer

from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.evidence.writing import RunWriter
from sandbox.judge.ladder import judge_run
from sandbox.judge.results import Result, summary
from sandbox.verify.verifier import grade_of


def judge_and_seal(writer: RunWriter, signer: Signer) -> Result:
    run = Run(Folder(writer.path))
    result = judge_run(run, grade_of(run.plan))
    writer.seal(run.plan.image, result, summary(result), signer)
    if "SUDO_UID" in os.environ:
        writer.give_to(int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)))
    return msgspec.structs.replace(result, run=str(writer.path))
