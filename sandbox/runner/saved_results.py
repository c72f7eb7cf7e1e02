"""A lane's saved totals: one file for each run, in results/<version>/<split>/."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from sandbox.errors import InputError
from sandbox.evidence import layout, manifest
from sandbox.evidence.claims import hand_to_caller
from sandbox.judge import METHOD
from sandbox.spec.envelope import PlannedLane
from sandbox.spec.plan import Plan
from sandbox.spec.suites import Suite

if TYPE_CHECKING:
    from sandbox.judge.results import Result

_TOTALS = (
    "passed",
    "conclusion",
    "rule",
    "reason",
    "grade",
    "dimensions",
    "not_assessed",
    "lane",
    "identity",
)


class Saved(msgspec.Struct, frozen=True):
    format: Literal[1]
    run: str
    created: str
    method: int
    image: dict[str, str]
    contract_digest: str
    cases_digest: str
    steady_trace: str | None
    """The lane's trace hash, if nothing was missed and each case's trials agreed."""
    result: dict[str, Any]


def planned_lane(
    suite: Suite, image_digest: str, workspace_digests: Sequence[str | None]
) -> PlannedLane | None:
    """With what is known only once the image and the workspaces are fixed."""
    if suite.lane is None:
        return None
    digest = hashlib.sha256()
    pairs = zip(suite.scenarios, workspace_digests, strict=True)
    for file, workspace in sorted(pairs, key=lambda pair: pair[0].case.scenario.name):
        texts = [source.model_dump_json(exclude_unset=True) for source in file.case.sources]
        digest.update(msgspec.json.encode([texts, workspace]))
    cases, earlier = f"sha256:{digest.hexdigest()}", None
    if suite.lane.same_trace and suite.results:
        # The oldest, so that saving a run that differs does not make it the standard.
        traces = (
            saved.steady_trace
            for saved in map(_read, sorted(_folder(suite.results, suite.lane).glob("[!.]*.json")))
            if (saved.image.get("digest"), saved.cases_digest, saved.method) == (image_digest, cases, METHOD)
        )
        earlier = next(filter(None, traces), None)
    return suite.lane.model_copy(update={"cases_digest": cases, "earlier_trace": earlier})


def check_writable(results: Path) -> None:
    nearest = next(folder for folder in (results, *results.absolute().parents) if os.path.lexists(folder))
    if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK)):
        raise InputError(f"--save: {nearest} is no folder that can be written to. Copy the lane elsewhere")


def save(results: Path, result: "Result") -> Path:
    plan = Plan.model_validate_json(Path(result.run, layout.PLAN).read_bytes())
    assert plan.lane
    assert result.lane
    steady = not (
        result.rule == 2 or result.gaps or result.lane.unsteady_cases or any(t.gaps for t in result.trials)
    )
    saved = Saved(
        1,
        plan.id,
        plan.created.isoformat(),
        plan.method,
        result.image,
        plan.lane.contract_digest,
        plan.lane.cases_digest,
        result.lane.trace_hash if steady else None,
        {name: getattr(result, name) for name in _TOTALS},
    )
    path = _folder(results, plan.lane) / f"{plan.id}.json"
    made = [each for each in (path, *path.parents) if not each.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(manifest.canonical(saved))
    hand_to_caller(made)
    return path


def _folder(results: Path, lane: PlannedLane) -> Path:
    return results / lane.version / lane.split


def _read(path: Path) -> Saved:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=Saved)
    except manifest.UNREADABLE as error:
        raise InputError(
            f"{path} is no saved result that this version reads ({error}). Move it away"
        ) from None
