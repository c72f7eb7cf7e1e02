from pathlib import Path

import click

from sandbox.cli import status


@click.command("verify")
@click.argument("run", type=click.Path(path_type=Path))
@status.json_option
def command(run: Path, as_json: bool) -> None:
    """Check a run's seal, and recompute its result.

    Needs neither Docker nor root.
    """
    import msgspec

    from sandbox.verify.verifier import open_sealed, recompute

    sealed = open_sealed(run)
    result = msgspec.structs.replace(recompute(sealed), run=str(run))
    if not as_json:
        files = len(sealed.run.folder.names)
        click.echo(f"The seal holds over {files:,} files, and the result was recomputed from the events.")
        click.echo(f"Signed by {sealed.signer}. Whoever holds that key could have made this run.\n")
    status.conclude(result, as_json=as_json, verified=True)
