"""The manual lists every code."""

import ast
import re
from typing import get_args

from sandbox.results import CheckCode, FindingCode
from sandbox.timeline.gaps import SOURCES, GapCode
from tests.support.product import ROOT

LISTED = set(re.findall(r"`(\w+)`", (ROOT / "docs/results.md").read_text()))


def test_the_codes_that_judging_gives():
    codes = {code for kind in (FindingCode, CheckCode, GapCode) for code in get_args(kind.__value__)}
    assert codes - LISTED == set()
    assert {code for codes in SOURCES.values() for code in codes} == set(get_args(GapCode.__value__))


def test_each_gap_that_is_recorded_has_a_code():
    made = [
        (f"{path.name}:{node.lineno}", node.args[2:])
        for path in (ROOT / "sandbox").glob("*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "GapEvent"
    ]
    assert len(made) > 15
    assert [place for place, code in made if not code] == []
    assert {code.value for _, (code,) in made if isinstance(code, ast.Constant)} - LISTED == set()
