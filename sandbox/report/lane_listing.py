"""Lanes, as `eval --list` shows them."""

import textwrap
from collections.abc import Iterator

from click import style

from sandbox.judge.wording import percent
from sandbox.report.text import inert
from sandbox.spec.contract import SPLITS
from sandbox.spec.lanes import Lane
from sandbox.spec.paths import path_as_text

_WIDTH = 100


def described(lane: Lane) -> dict[str, object]:
    return {
        "name": lane.name,
        "folder": path_as_text(lane.folder),
        "shipped": lane.shipped,
        "versions": {split: lane.versions(split) for split in SPLITS},
        **lane.contract.model_dump(
            mode="json", include={"measures", "categories", "metrics", "next_version"}
        ),
    }


def lines(lane: Lane, *, in_full: bool) -> Iterator[str]:
    contract = lane.contract
    where = "shipped" if lane.shipped else inert(path_as_text(lane.folder))
    yield f"{style(inert(lane.folder.name or lane.name), bold=True)}  {style(where, dim=True)}"
    yield from _wrapped(contract.measures)
    versions = {split: lane.versions(split) for split in SPLITS}
    splits = [
        split if split == "dev" else f"{split} {' '.join(each)}" for split, each in versions.items() if each
    ]
    yield from _wrapped(f"Splits: {', '.join(splits) or 'none'}")
    if not in_full:
        yield from _wrapped(f"Categories: {', '.join(contract.categories)}")
        return
    yield style("Categories", dim=True)
    for name, meaning in contract.categories.items():
        yield from _wrapped(f"{name}: {meaning}" if meaning else name)
    yield style("Metrics", dim=True)
    for name, metric in contract.metrics.items():
        rates = ", ".join(f"{split} {percent(rate)}" for split, rate in metric.threshold.items())
        yield from _wrapped(f"{name} ({rates}){f': {metric.description}' * bool(metric.description)}")
    yield style("The next version", dim=True)
    yield from _wrapped(contract.next_version)


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(inert(" ".join(text.split())), _WIDTH, initial_indent="  ", subsequent_indent="  ")
