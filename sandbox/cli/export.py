import importlib
from pathlib import Path

import click

from sandbox.cli import trusting
from sandbox.errors import InputError
from sandbox.exporting import FORMATS
from sandbox.report.text import inert


@click.command("export")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--format", "format_", required=True, type=click.Choice(FORMATS), help="What to write.")
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), metavar="FILE", help="The file [standard output]."
)
@trusting.option
def command(run: Path, format_: str, out: Path | None, trust: Path | None) -> None:
    """Write a run's traffic or result for another tool.

    flows opens in `mitmweb -r`, and har in a browser's tools. sarif, junit and markdown are for CI.
    """
    from sandbox.exporting.destination import Destination
    from sandbox.exporting.subject import Subject

    destination = Destination(out, run)
    if format_ == "flows" and destination.is_terminal:
        raise InputError("flows are binary, and not for a terminal. Add -o FILE, then run: mitmweb -r FILE")
    opened = trusting.open_run(run, trust)
    subject = Subject(opened.run, opened.result)
    with destination.open() as file:
        remarks = importlib.import_module(f"sandbox.exporting.{format_}").write(subject, file)
    for remark in (*subject.missing(), *remarks):
        click.echo(f"note: {inert(remark)}", err=True)
