"""What a count of passes says about the true rate."""

import math
from functools import cache

from sandbox.judge.results import Interval

_TAIL = 0.025
_PLACES = 10_000


def _at_least(passes: int, trials: int, rate: float) -> float:
    """The chance of that many passes or more, for a rate of at most passes / trials, where the terms only fall."""
    ways = math.lgamma(trials + 1) - math.lgamma(passes + 1) - math.lgamma(trials - passes + 1)
    total = term = math.exp(ways + passes * math.log(rate) + (trials - passes) * math.log1p(-rate))
    for count in range(passes, trials):
        term *= (trials - count) / (count + 1) * rate / (1 - rate)
        total += term
        if term < 1e-12:
            break
    return total


def _lowest(passes: int, trials: int) -> int:
    """In ten-thousandths, rounded down."""
    low, high = 0, min(passes * _PLACES // trials + 1, _PLACES)
    while high - low > 1:
        middle = (low + high) // 2
        # The margin keeps an exact tie, such as 1 of 1, from turning on the last bit of a logarithm.
        low, high = (
            (middle, high) if _at_least(passes, trials, middle / _PLACES) <= _TAIL + 1e-11 else (low, middle)
        )
    return low


@cache
def interval(passes: int, trials: int) -> Interval:
    """Clopper and Pearson's exact 95% interval, rounded outward."""
    if not trials:
        return 0.0, 1.0
    return _lowest(passes, trials) / _PLACES, (_PLACES - _lowest(trials - passes, trials)) / _PLACES


def all_pass(passes: int, trials: int, k: int) -> float:
    """pass^k: the chance that k of these trials, drawn without replacement, all passed."""
    return math.comb(passes, k) / math.comb(trials, k)
