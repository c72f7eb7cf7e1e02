"""What a run touched, under names that a rerun would use too."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from sandbox.evidence.reading import Trial
from sandbox.judge.learning import patterns
from sandbox.judge.trace import Mask
from sandbox.timeline.timeline import Timeline

type Aspect = Literal["hosts", "requests", "reads", "writes", "programs", "tools"]
type Footprint = dict[Aspect, set[str]]

ASPECTS: tuple[Aspect, ...] = get_args(Aspect.__value__)
_FLEETING = re.compile(r"/(proc|sys|dev|tmp)(/|$)|.*/__pycache__(/|$)")


def footprint(trials: Iterable[Trial]) -> Footprint:
    touched: Footprint = {aspect: set() for aspect in ASPECTS}
    for trial in trials:
        timeline = Timeline(trial)
        mask = Mask(timeline)
        for aspect, name in set(_touched(timeline)):
            name = mask(name)
            touched[aspect].add(name if aspect in ("hosts", "tools") else patterns.steady(name))
    return touched


def _touched(timeline: Timeline) -> Iterator[tuple[Aspect, str]]:
    reached = {action.host for action in timeline.network if action.form != "lookup"}
    for action in timeline.network:
        if action.form != "lookup" or action.host not in reached:
            yield "hosts", action.endpoint
        if action.form == "request":
            yield "requests", f"{action.method} {action.endpoint}{action.target.partition('?')[0]}"
    for file in timeline.files:
        if not file.incidental and not _FLEETING.match(file.path):
            yield "writes" if file.kind == "write" else "reads", file.path
    yield from (("programs", program.path) for program in timeline.programs)
    yield from (("tools", call.asked.tool) for call in timeline.calls.all)
    yield from (("tools", use.names[0]) for use in timeline.uses)
