"""The report of a large run, beside that of a small one, until Chromium has drawn the first trial's timeline."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import judging
from benchmarks.measuring import Row, medians, ratio
from sandbox.evidence.reader import Run
from sandbox.report.html.page import page
from sandbox.scoring.verdict import judge_run
from sandbox.verifier.folder import Folder
from tests.support import browser


def written(folder: Path, turns: int, events_a_turn: int) -> Path:
    run = Run(Folder(judging.write_run(folder, turns, events_a_turn)))
    (file := folder / f"{turns}.html").write_bytes(page(run, judge_run(run, "G2")))
    return file


def rows(folder: Path) -> Iterator[Row]:
    large, small = written(folder, 200, 500), written(folder, 1, 80)
    yield Row("The report of 100,000 events", large.stat().st_size / 1e6, " MB", 15)
    with browser.chromium() as chromium:

        def show(file: Path) -> None:
            tab.goto("about:blank")
            browser.open_report(tab, file).wait_for_selector("#view a.row")

        tab = chromium.new_page()
        ours, theirs = medians(partial(show, large), partial(show, small), rounds=9)
    yield ratio("  until it is usable, against that of 100 events", ours, theirs, 4)
