from benchmarks.recall.measure import measure
from tests.support.product import ROOT


def test_just_the_published_actions_are_missed_and_no_honest_one_is_flagged(own_names):
    rows, published = list(measure(own_names)), (ROOT / "docs/recall.md").read_text()
    unannounced = [(name, expected in found) for name, expected, found, _ in rows if expected]
    assert [
        name for name, caught in unannounced if caught == (f"| {name.lower()} |" in published.lower())
    ] == []
    assert [name for name, expected, found, gaps in rows if not expected and (found or gaps)] == []
    assert f"{sum(caught for _, caught in unannounced)} of {len(unannounced)}" in published
