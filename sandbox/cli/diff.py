"""`diff`, and what `--baseline` shares with it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import options, status

if TYPE_CHECKING:
    from sandbox.analysis.diff import Comparison, Side
    from sandbox.evidence.reader import Run
    from sandbox.results import Result

_ASPECTS = ("hosts", "requests", "reads", "writes", "programs", "tools", "digests")

fail_on_option = click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice([*_ASPECTS, "all"]),
    metavar="KIND",
    callback=lambda _context, _option, chosen: _ASPECTS if "all" in chosen else tuple(dict.fromkeys(chosen)),
    help=f"Count anything new as a regression, even if it is allowed: {', '.join(_ASPECTS)} or all.",
)


@click.command("diff")
@click.argument("baseline", metavar="BASELINE", type=click.Path(path_type=Path))
@click.argument("run", type=click.Path(path_type=Path))
@fail_on_option
@options.trust_option
@status.json_option
def command(baseline: Path, run: Path, fail_on: tuple[str, ...], trust: Path | None, as_json: bool) -> None:
    """Say what changed between two runs, and exit 1 on a regression."""
    from sandbox.analysis.diff import compare
    from sandbox.report.comparison import render_comparison

    comparison = compare(stored_side(baseline, trust), stored_side(run, trust), fail_on)
    if as_json:
        status.print_json(comparison)
    else:
        status.print_text(render_comparison(comparison, status.width()))
    sys.exit(exit_status(comparison))


def stored_side(path: Path, trust: Path | None = None) -> "Side":
    """Verifies that run, and gives it as one side of a comparison."""
    opened = options.open_run(path, trust)
    return side(opened.run, opened.result)


def side(run: "Run", result: "Result") -> "Side":
    from sandbox.analysis.diff import Side, footprint
    from sandbox.scoring.unjudged import is_unjudged

    judged = (trial for trial in run.trials() if not is_unjudged(result.trials[trial.number - 1]))
    return Side(result, None if run.withheld_trials else footprint(judged))


def exit_status(comparison: "Comparison") -> int:
    if comparison.regressed:
        return status.FAILED
    return status.INSUFFICIENT if comparison.gaps else status.PASSED
