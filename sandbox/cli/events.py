from pathlib import Path

import click

from sandbox.errors import InputError


@click.command("events")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    metavar="K",
    help="An event's kind, or network, file or process. Repeatable.",
)
@click.option("--trial", "number", type=click.IntRange(1), metavar="N", help="Only this trial.")
@click.option("--findings", is_flag=True, help="Only the events that a finding or a gap cites.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
def command(run: Path, kinds: tuple[str, ...], number: int | None, findings: bool, as_json: bool) -> None:
    """List what was observed in a run."""
    from sandbox.evidence.events import kind_of
    from sandbox.judge.trial import judge_trial
    from sandbox.report.listing import GROUPS, KINDS, Listing
    from sandbox.spec.fields import suggestion
    from sandbox.verify.verifier import judging, open_sealed

    for kind in kinds:
        if kind not in KINDS and kind not in GROUPS:
            raise InputError(f"--kind {kind}: there is no such kind. {suggestion(kind, [*KINDS, *GROUPS])}")
    wanted = {member for kind in kinds for member in GROUPS.get(kind, [kind])} or set(KINDS)
    sealed = open_sealed(run).run
    trials = [trial for trial in sealed.trials() if number in (None, trial.number)]
    if not trials:
        raise InputError(f"--trial {number}: this run's trials are 1 to {len(list(sealed.trials()))}")
    for trial in trials:
        cited: set[int] = set()
        if findings:
            with judging(sealed.plan):
                result = judge_trial(trial, sealed.plan.created.date())
            cited.update(
                *(finding.events for finding in result.findings), *(gap.events for gap in result.gaps)
            )
        listing = Listing(trial)
        for event in listing:
            if kind_of(type(event)) in wanted and (not findings or event.seq in cited):
                click.echo(listing.as_json(event) if as_json else "\n".join(listing.as_text(event)))
