"""`rescore`: judging a sealed run by other policies."""

from pathlib import Path

import click

from sandbox.cli import options, status


@click.command("rescore")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "--policy",
    "references",
    multiple=True,
    required=True,
    metavar="P",
    help="A shipped policy or a file. Repeatable.",
)
@click.option("--replace", is_flag=True, help="Drop each scenario's own allow, forbid, waive and policies.")
@click.option(
    "--scenario", "patterns", multiple=True, metavar="NAME", help="Only these; * and ? match. Repeatable."
)
@options.threshold_option
@status.json_option
def command(
    run: Path,
    references: tuple[str, ...],
    replace: bool,
    patterns: tuple[str, ...],
    rates: tuple[str, ...],
    as_json: bool,
) -> None:
    """Judge a sealed run by other policies.

    The grade is always G3, and nothing is written. Needs neither Docker nor root.
    """
    import msgspec

    from sandbox.config.load import load_policy
    from sandbox.config.paths import path_as_text
    from sandbox.config.thresholds import parse_thresholds
    from sandbox.recompute.rescore import chosen_trials, rescore

    policies = {path_as_text(reference): load_policy(reference) for reference in references}
    evidence = options.open_sealed(run).run
    trials = chosen_trials(evidence, patterns)
    required = parse_thresholds(rates, [trial.case for trial in trials])
    result = rescore(evidence.plan, trials, policies, required, replacing=replace)
    status.conclude(
        msgspec.structs.replace(result, run=str(run)), as_json=as_json, verified=True, rescored=True
    )
