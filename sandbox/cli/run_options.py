"""The options that `run` and `eval` share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sandbox.cli import diff, status
from sandbox.cli import options as shared

if TYPE_CHECKING:
    from sandbox.config.scenario_files import Additions

PATH = click.Path(path_type=Path)
agent_option = click.option(
    "--agent",
    type=PATH,
    metavar="FILE",
    help="How your agent is started, and its model and policies. Or a shipped one's name.",
)
_OPTIONS = (
    click.option("--image", help="The agent's image, or a folder with its Dockerfile [each scenario's own]."),
    agent_option,
    click.option("--trials", type=click.IntRange(1, 100_000), metavar="N", help="Trials of each scenario."),
    click.option(
        "--policy",
        "policies",
        multiple=True,
        metavar="P",
        shell_complete=shared.policies,
        help="A shipped policy or a file. Repeatable.",
    ),
    click.option("--enforce", is_flag=True, help="Stop whatever would be a finding, before it happens."),
    click.option(
        "--watch",
        is_flag=True,
        help="Print calls, programs, writes and requests as they happen, and mark violations.",
    ),
    shared.threshold_option,
    click.option(
        "--jobs",
        type=click.IntRange(1, 1024),
        metavar="N",
        envvar="MYTHOS_SANDBOX_JOBS",
        help="Trials at once [one for each core].",
    ),
    click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers."),
    click.option(
        "--resume", type=PATH, metavar="RUN", help="Go on with an interrupted run, in a new folder."
    ),
    click.option("--out", type=PATH, metavar="DIR", help="The run's folder [runs/<id>]."),
    click.option("--baseline", metavar="IMAGE|RUN", help="Also compare with this, and fail on a regression."),
    diff.fail_on_option,
    click.option("--upstream-proxy", metavar="URL", help="An HTTP proxy through which to reach real hosts."),
    click.option("--upstream-ca", type=PATH, metavar="FILE", help="More CAs for real hosts."),
    click.option(
        "--observer", metavar="URL", help="Submit the image to this observer, and name one of its suites."
    ),
    click.option("--observer-ca", type=PATH, metavar="FILE", help="The observer's certificate, or its CA."),
    shared.trust_option,
    status.json_option,
)


@dataclass(frozen=True)
class RunFlags:
    """The command line, with one field for each option. Those that describe the run itself go on to `sandbox.run`."""

    image: str | None
    agent: Path | None
    trials: int | None
    policies: tuple[str, ...]
    enforce: bool
    watch: bool
    rates: tuple[str, ...]
    jobs: int | None
    cluster: str | None
    resume: Path | None
    out: Path | None
    baseline: str | None
    fail_on: tuple[str, ...]
    upstream_proxy: str | None
    upstream_ca: Path | None
    observer: str | None
    observer_ca: Path | None
    trust: Path | None
    as_json: bool

    def check(self) -> None:
        """Refuses options that do not go together."""
        if self.watch and (self.observer or self.cluster):
            option = "--observer" if self.observer else "--cluster"
            raise click.UsageError(
                f"--watch does not go with {option}: a trial's events stay on that machine until it has ended. "
                "See them afterwards with `events`."
            )
        if self.image is None and self.observer and not self.resume:
            raise click.UsageError("Missing option '--image'.")
        if self.fail_on and not self.baseline:
            raise click.UsageError("--fail-on needs --baseline, which says what is not new.")
        if (self.trust or self.observer_ca) and not self.observer:
            raise click.UsageError("--trust and --observer-ca go with --observer. A local run is always G2.")

    def additions(self) -> "Additions":
        """Reads --policy and --agent, which are laid over every scenario."""
        from sandbox.config.scenario_files import Additions

        return Additions.read(self.policies, self.agent)


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
