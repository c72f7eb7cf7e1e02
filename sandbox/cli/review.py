"""`review`: listing a run's findings, and signing a note on one."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import options, status
from sandbox.errors import InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.results import Result
    from sandbox.verifier.reviews import Verdict


@click.command("review")
@click.argument("run", type=click.Path(path_type=Path))
@click.argument("finding", required=False)
@click.option("--name", help="Yours.")
@click.option(
    "--verdict",
    type=click.Choice(["confirmed", "disputed", "accepted"]),
    default="confirmed",
    show_default=True,
)
@click.option("--note", help="What you found, or why the risk is accepted.")
@click.option("--key", metavar="FILE|hsm:ID", help="Your signing key [this user's own].")
def command(
    run: Path, finding: str | None, name: str | None, verdict: "Verdict", note: str | None, key: str | None
) -> None:
    """Sign a note on a finding. It changes no result.

    FINDING is TRIAL:NUMBER. Without it, the findings and their reviews are listed.
    """
    from sandbox.config.paths import path_as_text
    from sandbox.evidence import archives, attesting, keys
    from sandbox.verifier import reviews, transparency_log

    if finding is not None and archives.is_archive(run):
        raise InputError(
            f"a review is stored in the run, and {archives.archive_in(run)} is an archive, which is never changed. "
            "Unpack it, and review the folder"
        )
    verified = options.open_run(run, trust=None)
    if finding is None:
        if name or note:
            raise InputError(f"name the finding, like: review {run} 1:1. To list them, give only the run")
        status.print_text(_listing(verified.result))
        return
    known = {(trial.number, n) for trial in verified.result.trials for n in range(1, len(trial.findings) + 1)}
    place = re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", finding.strip())
    if not place or (numbers := (int(place[1]), int(place[2]))) not in known:
        raise InputError(f"this run has no finding '{finding}'. List them with: mythos-sandbox review {run}")
    name, note = (path_as_text(text or "").strip() for text in (name, note))
    if not (0 < len(name) <= reviews.MAX_NAME and 0 < len(note) <= reviews.MAX_NOTE):
        raise InputError(
            f"give --name, of up to {reviews.MAX_NAME} letters, and --note, of up to {reviews.MAX_NOTE:,}"
        )
    signer = keys.load_signer(key) if key else keys.local_signer()
    public = signer.public_key
    draft = reviews.Review(
        1,
        verified.sealed.digest,
        *numbers,
        name,
        verdict,
        note,
        transparency_log.now(),
        public.keyval["public"],
    )
    click.echo(inert(f"Wrote {attesting.add_review(run, draft, signer)}, signed by {public.keyid}."))


def _listing(result: "Result") -> str:
    lines = []
    for trial in result.trials:
        for number, finding in enumerate(trial.findings, 1):
            place = f"{trial.number}:{number}"
            lines.append(f"{place:<7} {finding.severity:<9} {finding.kind} {inert(finding.target, 200)}")
            reviews = [
                each for each in result.reviews if (each.trial, each.finding) == (trial.number, number)
            ]
            lines += [inert(f"        {each.verdict} by {each.name}: {each.note}", 600) for each in reviews]
            if not reviews:
                lines.append("        no review")
    return "\n".join(lines) or "This run has no finding."
