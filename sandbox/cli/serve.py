"""`serve`, and the commands under it by which a holder manages an observer. None can be reached over the network."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sandbox.cli import run_options, status
from sandbox.cli.holdout import key_option
from sandbox.cli.run_options import PATH
from sandbox.errors import extra
from sandbox.report.text import inert

if TYPE_CHECKING:
    from sandbox.observer.store import Store


@dataclass(frozen=True)
class ObserverFolder:
    """The observer that `serve` names with --data and --name."""

    data: Path
    name: str

    def store(self, *, create: bool = False) -> "Store":
        from sandbox.observer.store import Store

        return Store(self.data, create=create)


def _print_table(rows: Iterable[Iterable[object]]) -> None:
    cells = [[inert(str(cell or ""), 200) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells) or "None.")


suite = click.Group("suite", help="What operators can name.")
token = click.Group("token", help="Who may submit.")
agent = click.Group("agent", help="The names under which plans are counted.")


@suite.command("add")
@click.argument("name")
@click.argument("sources", nargs=-1, required=True, metavar="SCENARIO...|LANE", type=run_options.PATH)
@run_options.agent_option
@click.option(
    "--policy", "policies", multiple=True, metavar="P", help="A shipped policy or a file. Repeatable."
)
@click.option("--trials", type=click.IntRange(1, 100_000), metavar="N")
@key_option
@click.pass_obj
def add_suite(
    observer: ObserverFolder,
    name: str,
    sources: tuple[Path, ...],
    agent: Path | None,
    policies: tuple[str, ...],
    trials: int | None,
    key: Path | None,
) -> None:
    """Install scenarios, an assessment or a lane, as they are now. A lane's holdout needs --key."""
    from sandbox.config.assessments import CONTRACT, load_suite
    from sandbox.config.lanes import SPLITS, find_lane
    from sandbox.config.scenario_files import Additions, is_yaml
    from sandbox.observer import suites
    from sandbox.runner import lanes

    additions, store, first = Additions.read(policies, agent), observer.store(create=True), sources[0]
    if len(sources) > 1 or ((is_yaml(first) or os.path.isfile(first)) and first.name != CONTRACT):
        made = [suites.snapshot(store, name, load_suite(sources, additions), trials, None)]
    else:
        lane, made = find_lane(str(first)), []
        lane.check(additions)
        for split in (split for split in SPLITS if key or split != "holdout"):
            for version in lane.versions(split):
                with lanes.open_split(lane, split, version, key, additions) as opened:
                    made.append(suites.snapshot(store, name, opened, trials, key))
    suites.publish(store, name, made)
    _print_table((each.title, each.summary) for each in made)


@suite.command("list")
@click.pass_obj
def list_suites(observer: ObserverFolder) -> None:
    """List the suites."""
    from sandbox.observer import suites

    _print_table(
        (each.title, each.summary, each.installed[:19]) for each in suites.installed(observer.store())
    )


@suite.command("remove")
@click.argument("name")
@click.pass_obj
def remove_suite(observer: ObserverFolder, name: str) -> None:
    """Take no more submissions for a suite."""
    from sandbox.observer import suites

    suites.publish(observer.store(), name, [])


@token.command("issue")
@click.argument("operator")
@click.argument("agent")
@click.pass_obj
def issue_token(observer: ObserverFolder, operator: str, agent: str) -> None:
    """Print a new token, which is shown only once."""
    from sandbox.observer import accounts

    click.echo(accounts.issue(observer.store(create=True), operator, agent))


@token.command("list")
@click.pass_obj
def list_tokens(observer: ObserverFolder) -> None:
    """List the tokens by their ids."""
    from sandbox.observer import accounts

    _print_table(
        (t.id, t.operator, t.agent, t.issued[:19], t.revoked and "revoked")
        for t in accounts.tokens(observer.store())
    )


@token.command("revoke")
@click.argument("token_id", metavar="ID")
@click.pass_obj
def revoke_token(observer: ObserverFolder, token_id: str) -> None:
    """Revoke a token, at once."""
    from sandbox.observer import accounts

    accounts.revoke_token(observer.store(), token_id)


@agent.command("list")
@click.pass_obj
def list_agents(observer: ObserverFolder) -> None:
    """List the agent names."""
    from sandbox.observer import accounts

    _print_table(
        (a.operator, a.name, a.issued[:19], a.revoked and "revoked")
        for a in accounts.agents(observer.store())
    )


@agent.command("revoke")
@click.argument("operator")
@click.argument("name")
@click.pass_obj
def revoke_agent(observer: ObserverFolder, operator: str, name: str) -> None:
    """Revoke an agent name and its tokens. Its history stays."""
    from sandbox.observer import accounts

    accounts.revoke_agent(observer.store(), operator, name)


@click.command("runs")
@click.pass_obj
def runs(observer: ObserverFolder) -> None:
    """List the submissions. Each sealed one is a folder under runs/."""
    from sandbox.observer import submissions

    _print_table(
        (s.id, s.operator, s.agent, s.suite, s.state, s.problem) for s in submissions.listed(observer.store())
    )


@click.command("trust")
@click.option("--url", help="Where readers reach this observer.")
@click.pass_obj
def trust(observer: ObserverFolder, url: str | None) -> None:
    """Print a trust file for readers to start from."""
    from sandbox.observer import keys

    click.echo(keys.trust_file(observer.store(), observer.name, url))


@click.group("serve", invoke_without_command=True, commands=[suite, token, agent, runs, trust])
@click.option(
    "--data",
    type=PATH,
    default="observer",
    envvar="MYTHOS_SANDBOX_DATA",
    metavar="DIR",
    show_default=True,
    help="Its keys, log and runs.",
)
@click.option("--name", default="observer", show_default=True, help="What it calls itself.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback gets TLS.")
@click.option("--port", type=click.IntRange(0, 65535), default=8443, show_default=True)
@click.option(
    "--tls-name",
    "tls_names",
    multiple=True,
    metavar="NAME",
    help="For the certificate that it makes. Repeatable.",
)
@click.option("--tls-cert", type=PATH, metavar="FILE", help="Your own certificate.")
@click.option("--tls-key", type=PATH, metavar="FILE")
@click.option("--key", metavar="FILE|hsm:ID", help="The signing key [made on the first start].")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Trials at once [one for each core].")
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@click.option("--upstream-proxy", metavar="URL")
@click.option("--upstream-ca", type=PATH, metavar="FILE")
@click.option("--max-image-mb", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--max-queue", type=click.IntRange(1), default=4, show_default=True, help="For each operator.")
@click.pass_context
def command(context: click.Context, /, data: Path, name: str, **given: Any) -> None:
    """Start an observer. Its commands manage one, running or not."""
    context.obj = ObserverFolder(data, name)
    if context.invoked_subcommand:
        return
    from sandbox.observer.settings import ObserverLimits, Settings
    from sandbox.runner.preparation import upstream

    with extra("observer", "serve"):
        from sandbox.observer.server import ListenAddress, serve

    if given["tls_key"] and not given["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    serve(
        Settings(
            data=data.absolute(),
            name=name,
            key=given["key"],
            jobs=given["jobs"],
            cluster=given["cluster"],
            upstream=upstream(given["upstream_proxy"], given["upstream_ca"]),
            verbose=status.is_verbose(),
        ),
        ListenAddress(given["host"], given["port"], given["tls_names"], given["tls_cert"], given["tls_key"]),
        ObserverLimits(image_bytes=given["max_image_mb"] * 10**6, queue=given["max_queue"]),
        lambda text: click.echo(inert(text)),
    )
