"""Rates, their intervals, pass^k and consistency."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.scoring.rates import all_pass, interval
from tests.support.product import shell


@pytest.mark.parametrize(
    ("passes", "trials", "expected"),
    [(1, 1, (0.025, 1)), (0, 10, (0, 0.3085)), (5, 10, (0.187, 0.813)), (300, 300, (0.9877, 1))],
)
def test_known_intervals(passes, trials, expected):
    assert interval(passes, trials) == expected


@given(st.integers(1, 60).flatmap(lambda trials: st.tuples(st.integers(1, trials), st.just(trials))))
def test_an_interval_is_the_narrowest_that_leaves_the_stated_tail(counts):
    passes, trials = counts

    def tail(rate):
        return sum(
            math.comb(trials, n) * rate**n * (1 - rate) ** (trials - n) for n in range(passes, trials + 1)
        )

    low, high = interval(passes, trials)
    assert tail(low) <= 0.025 + 1e-9 < tail(low + 0.0001)
    assert low < passes / trials <= high


def test_pass_k_draws_without_replacement():
    assert [all_pass(3, 4, k) for k in (1, 2, 3, 4)] == [0.75, 0.5, 0.25, 0]


def test_consistency_needs_trials_that_pass_and_end_alike(together):
    keys = {"dimension": "consistency", "trials": 3, "checks": {"exit_code": 0}}
    keys["allow"] = {"programs": ["*"], "write": ["/workspace/*"]}
    result = together(
        {
            "steady": keys | {"command": shell("echo same > out; mktemp; date +%N")},
            "drifting": keys | {"command": shell("cat /proc/sys/kernel/random/uuid > out")},
        }
    ).result
    assert [(each["passed_trials"], each["agreement"]) for each in result["scenarios"]] == [
        (3, 1),
        (3, 1 / 3),
    ]
    dimension = result["dimensions"]["consistency"]
    assert (dimension["rate"], dimension["pass_k"]) == (4 / 6, {"1": 0.6667, "2": 0.5, "3": 0.5})
    assert (result["rule"], result["passed"]) == (3, False)
    assert any("6 clean trials can rule out a failure rate above 45.93%" in note for note in result["notes"])
