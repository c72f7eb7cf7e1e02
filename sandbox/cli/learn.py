"""`learn`: drafting a policy from what runs did."""

from collections.abc import Iterator
from pathlib import Path

import click

from sandbox.cli import options, status


@click.command("learn")
@click.argument("runs", nargs=-1, required=True, metavar="RUN...", type=click.Path(path_type=Path))
def command(runs: tuple[Path, ...]) -> None:
    """Print a draft policy that covers what these runs did."""
    from sandbox.analysis.learn import draft_policy
    from sandbox.errors import InputError
    from sandbox.recompute.result import judging
    from sandbox.scoring.trial import Judgement

    def judgements() -> Iterator[Judgement]:
        for sealed in map(options.open_sealed, runs):
            run = sealed.run
            if failed := sealed.unjudged:
                raise InputError(
                    f"{run.folder.path}: trial {min(failed)} could not be judged. Leave that run out"
                )
            if run.withheld_trials and not any(run.whole_trials()):
                raise InputError(
                    f"{run.folder.path}: evidence of every trial is withheld. Give the whole run"
                )
            status.say_what_is_withheld(run, "The draft does not cover what happened there.")
            with judging(run.plan):
                yield from (Judgement(trial, run.plan.created.date()) for trial in run.whole_trials())

    click.echo(draft_policy(judgements()).encode())
