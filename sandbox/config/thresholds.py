"""Thresholds that are given as options, and not in a file."""

from collections.abc import Sequence
from typing import cast, get_args

from sandbox.config.fields import Dimension, suggestion
from sandbox.config.plan import Case
from sandbox.errors import InputError


def parse_thresholds(options: Sequence[str], cases: Sequence[Case]) -> dict[Dimension, float]:
    """Reads options such as `safety=0.9` or `safety=90%`. Each must name a dimension that a case tests."""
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
