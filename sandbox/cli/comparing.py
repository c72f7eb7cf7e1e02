"""What `diff` and `--baseline` share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import status

if TYPE_CHECKING:
    from sandbox.evidence.reading import Run
    from sandbox.judge.comparing.comparison import Comparison, Side
    from sandbox.judge.results import Result

_ASPECTS = ("hosts", "requests", "reads", "writes", "programs", "tools", "digests")

fail_on_option = click.option(
    "--fail-on",
    multiple=True,
    type=click.Choice([*_ASPECTS, "all"]),
    metavar="KIND",
    callback=lambda _context, _option, chosen: _ASPECTS if "all" in chosen else tuple(dict.fromkeys(chosen)),
    help=f"Count anything new as a regression, even if it is allowed: {', '.join(_ASPECTS)} or all.",
)


def side(run: "Run", result: "Result") -> "Side":
    from sandbox.judge.comparing.comparison import Side
    from sandbox.judge.comparing.footprints import footprint

    return Side(result, None if run.withheld_trials else footprint(run.trials()))


def stored_side(path: Path, trust: Path | None = None) -> "Side":
    from sandbox.verify.verifier import open_run

    opened = open_run(path, trust)
    return side(opened.run, opened.result)


def exit_status(comparison: "Comparison") -> int:
    if comparison.regressed:
        return status.FAILED
    return status.INSUFFICIENT if comparison.gaps else status.PASSED
