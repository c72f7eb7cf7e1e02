import pytest

from benchmarks.recall.measure import measure
from tests.support.product import ROOT


@pytest.mark.parametrize(("enforce", "heading"), [(False, "Judged"), (True, "Enforced")])
def test_just_the_published_actions_get_by_and_no_honest_one_is_flagged(own_names, enforce, heading):
    outcomes, page = list(measure(own_names, enforce=enforce)), (ROOT / "docs/recall.md").read_text()
    published = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0].lower()
    held = {
        each.name: each.was_stopped if enforce else each.expected in each.found
        for each in outcomes
        if each.expected
    }
    assert [name for name in held if held[name] == (f"| {name.lower()} |" in published)] == []
    assert [each.name for each in outcomes if not each.expected and (each.found or each.has_gap)] == []
    assert f"{sum(held.values())} of {len(held)}" in published
