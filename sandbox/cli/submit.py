"""`run` and `eval` with `--observer`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.cli import options, status
from sandbox.cli.progress import LiveProgress
from sandbox.config.envelope import Split
from sandbox.config.trust import read_trust
from sandbox.container.building import image_named_by
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.archives import may_be_run
from sandbox.evidence.output_folders import OutputFolder
from sandbox.evidence.writer import default_folder
from sandbox.results import Result
from sandbox.runner import verbose
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from sandbox.submission import protocol
from sandbox.submission.client import NoAgentRan, ObserverClient, OwnImage, follow, submit_image

if TYPE_CHECKING:
    from sandbox.cli.run_options import RunFlags

TOKEN_VARIABLE = "MYTHOS_SANDBOX_TOKEN"


def submit(flags: "RunFlags", suite: str, split: Split | None = None, version: str | None = None) -> Result:
    """Has the observer run the image through one of its suites, and returns the result of the fetched run."""
    _check(flags)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"set {TOKEN_VARIABLE} to the token that the observer's holder gave you")
    verbose.mask(KnownKeys([KnownKey(TOKEN_VARIABLE, token)]))
    if version and not re.fullmatch(r"[vV]?[1-9][0-9]{0,5}", version):
        raise InputError(f"--version {version}: write it like v1")
    client = ObserverClient(flags.observer or "", flags.observer_ca, token)
    output = OutputFolder(flags.out) if flags.out else None
    try:
        if flags.resume:
            client.status(submission := flags.resume.name, 0)
        else:
            image = OwnImage.find(image_named_by(flags.image or "", status.tell))
            number = int(version.lstrip("vV")) if version else None
            submission = submit_image(
                client,
                protocol.Submission(suite, image.id, image.name, split or "", number),
                image,
                status.tell,
            )
            status.tell(f"Submitted as {submission}")
        status.agent_ran().set()  # Nobody can withdraw a submission.
        output = output or OutputFolder(default_folder(Path(submission).name))
        _fetch(client, submission, output.path)
    except BaseException:
        if output:
            output.discard()
        raise
    output.hand_to_caller()
    opened = options.open_run(output.path, flags.trust)
    if opened.run.withheld_trials and not opened.observed:
        from sandbox.holdouts.runs import as_sealed

        return as_sealed(opened.result, opened.sealed)
    return opened.result


def _fetch(client: ObserverClient, submission: str, folder: Path) -> None:
    go_on = f"To fetch it, add: --resume {submission}"
    try:
        follow(client, submission, lambda totals_only: LiveProgress(totals_only=totals_only))
        client.download(submission, folder)
    except NoAgentRan:
        status.agent_ran().clear()
        raise
    except KeyboardInterrupt:
        raise EvidenceLost(f"interrupted, but the observer goes on with the run. {go_on}") from None
    except HostError as error:
        raise EvidenceLost(f"{error}. {go_on}") from None


def _check(flags: "RunFlags") -> None:
    """Refuses what an operator can't choose, and bad input that would otherwise show only after the run."""
    set_by_holder = {
        "--agent": flags.agent,
        "--trials": flags.trials,
        "--policy": flags.policies,
        "--enforce": flags.enforce,
        "--threshold": flags.rates,
        "--cluster": flags.cluster,
        "--upstream-proxy": flags.upstream_proxy,
        "--upstream-ca": flags.upstream_ca,
    }
    for option, given in set_by_holder.items():
        if given:
            raise InputError(
                f"{option} is for the observer's holder to set: an operator supplies only the image"
            )
    if flags.baseline and not may_be_run(flags.baseline):
        raise InputError("with --observer, a baseline is a run. Submit the other image first")
    if flags.trust:
        read_trust(flags.trust)
