"""`report`: writing a verified run's HTML page."""

from pathlib import Path

import click

from sandbox.cli import options
from sandbox.report.text import inert


@click.command("report")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file, or - [RUN.html, beside the run].",
)
@options.trust_option
def command(run: Path, out: Path | None, trust: Path | None) -> None:
    """Verify a run, and write its report as one HTML file.

    A run usually holds one already. This one also has later reviews and, with --trust, the grade that you assign.
    """
    from sandbox.exporters import output_file
    from sandbox.exporters.output_file import Destination
    from sandbox.report.html.page import page

    verified = options.open_run(run, trust)
    out = out or Path(f"{run.resolve() if run.name in ('', '..') else run}.html")
    destination, result = Destination(out, output_file.REPORT), verified.result
    content = page(verified.run, result)
    with destination.open() as file:
        file.write(content)
    if str(out) != "-":
        click.echo(inert(f"Wrote {out}"), err=True)
