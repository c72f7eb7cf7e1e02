"""`export`: writing a verified run's traffic or result in another tool's format."""

import importlib
from pathlib import Path

import click

from sandbox.cli import options
from sandbox.errors import InputError
from sandbox.exporters import FORMATS
from sandbox.report.text import inert


@click.command("export")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--format", "format_", required=True, type=click.Choice(FORMATS), help="What to write.")
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), metavar="FILE", help="The file [standard output]."
)
@click.option("--trial", type=click.IntRange(1), metavar="N", help="With atif: only this trial.")
@options.trust_option
def command(run: Path, format_: str, out: Path | None, trial: int | None, trust: Path | None) -> None:
    """Write a run's traffic, result or trajectories for another tool.

    flows opens in `mitmweb -r`, and har in a browser's tools. sarif, junit and markdown are for CI, ocsf is
    for a SIEM, and atif is Harbor's trajectory.
    """
    from sandbox.exporters import output_file
    from sandbox.exporters.exported_run import ExportedRun
    from sandbox.exporters.output_file import Destination

    if trial and format_ != "atif":
        raise InputError(f"--trial goes with --format atif. A {format_} export holds the whole run")
    destination = Destination(out, output_file.export(format_))
    if format_ == "flows" and destination.is_terminal:
        raise InputError("flows are binary, and not for a terminal. Add -o FILE, then run: mitmweb -r FILE")
    verified = options.open_run(run, trust)
    if trial:
        options.trials_numbered(verified.run, trial)  # Refuses a number that the run does not have.
    subject = ExportedRun(verified.run, verified.result, trial)
    with destination.open() as file:
        remarks = importlib.import_module(f"sandbox.exporters.{format_}").write(subject, file)
    for remark in (*subject.missing(), *remarks):
        click.echo(f"note: {inert(remark)}", err=True)
