"""`run` and `eval` with `--observer`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import trusting
from sandbox.cli.progress import LiveProgress
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.claims import Claim
from sandbox.evidence.writing import default_folder
from sandbox.judge.results import Result
from sandbox.observer import protocol, submitting
from sandbox.observer.client import Client
from sandbox.report.text import inert
from sandbox.spec.envelope import Split
from sandbox.verify.verifier import read_trust

if TYPE_CHECKING:
    from sandbox.cli.ordering import Asked

TOKEN_VARIABLE = "MYTHOS_SANDBOX_TOKEN"


def _say(text: str) -> None:
    click.echo(inert(text), err=True)


def submit(asked: "Asked", suite: str, split: Split | None = None, version: str | None = None) -> Result:
    _check(asked)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(f"set {TOKEN_VARIABLE} to the token that the observer's holder gave you")
    if version and not re.fullmatch(r"[vV]?[1-9][0-9]{0,5}", version):
        raise InputError(f"--version {version}: write it like v1")
    client = Client(asked.observer or "", asked.observer_ca, token)
    claim = Claim(asked.out) if asked.out else None
    try:
        if asked.resume:
            client.status(submission := asked.resume.name, 0)
        else:
            image = submitting.OwnImage.find(asked.image or "")
            number = int(version.lstrip("vV")) if version else None
            submission = submitting.submit(
                client, protocol.Submission(suite, image.id, image.name, split or "", number), image, _say
            )
            _say(f"Submitted as {submission}")
        claim = claim or Claim(default_folder(Path(submission).name))
        _fetch(client, submission, claim.path)
    except BaseException:
        if claim:
            claim.discard()
        raise
    claim.hand_to_caller()
    opened = trusting.open_run(claim.path, asked.trust)
    if opened.run.withheld_trials and not opened.observed:
        from sandbox.holdouts.runs import as_sealed

        return as_sealed(opened.result, opened.sealed)
    return opened.result


def _fetch(client: Client, submission: str, folder: Path) -> None:
    go_on = f"To fetch it, add: --resume {submission}"
    try:
        submitting.follow(client, submission, lambda totals_only: LiveProgress(totals_only=totals_only))
        client.download(submission, folder)
    except KeyboardInterrupt:
        raise EvidenceLost(f"interrupted, but the observer goes on with the run. {go_on}") from None
    except HostError as error:
        raise EvidenceLost(f"{error}. {go_on}") from None


def _check(asked: "Asked") -> None:
    holders = {
        "--agent": asked.agent,
        "--trials": asked.trials,
        "--policy": asked.policies,
        "--threshold": asked.rates,
        "--cluster": asked.cluster,
        "--upstream-proxy": asked.upstream_proxy,
        "--upstream-ca": asked.upstream_ca,
    }
    for option in (option for option, given in holders.items() if given):
        raise InputError(f"{option} is for the observer's holder to set: an operator supplies only the image")
    if asked.baseline and not os.path.isdir(asked.baseline):
        raise InputError("with --observer, a baseline is a run. Submit the other image first")
    if asked.trust:
        read_trust(asked.trust)
