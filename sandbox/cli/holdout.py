"""`holdout`: making age keys, and encrypting and decrypting a lane's cases."""

from pathlib import Path

import click

from sandbox.cli import options
from sandbox.report.text import inert

KEY_VARIABLE = "MYTHOS_SANDBOX_HOLDOUT_KEY"
_PATH = click.Path(path_type=Path)
key_option = click.option(
    "--key", type=_PATH, metavar="FILE", envvar=KEY_VARIABLE, help=f"A holdout's age key.  [${KEY_VARIABLE}]"
)


@click.group("holdout")
def command() -> None:
    """Encrypt a lane's cases, so that nobody tunes an agent to them."""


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
    from sandbox.config.lanes import find_lane
    from sandbox.holdouts.cases import encrypt_cases

    path, count = encrypt_cases(find_lane(reference), cases, recipients, version)
    click.echo(inert(f"Encrypted {count:,} cases in {path}. Keep {cases} from whoever builds the agent."))


@command.command("open")
@click.argument("encrypted", metavar="FILE|RUN", type=_PATH)
@click.option("-o", "--out", required=True, type=_PATH, metavar="DIR", help="A new folder.")
@key_option
def open_(encrypted: Path, out: Path, key: Path | None) -> None:
    """Decrypt a holdout's cases, or the whole evidence of a run of them."""
    from sandbox.evidence.archives import may_be_run
    from sandbox.holdouts import age, cases, runs

    identities = age.read_key(key)
    if may_be_run(encrypted):
        runs.restore(options.open_sealed(encrypted), identities, out)
    else:
        cases.restore(encrypted, identities, out)
    click.echo(inert(f"Wrote {out}. Whoever reads it can tune an agent to these cases."))
