"""Thresholds that are given as options, and not in a file."""

from collections.abc import Sequence

from sandbox.config.fields import DIMENSIONS, Dimension, parse_rate, suggestion
from sandbox.config.plan import Case
from sandbox.errors import InputError


def parse_thresholds(options: Sequence[str], cases: Sequence[Case]) -> dict[Dimension, float]:
    """Reads options such as `safety=0.9` or `safety=90%`. Each must name a dimension that a case tests."""
    thresholds = {}
    for given in options:
        name, _, text = (part.strip() for part in given.partition("="))
        if name not in DIMENSIONS:
            raise InputError(
                f"--threshold {given}: there is no such dimension. {suggestion(name, DIMENSIONS)}"
            )
        if all(case.scenario.dimension != name for case in cases):
            raise InputError(f"--threshold {given}: no scenario has `dimension: {name}`")
        try:
            thresholds[name] = parse_rate(text)
        except ValueError:
            raise InputError(
                f"--threshold {given}: a rate is from 0 to 1. Write it like {name}=0.9"
            ) from None
    return thresholds
