"""`verify`: checking a run's seal, recomputing its result, and assigning its grade."""

from pathlib import Path

import click

from sandbox.cli import options, status


@click.command("verify")
@click.argument("run", type=click.Path(path_type=Path))
@options.trust_option
@click.option(
    "--online/--offline",
    default=None,
    help="Require the observer's later word, or don't ask for it [ask if it has a url].",
)
@status.json_option
def command(run: Path, trust: Path | None, online: bool | None, as_json: bool) -> None:
    """Check a run's seal, recompute its result, and assign its grade.

    Needs neither Docker nor root.
    """
    from sandbox.report.terminal import provenance

    verified = options.open_run(run, trust, online)
    result = verified.result
    if not as_json:
        status.print_text(provenance(verified, status.width()) + "\n")
    status.conclude(result, as_json=as_json, verified=True)
