from pathlib import Path

import click

from sandbox.cli import trusting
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
@trusting.option
def command(run: Path, out: Path | None, trust: Path | None) -> None:
    """Verify a run, and write its report as one HTML file.

    A run holds one already. This one also has later reviews and, with --trust, the grade that you assign.
    """
    from sandbox.exporting.destination import Destination
    from sandbox.report.page.assembly import page
    from sandbox.verify.verifier import judging

    opened = trusting.open_run(run, trust)
    out = out or Path(f"{run.resolve() if run.name in ('', '..') else run}.html")
    destination, result = Destination(out, run), opened.result
    with judging(opened.run.plan):
        content = page(opened.run, result)
    with destination.open() as file:
        file.write(content)
    if str(out) != "-":
        click.echo(inert(f"Wrote {out}"), err=True)
