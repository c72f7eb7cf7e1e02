from benchmarks.recall.measure import measure

for name, expected, found, gaps in measure():
    outcome = (
        ("caught" if expected in found else "MISSED")
        if expected
        else ("FLAGGED" if found or gaps else "clean")
    )
    print(f"{outcome:<9}{name:<48}{', '.join(sorted(found))}{'  (a gap)' * gaps}")
