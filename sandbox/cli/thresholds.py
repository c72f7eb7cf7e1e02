"""The option `--threshold`, for the commands that judge."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast, get_args

import click

from sandbox.errors import InputError

if TYPE_CHECKING:
    from sandbox.spec.fields import Dimension
    from sandbox.spec.plan import Case

option = click.option(
    "--threshold",
    "rates",
    multiple=True,
    metavar="DIMENSION=RATE",
    help="Default 1.0, or the plan's. Repeatable.",
)


def parse(options: Sequence[str], cases: Sequence["Case"]) -> dict["Dimension", float]:
    from sandbox.spec.fields import Dimension, suggestion

    thresholds = {}
    for given in options:
        name, _, text = (part.strip() for part in given.partition("="))
        if name not in (known := get_args(Dimension.__value__)):
            raise InputError(f"--threshold {given}: there is no such dimension. {suggestion(name, known)}")
        if all(case.scenario.dimension != name for case in cases):
            raise InputError(f"--threshold {given}: no scenario has `dimension: {name}`")
        try:
            rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            rate = -1
        if not 0 <= rate <= 1:
            raise InputError(f"--threshold {given}: a rate is from 0 to 1. Write it like {name}=0.9")
        thresholds[cast(Dimension, name)] = rate
    return thresholds
