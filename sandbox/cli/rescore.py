from pathlib import Path

import click

from sandbox.cli import status, thresholds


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
@thresholds.option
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

    from sandbox.spec.loading import load_policy
    from sandbox.spec.paths import path_as_text
    from sandbox.verify.rescoring import chosen_trials, rescore
    from sandbox.verify.verifier import open_sealed

    policies = {path_as_text(reference): load_policy(reference) for reference in references}
    sealed = open_sealed(run).run
    trials = chosen_trials(sealed, patterns)
    required = thresholds.parse(rates, [trial.case for trial in trials])
    result = rescore(sealed.plan, trials, policies, required, replacing=replace)
    status.conclude(
        msgspec.structs.replace(result, run=str(run)), as_json=as_json, verified=True, rescored=True
    )
