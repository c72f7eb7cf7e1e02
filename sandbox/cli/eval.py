import json
import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sandbox.cli import ordering
from sandbox.cli.holdout import KEY_VARIABLE, key_option
from sandbox.errors import EvidenceLost, InputError
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.judge.results import Result
    from sandbox.spec.scenario_files import Additions
    from sandbox.spec.suites import Suite


@click.command("eval")
@click.argument("reference", required=False, metavar="LANE")
@click.option("--list", "listing", is_flag=True, help="List the lanes, or describe LANE, and run nothing.")
@click.option("--version", metavar="vN", help="The newest, by default.")
@click.option("--split", type=click.Choice(["dev", "public", "holdout"]), default="public", show_default=True)
@click.option("--save", is_flag=True, help="Keep the totals in the lane's results/.")
@key_option
@ordering.options
def command(
    reference: str | None,
    listing: bool,
    version: str | None,
    split: Any,
    save: bool,
    key: Path | None,
    **options: Any,
) -> None:
    """Run an image through a lane: a name in ./scenarios, a shipped one, or a folder."""
    asked = ordering.Asked(**options)
    if listing:
        _list(reference, asked.as_json)
        return
    if reference is None:
        raise click.UsageError("Missing argument 'LANE'. See the lanes with --list.")
    if key and split != "holdout" and not os.environ.get(KEY_VARIABLE):
        raise click.UsageError("--key opens a holdout. Add --split holdout.")
    results = Path()

    def opened(additions: "Additions") -> AbstractContextManager["Suite"]:
        """Called once the proxy is starting, so that these imports overlap its own."""
        from sandbox.runner import lane_suites
        from sandbox.spec.lanes import find_lane

        nonlocal results
        lane = find_lane(reference)
        results = _checked(lane.results, save)
        return lane_suites.opened(lane, split, lane.choose(split, version), key, additions)

    if asked.observer:
        from sandbox.spec.lanes import OWN_LANES

        results = _checked(OWN_LANES / Path(reference).name / "results", save)
        delivered = ordering.submit(asked, reference, split, version)
    else:
        delivered = ordering.carry_out(asked, opened)
    if save:
        _save(results, delivered.result)
    delivered.conclude(as_json=asked.as_json)


def _checked(results: Path, save: bool) -> Path:
    from sandbox.runner import saved_results

    if save:
        saved_results.check_writable(results)
    return results


def _save(results: Path, result: "Result") -> None:
    from sandbox.runner import saved_results

    try:
        click.echo(inert(f"Saved {saved_results.save(results, result)}"), err=True)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}, so the totals were not saved"
        raise EvidenceLost(f"{problem}. The run is sealed in {result.run}") from None


def _list(reference: str | None, as_json: bool) -> None:
    from sandbox.report.lane_listing import described, lines
    from sandbox.spec.lanes import Lane, find_lane, lane_folders

    lanes, problems = [find_lane(reference)] if reference else [], []
    for folder in () if reference else lane_folders().values():
        try:
            lanes.append(Lane.read(folder))
        except InputError as error:
            problems.append(str(error))
    if as_json:
        click.echo(json.dumps(list(map(described, lanes)), indent=2))
    else:
        click.echo(
            "\n\n".join("\n".join(lines(lane, in_full=bool(reference))) for lane in lanes) or "No lanes."
        )
    if problems:
        raise InputError("; ".join(problems))
