"""`--baseline`: an earlier run, or another image that takes the same suite."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from sandbox.boundary.container.engine import Engine
from sandbox.cli import comparing, status
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.judge.comparing.comparison import Comparison, Side, compare
from sandbox.judge.results import Result
from sandbox.report.terminal import render
from sandbox.report.terminal_comparison import render_comparison
from sandbox.runner.preparation import Order
from sandbox.spec.envelope import Digests
from sandbox.verify.opening import open_sealed


class Baseline:
    def __init__(self, reference: str, out: Path | None) -> None:
        """Whatever is wrong with it shows here, before any trial."""
        self._reference = reference
        self._stored = comparing.stored_side(Path(reference)) if os.path.isdir(reference) else None
        if self._stored:
            return
        try:
            Engine().image(reference)
        except InputError:
            raise InputError(
                f"--baseline {reference} is no run's folder, and no image that Docker has"
            ) from None
        if out and os.path.lexists(_beside(out)):
            raise InputError(
                f"{_beside(out)} already exists, and the baseline's run goes there. Choose another --out"
            )

    def side(self, order: Order, result: Result, run: Callable[[Order], Result]) -> Side:
        if self._stored:
            return self._stored
        suite = order.suite
        if suite.envelope:  # The digests declare the version under test, which the baseline is not.
            suite = replace(suite, envelope=suite.envelope.model_copy(update={"digests": Digests()}))
        try:
            return _side(
                run(
                    replace(
                        order, image=self._reference, suite=suite, resume=None, out=_beside(Path(result.run))
                    )
                )
            )
        except (HostError, InputError) as error:
            raise EvidenceLost(
                f"the baseline could not run: {error}. The main run is sealed in {result.run}"
            ) from None


def _beside(out: Path) -> Path:
    return Path(f"{os.path.abspath(out) if out.name in ('', '..') else out}-baseline")


def _side(result: Result) -> Side:
    return comparing.side(open_sealed(Path(result.run)).run, result)


def compared(baseline: Side, result: Result, fail_on: tuple[str, ...]) -> Comparison:
    return compare(baseline, _side(result), fail_on)


def conclude(result: Result, comparison: Comparison, *, as_json: bool) -> NoReturn:
    if as_json:
        status.print_json(result, baseline=comparison)
    else:
        status.print_text(
            f"{render(result, status.width())}\n\n{render_comparison(comparison, status.width())}"
        )
    sys.exit(status.earned_by(result) or comparing.exit_status(comparison))
