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
    out = out or _beside(run)
    destination, result = Destination(out, output_file.REPORT), verified.result
    content = page(verified.run, result)
    with destination.open() as file:
        file.write(content)
    if str(out) != "-":
        click.echo(inert(f"Wrote {out}"), err=True)


def _beside(run: Path) -> Path:
    """`a.html` for the folder `a` and for `a.zip`, and `a-b.html` for the run `a.zip/b`."""
    from sandbox.evidence.archives import SUFFIXES, archive_in

    if (archive := archive_in(run)) is None:
        return Path(f"{run.resolve() if run.name in ('', '..') else run}.html")
    name = archive.name
    stem = next((name[: -len(suffix)] for suffix in SUFFIXES if name.lower().endswith(suffix)), name)
    return archive.with_name(f"{'-'.join([stem, *run.relative_to(archive).parts])}.html")
