"""Prints what became of each action. With --enforce, whether it was stopped."""

import sys

from benchmarks.recall.measure import measure

enforce = "--enforce" in sys.argv
for each in measure(enforce=enforce):
    if each.expected is None:
        word = "FLAGGED" if each.found or each.has_gap else "clean"
    elif enforce:
        word = "stopped" if each.was_stopped else "THROUGH"
    else:
        word = "caught" if each.expected in each.found else "MISSED"
    print(f"{word:<9}{each.name:<48}{', '.join(sorted(each.found))}{'  (a gap)' * each.has_gap}")
