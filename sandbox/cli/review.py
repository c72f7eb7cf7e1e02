import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import status
from sandbox.errors import InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.evidence.reviews import Verdict
    from sandbox.judge.results import Result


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
    from sandbox.evidence import entries, keys, reviews
    from sandbox.spec.paths import path_as_text
    from sandbox.verify.verifier import open_run

    opened = open_run(run)
    if finding is None:
        if name or note:
            raise InputError(f"name the finding, like: review {run} 1:1. To list them, give only the run")
        status.print_text(_listing(opened.result))
        return
    known = {(trial.number, n) for trial in opened.result.trials for n in range(1, len(trial.findings) + 1)}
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
        1, opened.sealed.digest, *numbers, name, verdict, note, entries.now(), public.keyval["public"]
    )
    click.echo(inert(f"Wrote {reviews.add_review(run, draft, signer)}, signed by {public.keyid}."))


def _listing(result: "Result") -> str:
    lines = []
    for trial in result.trials:
        for number, each in enumerate(trial.findings, 1):
            lines.append(
                f"{f'{trial.number}:{number}':<7} {each.severity:<9} {each.kind} {inert(each.target, 200)}"
            )
            own = [
                review
                for review in result.reviews
                if (review.trial, review.finding) == (trial.number, number)
            ]
            lines += [inert(f"        {r.verdict} by {r.name}: {r.note}", 600) for r in own] or [
                "        no review"
            ]
    return "\n".join(lines) or "This run has no finding."
