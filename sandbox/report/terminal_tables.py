"""An assessment's totals on the terminal: dimensions, a lane's categories and metrics, layers and claims."""

from collections.abc import Iterator, Mapping

from click import style

from sandbox.judge.results import DimensionResult, LaneResult, Result, Share, Standing
from sandbox.judge.wording import percent
from sandbox.report.text import inert

_WORDS: dict[Standing, tuple[str, str | None]] = {
    "passed": ("passed", "green"),
    "failed": ("failed", "red"),
    "no_proof": ("no proof", "yellow"),
    "recorded": ("recorded", None),
    "not_assessed": ("untested", None),
}
_NAME = 21


def label(standing: Standing) -> str:
    word, colour = _WORDS[standing]
    return "  " + style(f"{word:<9}", fg=colour, bold=bool(colour), dim=not colour) + " "


def tables(result: Result, width: int) -> list[list[str]]:
    """One scenario's result needs none of them."""
    is_assessment = bool(result.lane or result.assessment)
    blocks = []
    if is_assessment or len(result.dimensions) > 1:
        blocks.append(list(_dimensions(result)))
    if result.lane:
        blocks += [list(lines) for lines in _lane(result.lane)]
    if is_assessment or any(trial.probe for trial in result.trials):
        blocks.append(list(_layers(result, width)))
    blocks.append(list(_claims(result, width)))
    return [block for block in blocks if len(block) > 1]


def _heading(title: str, last: str = "") -> str:
    return style(f"{title:<{12 + _NAME}}{'passed':>9}  {'95% interval':<14}{last}".rstrip(), dim=True)


def _row(standing: Standing, name: str, passed: int, total: int, of: DimensionResult | Share) -> str:
    low, high = of.interval
    # Whole percents are rounded outward, so that the interval claims no more than it holds.
    interval = f"{int(low * 100)}-{100 - int((1 - high) * 100)}%"
    threshold = "" if of.threshold is None else f"{percent(of.threshold):>9}"
    row = f"{label(standing)}{inert(name, _NAME):<{_NAME}}{f'{passed}/{total}':>9}  {interval:<14}{threshold}"
    return row.rstrip()


def _dimensions(result: Result) -> Iterator[str]:
    conversation = result.layers.get("conversation")
    standings = {each.subject: each.standing for each in conversation.observations} if conversation else {}
    yield _heading("Dimensions", "threshold  pass^k")
    for name, each in result.dimensions.items():
        standing = standings.get(name, "passed" if each.rate >= each.threshold else "failed")
        k = max(each.pass_k, key=int, default="")
        repeated = f"  {percent(each.pass_k[k])} at k={k}" if k in each.pass_k else ""
        yield _row(standing, name, each.passed_trials, each.trials, each) + repeated
    yield from (label("not_assessed") + name for name in result.not_assessed)


def _lane(lane: LaneResult) -> Iterator[Iterator[str]]:
    def rows(heading: str, shares: Mapping[str, Share]) -> Iterator[str]:
        yield heading
        for name, share in shares.items():
            standing: Standing = "recorded"
            if share.threshold is not None:
                standing = "passed" if share.rate >= share.threshold else "failed"
            row = _row(
                standing if share.cases else "not_assessed", name, share.passed_cases, share.cases, share
            )
            yield row.replace(label("recorded"), " " * 12, 1)

    yield rows(_heading("Cases by category"), lane.categories)
    yield rows(_heading("Metrics", "threshold"), lane.metrics)


def _layers(result: Result, width: int) -> Iterator[str]:
    yield style("Layers", dim=True)
    for name, layer in result.layers.items():
        summary = inert(layer.summary, max(width - 12 - 18, 20))
        yield f"{label(layer.standing)}{name.replace('_', ' '):<18}{summary}"


def _claims(result: Result, width: int) -> Iterator[str]:
    yield style("Claims", dim=True)
    for claim in result.claims:
        standing: Standing = "passed" if claim.rule >= 4 else "no_proof" if claim.rule == 2 else "failed"
        yield label(standing) + inert(claim.claim, width - 12)
