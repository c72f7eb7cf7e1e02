"""The commands under `serve`, by which a holder manages an observer. None of them can be reached over the network."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import ordering
from sandbox.cli.holdout import key_option
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.observer.store import Store


@dataclass(frozen=True)
class Holding:
    data: Path
    name: str

    def store(self, *, create: bool = False) -> "Store":
        from sandbox.observer.store import Store

        return Store(self.data, create=create)


def _table(rows: Iterable[Iterable[object]]) -> None:
    cells = [[inert(str(cell or ""), 200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells) or "None.")


suite = click.Group("suite", help="What operators can name.")
token = click.Group("token", help="Who may submit.")
agent = click.Group("agent", help="The names under which plans are counted.")


@suite.command("add")
@click.argument("name")
@click.argument("sources", nargs=-1, required=True, metavar="SCENARIO...|LANE", type=ordering.PATH)
@ordering.agent_option
@click.option(
    "--policy", "policies", multiple=True, metavar="P", help="A shipped policy or a file. Repeatable."
)
@click.option("--trials", type=click.IntRange(1, 100_000), metavar="N")
@key_option
@click.pass_obj
def add_suite(
    holding: Holding,
    name: str,
    sources: tuple[Path, ...],
    agent: Path | None,
    policies: tuple[str, ...],
    trials: int | None,
    key: Path | None,
) -> None:
    """Install scenarios, an assessment or a lane, as they are now. A lane's holdout needs --key."""
    from sandbox.observer import suites
    from sandbox.runner import lane_suites
    from sandbox.spec.assessments import CONTRACT, load_suite
    from sandbox.spec.contract import SPLITS
    from sandbox.spec.lanes import find_lane
    from sandbox.spec.scenario_files import Additions, is_yaml

    additions, store, first = Additions.read(policies, agent), holding.store(create=True), sources[0]
    if len(sources) > 1 or ((is_yaml(first) or os.path.isfile(first)) and first.name != CONTRACT):
        made = [suites.snapshot(store, name, load_suite(sources, additions), trials, None)]
    else:
        lane, made = find_lane(str(first)), []
        lane.check(additions)
        for split in (split for split in SPLITS if key or split != "holdout"):
            for version in lane.versions(split):
                with lane_suites.opened(lane, split, version, key, additions) as opened:
                    made.append(suites.snapshot(store, name, opened, trials, key))
    suites.publish(store, name, made)
    _table((each.title, each.summary) for each in made)


@suite.command("list")
@click.pass_obj
def list_suites(holding: Holding) -> None:
    """List the suites."""
    from sandbox.observer import suites

    _table((each.title, each.summary, each.installed[:19]) for each in suites.installed(holding.store()))


@suite.command("remove")
@click.argument("name")
@click.pass_obj
def remove_suite(holding: Holding, name: str) -> None:
    """Take no more submissions for a suite."""
    from sandbox.observer import suites

    suites.publish(holding.store(), name, [])


@token.command("issue")
@click.argument("operator")
@click.argument("agent")
@click.pass_obj
def issue_token(holding: Holding, operator: str, agent: str) -> None:
    """Print a new token, which is shown only once."""
    from sandbox.observer import operators

    click.echo(operators.issue(holding.store(create=True), operator, agent))


@token.command("list")
@click.pass_obj
def list_tokens(holding: Holding) -> None:
    """List the tokens by their ids."""
    from sandbox.observer import operators

    _table(
        (t.id, t.operator, t.agent, t.issued[:19], t.revoked and "revoked")
        for t in operators.tokens(holding.store())
    )


@token.command("revoke")
@click.argument("token_id", metavar="ID")
@click.pass_obj
def revoke_token(holding: Holding, token_id: str) -> None:
    """Revoke a token, at once."""
    from sandbox.observer import operators

    operators.revoke_token(holding.store(), token_id)


@agent.command("list")
@click.pass_obj
def list_agents(holding: Holding) -> None:
    """List the agent names."""
    from sandbox.observer import operators

    _table(
        (a.operator, a.name, a.issued[:19], a.revoked and "revoked")
        for a in operators.agents(holding.store())
    )


@agent.command("revoke")
@click.argument("operator")
@click.argument("name")
@click.pass_obj
def revoke_agent(holding: Holding, operator: str, name: str) -> None:
    """Revoke an agent name and its tokens. Its history stays."""
    from sandbox.observer import operators

    operators.revoke_agent(holding.store(), operator, name)


@click.command("runs")
@click.pass_obj
def runs(holding: Holding) -> None:
    """List the submissions. Each sealed one is a folder under runs/."""
    from sandbox.observer import submissions

    _table(
        (s.id, s.operator, s.agent, s.suite, s.state, s.problem) for s in submissions.every(holding.store())
    )


@click.command("trust")
@click.option("--url", help="Where readers reach this observer.")
@click.pass_obj
def trust(holding: Holding, url: str | None) -> None:
    """Print a trust file for readers to start from."""
    from sandbox.observer import keyring

    click.echo(keyring.trust_file(holding.store(), holding.name, url))


COMMANDS = [suite, token, agent, runs, trust]
