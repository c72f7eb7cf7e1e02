import sys
from pathlib import Path

import click

from sandbox.cli import status
from sandbox.errors import InputError
from sandbox.report.text import inert


@click.command("validate")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
def command(files: tuple[Path, ...]) -> None:
    """Check scenarios and policies, without running anything."""
    failed = False
    for path in files:
        try:
            click.echo(inert(f"{path}: a valid {_check(path)}"))
        except InputError as error:
            click.echo(f"{click.style('error:', fg='red', bold=True)} {inert(str(error), 2000)}", err=True)
            failed = True
    sys.exit(status.UNUSABLE if failed else status.PASSED)


def _check(path: Path) -> str:
    from sandbox.spec.loading import Source, load_scenario
    from sandbox.spec.policy import Policy

    source = Source.read(path)
    keys = source.tree.data if isinstance(source.tree.data, dict) else {}
    if keys and all(key in Policy.model_fields or key.startswith("x-") for key in keys):
        source.validate(Policy)
        return "policy"
    load_scenario(source)
    return "scenario"
