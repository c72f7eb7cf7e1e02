"""`import`: sealing someone else's record as a run."""

import shlex
from pathlib import Path

import click

from sandbox.cli import status
from sandbox.errors import InputError
from sandbox.importers import FORMATS
from sandbox.report.text import inert


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--format", "format_", required=True, type=click.Choice(FORMATS), help="What the record is.")
@click.option(
    "--commands",
    metavar="REGEX",
    help="Finds a command in the model's text, as its one group. For agents that use no tool calls.",
)
@click.option(
    "-o", "--out", type=click.Path(path_type=Path), metavar="RUN", help="The run's folder [runs/<id>]."
)
def command(file: Path, format_: str, commands: str | None, out: Path | None) -> None:
    """Seal someone else's record as a run of grade G3.

    FILE may also be a folder of such files. Needs neither Docker nor root.
    """
    from sandbox.importers.importer import import_file
    from sandbox.messages import counted

    try:
        result, remarks = import_file(file, format_, out, commands)
    except MemoryError:
        raise InputError(
            f"{file}: there is not enough memory for it. Split it, and import each part"
        ) from None
    trials, run = result.trials, shlex.quote(result.run)
    counts = [
        counted(len({trial.scenario for trial in trials}), "scenario"),
        counted(len(trials), "trial"),
        counted(sum(len(trial.tool_calls) for trial in trials), "tool call"),
        counted(sum(len(trial.gaps) for trial in trials), "gap"),
    ]
    first_gap = [f"First gap, in trial {t.number}: {gap.reason}" for t in trials for gap in t.gaps][:1]
    lines = [
        f"Sealed {run} as grade {result.grade}: {', '.join(counts)}.",
        *remarks,
        *first_gap,
        "Only what the record reports can be judged. Files and processes were not observed.",
        "",
        f"Next: mythos-sandbox learn {run} > policy.yaml",
        f"      mythos-sandbox rescore {run} --policy policy.yaml",
    ]
    with status.printing_sealed(result):
        status.print_text("\n".join(inert(line, 2000) for line in lines))
