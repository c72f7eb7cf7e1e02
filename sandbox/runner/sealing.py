"""The end of a run: it is judged and sealed, and a holdout's evidence is encrypted.

This is apart from run.py because its imports are slow, and are made while Docker starts the first container.
"""

from msgspec import structs
from securesystemslib.signer import Signer

from sandbox.config.assessments import Suite
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.output_folders import OutputFolder
from sandbox.evidence.writer import RunWriter
from sandbox.recompute.sealing import Attest, judge_and_seal
from sandbox.report.html.page import with_the_run
from sandbox.results import Result
from sandbox.runner.verbose import RUN_LOG


def seal_run(
    suite: Suite, writer: RunWriter, output: OutputFolder, signer: Signer, attest: Attest | None
) -> Result:
    """Judges and seals the run, and returns its result. Of a holdout, it returns only the totals.

    An agent has run by now, so an interrupt or an error becomes EvidenceLost, and can't pass for bad input.
    """
    RUN_LOG.info("judging the evidence")
    try:
        result = judge_and_seal(writer, signer, with_the_run, attest)
        if suite.encrypted:
            result = _encrypt(result, suite, writer, output)
    except (InputError, HostError, KeyboardInterrupt) as error:
        remedy = "" if suite.encrypted else f". To seal it, repeat the command with: --resume {output.path}"
        raise EvidenceLost(
            f"{str(error) or 'interrupted'}, so {output.path} is not sealed{remedy}"
        ) from error
    RUN_LOG.info("sealed %s with the key %s", output.path, signer.public_key.keyid)
    return result


def _encrypt(result: Result, suite: Suite, writer: RunWriter, output: OutputFolder) -> Result:
    from sandbox.holdouts import runs

    runs.store(writer.path, suite.recipients, output.path)
    output.hand_to_caller()
    return structs.replace(runs.totals(result), run=str(output.path))
