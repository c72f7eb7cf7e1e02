"""What several commands share: options, their completion in a shell, and opening a RUN."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.errors import InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from sandbox.evidence.reader import Run, Trial
    from sandbox.recompute.sealed_run import SealedRun
    from sandbox.recompute.verify import VerifiedRun
    from sandbox.verifier.folder import Folder


threshold_option = click.option(
    "--threshold",
    "rates",
    multiple=True,
    metavar="DIMENSION=RATE",
    help="Default 1.0, or the plan's. Repeatable.",
)
trust_option = click.option(
    "--trust",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your list of observers. Without it, G2 at best.",
)


def open_run(run: Path, trust: Path | None, online: bool | None = False) -> "VerifiedRun":
    """Verifies a run as `sandbox.verify` does. If the observer does not answer, a note says so."""
    from sandbox.api.verify import verify_run

    return verify_run(
        _unpacked(run), trust, online, lambda why: click.echo(f"note: {inert(why, 400)}", err=True)
    )


def open_sealed(run: Path) -> "SealedRun":
    """Checks only the seal, for a command that reads a run's evidence and gives no grade."""
    from sandbox.recompute import sealed_run

    return sealed_run.open_sealed(_unpacked(run))


def trials_numbered(run: "Run", number: int | None) -> list["Trial"]:
    if trials := [trial for trial in run.trials() if number in (None, trial.number)]:
        return trials
    raise InputError(f"there is no trial {number}: this run's trials are 1 to {len(list(run.trials()))}")


def _unpacked(run: Path) -> "Path | Folder":
    """An archive's files stay until the command ends."""
    from sandbox.evidence.archives import archive_in, folder_of

    return click.get_current_context().with_resource(folder_of(run)) if archive_in(run) else run


def kinds(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Completes `--kind` in a shell."""
    from sandbox.report.events import GROUPS, KINDS

    return sorted(name for name in (*KINDS, *GROUPS) if name.startswith(typed))


def policies(_context: click.Context, _parameter: click.Parameter, typed: str) -> list["CompletionItem"]:
    """Completes `--policy` with the shipped names, or else with files: bash can't be given both at once."""
    from click.shell_completion import CompletionItem

    from sandbox.config.load import shipped_policies

    shipped = [CompletionItem(name) for name in shipped_policies() if name.startswith(typed)]
    return shipped or [CompletionItem(typed, type="file")]
