"""`validate`: checking any file that users write, whose kind is told by its keys."""

import os
import sys
from pathlib import Path

import click

from sandbox.cli import run_options, status
from sandbox.errors import InputError
from sandbox.report.text import inert


@click.command("validate")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.Path(path_type=Path))
@run_options.agent_option
def command(files: tuple[Path, ...], agent: Path | None) -> None:
    """Check scenarios, policies, assessments, lanes and trust files, without running anything."""
    failed = False
    for path in files:
        try:
            click.echo(inert(f"{path}: a valid {_check(path, agent)}"))
        except InputError as error:
            status.print_error(str(error))
            failed = True
    sys.exit(status.UNUSABLE if failed else status.PASSED)


def _check(path: Path, agent: Path | None) -> str:
    """Says what kind of file it is. Raises InputError if it is not valid."""
    from sandbox.config.assessments import CONTRACT, load_suite
    from sandbox.config.lanes import Lane
    from sandbox.config.load import Source
    from sandbox.config.policy import Policy
    from sandbox.config.scenario_files import Additions
    from sandbox.config.trust import Trust
    from sandbox.messages import counted

    additions = Additions.read(agent=agent)
    if path.name == CONTRACT or os.path.isdir(path):
        sizes = Lane.read(path if os.path.isdir(path) else path.parent).check(additions)
        return f"lane ({', '.join(sizes)})"
    source = Source.read(path)
    if "observers" in source.keys:
        source.validate(Trust)
        return "trust file"
    if source.keys and all(key in Policy.model_fields or key.startswith("x-") for key in source.keys):
        source.validate(Policy)
        return "policy"
    suite = load_suite([path], additions)
    if suite.envelope:
        return f"assessment of {counted(len(suite.scenarios), 'scenario')}"
    return (
        f"scenario with {counted(len(suite.scenarios), 'case')}" if len(suite.scenarios) > 1 else "scenario"
    )
