from pathlib import Path

import click

from sandbox.report.text import inert

KEY_VARIABLE = "MYTHOS_SANDBOX_HOLDOUT_KEY"
_PATH = click.Path(path_type=Path)
key_option = click.option(
    "--key", type=_PATH, metavar="FILE", envvar=KEY_VARIABLE, help=f"A holdout's age key.  [${KEY_VARIABLE}]"
)


@click.group("holdout")
def command() -> None:
    """Seal a lane's cases, so that nobody tunes an agent to them."""


@command.command()
@click.argument("file", type=_PATH)
def keygen(file: Path) -> None:
    """Write a new age key, and print its recipient."""
    from sandbox.holdouts import age

    click.echo(age.create_key(file))


@command.command()
@click.argument("cases", type=click.Path(path_type=Path, exists=True, file_okay=False))
@click.option("--lane", "reference", required=True, metavar="LANE")
@click.option(
    "--recipient", "recipients", multiple=True, required=True, metavar="age1...", help="Repeatable."
)
@click.option("--version", metavar="vN", help="The next, by default.")
def seal(cases: Path, reference: str, recipients: tuple[str, ...], version: str | None) -> None:
    """Encrypt a folder of cases as the lane's holdout/vN.age."""
    from sandbox.holdouts.cases import seal_cases
    from sandbox.spec.lanes import find_lane

    path, count = seal_cases(find_lane(reference), cases, recipients, version)
    click.echo(inert(f"Sealed {count:,} cases in {path}. Keep {cases} from whoever builds the agent."))


@command.command("open")
@click.argument("sealed", metavar="FILE|RUN", type=click.Path(path_type=Path, exists=True))
@click.option("-o", "--out", required=True, type=_PATH, metavar="DIR", help="A new folder.")
@key_option
def open_(sealed: Path, out: Path, key: Path | None) -> None:
    """Decrypt sealed cases, or the whole evidence of a holdout's run."""
    from sandbox.holdouts import age, cases, runs

    (runs.restore if sealed.is_dir() else cases.restore)(sealed, age.read_key(key), out)
    click.echo(inert(f"Wrote {out}. Whoever reads it can tune an agent to these cases."))
