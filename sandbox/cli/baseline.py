"""`--baseline`: comparing a run with an earlier one, or with another image that takes the same suite."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from sandbox.analysis.diff import Comparison, Side, compare
from sandbox.cli import diff, status
from sandbox.config.assessments import Suite
from sandbox.config.envelope import Digests
from sandbox.container.docker import Engine
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.archives import may_be_run
from sandbox.recompute.sealed_run import open_sealed
from sandbox.report.comparison import render_comparison
from sandbox.report.terminal import render
from sandbox.results import Result


class Baseline:
    def __init__(self, reference: str, out: Path | None) -> None:
        """`reference` is a run or an image. Whatever is wrong with it is raised here, before any trial."""
        self._reference = reference
        self._stored = diff.stored_side(Path(reference)) if may_be_run(reference) else None
        if self._stored:
            return
        try:
            Engine().images.get(reference)
        except InputError:
            raise InputError(
                f"--baseline {reference} is no run's folder, and no image that Docker has"
            ) from None
        if out and os.path.lexists(_beside(out)):
            raise InputError(
                f"{_beside(out)} already exists, and the baseline's run goes there. Choose another --out"
            )

    def side(self, suite: Suite, result: Result, run: Callable[[str, Suite, Path], Result]) -> Side:
        """The baseline's side of the comparison. An image is run now, into a folder beside that of `result`."""
        if self._stored:
            return self._stored
        if suite.envelope:  # The digests declare the version under test, which the baseline is not.
            suite = replace(suite, envelope=suite.envelope.model_copy(update={"digests": Digests()}))
        try:
            return _side(run(self._reference, suite, _beside(Path(result.run))))
        except (HostError, InputError) as error:
            raise EvidenceLost(
                f"the baseline could not run: {error}. The main run is sealed in {result.run}"
            ) from None


def compared(baseline: Side, result: Result, fail_on: tuple[str, ...]) -> Comparison:
    return compare(baseline, _side(result), fail_on)


def conclude(result: Result, comparison: Comparison, *, as_json: bool) -> NoReturn:
    """Prints the result and the comparison, and exits. A run that passed can still fail by a regression."""
    if as_json:
        status.print_json(result, baseline=comparison)
    else:
        status.print_text(
            f"{render(result, status.width())}\n\n{render_comparison(comparison, status.width())}"
        )
    sys.exit(status.earned_by(result) or diff.exit_status(comparison))


def _beside(out: Path) -> Path:
    return Path(f"{os.path.abspath(out) if out.name in ('', '..') else out}-baseline")


def _side(result: Result) -> Side:
    return diff.side(open_sealed(Path(result.run)).run, result)
