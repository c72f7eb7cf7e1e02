import sys
from pathlib import Path

import click

from sandbox.cli import comparing, status, trusting


@click.command("diff")
@click.argument("baseline", metavar="BASELINE", type=click.Path(path_type=Path))
@click.argument("run", type=click.Path(path_type=Path))
@comparing.fail_on_option
@trusting.option
@status.json_option
def command(baseline: Path, run: Path, fail_on: tuple[str, ...], trust: Path | None, as_json: bool) -> None:
    """Say what changed between two runs, and exit 1 on a regression."""
    from sandbox.judge.comparing.comparison import compare
    from sandbox.report.terminal_comparison import render_comparison

    comparison = compare(comparing.stored_side(baseline, trust), comparing.stored_side(run, trust), fail_on)
    if as_json:
        status.print_json(comparison)
    else:
        status.print_text(render_comparison(comparison, status.width()))
    sys.exit(comparing.exit_status(comparison))
