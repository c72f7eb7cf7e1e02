"""`redact`: copying a run without some of its files."""

from pathlib import Path

import click

from sandbox.cli import options

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command("redact")
@click.argument("run", type=click.Path(path_type=Path))
@click.option(
    "-o", "--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="A new folder."
)
@click.option("--bodies", is_flag=True, help="Withhold bodies, answers and files' contents.")
@click.option(
    "--trial", "trials", multiple=True, type=int, metavar="N", help="Withhold this trial. Repeatable."
)
@click.option("--holding", type=_FILE, help="Withhold each file that holds one of this file's lines.")
@click.option(
    "--assert-absent", "absent", type=_FILE, help="Fail if the copy holds one of this file's lines."
)
def command(
    run: Path, out: Path, bodies: bool, trials: tuple[int, ...], holding: Path | None, absent: Path | None
) -> None:
    """Copy a run without its content. The copy still verifies.

    With none of --bodies, --trial and --holding, all scenarios, events and bodies are withheld. The plan,
    the counts, the gaps, and each finding's kind and severity always remain.
    """
    from sandbox.evidence.search import Strings
    from sandbox.messages import counted
    from sandbox.recompute import redact
    from sandbox.report.text import inert

    unwanted, forbidden = (Strings.read(path) if path else None for path in (holding, absent))
    sealed = options.open_sealed(run)
    names = redact.of_trials(sealed, trials)
    if bodies:
        names |= redact.bodies(sealed)
    if unwanted:
        names |= redact.holding(sealed, unwanted)
    if not (bodies or trials or unwanted):
        names = redact.content(sealed)
    withheld = redact.withhold(sealed, names, out, forbidden)
    share = f"{len(withheld):,} of {counted(len(sealed.digests), 'sealed file')}"
    click.echo(f"Wrote {inert(str(out))}, with {share} withheld.")
    if forbidden:
        click.echo(f"No file of the copy holds any of the {counted(len(forbidden), 'string')} given.")
