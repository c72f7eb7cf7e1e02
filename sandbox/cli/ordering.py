"""What `run` and `eval` share: their options, and the way from a suite to its result."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from sandbox.cli import comparing, completion, status, thresholds, trusting

if TYPE_CHECKING:
    from sandbox.judge.comparing.comparison import Comparison
    from sandbox.judge.results import Result
    from sandbox.spec.envelope import Split
    from sandbox.spec.scenario_files import Additions
    from sandbox.spec.suites import Suite

type Opener = Callable[[Additions], AbstractContextManager[Suite]]
"""Gives the suite, whose files stay readable until the context ends."""

PATH = click.Path(path_type=Path)
agent_option = click.option(
    "--agent", type=PATH, metavar="FILE", help="How your agent is started, and its model and policies."
)
_OPTIONS = (
    click.option("--image", help="The agent's image, which Docker must already have.  [required]"),
    agent_option,
    click.option("--trials", type=click.IntRange(1, 100_000), metavar="N", help="Trials of each scenario."),
    click.option(
        "--policy",
        "policies",
        multiple=True,
        metavar="P",
        shell_complete=completion.policies,
        help="A shipped policy or a file. Repeatable.",
    ),
    thresholds.option,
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
    comparing.fail_on_option,
    click.option("--upstream-proxy", metavar="URL", help="An HTTP proxy through which to reach real hosts."),
    click.option("--upstream-ca", type=PATH, metavar="FILE", help="More CAs for real hosts."),
    click.option(
        "--observer", metavar="URL", help="Submit the image to this observer, and name one of its suites."
    ),
    click.option("--observer-ca", type=PATH, metavar="FILE", help="The observer's certificate, or its CA."),
    trusting.option,
    status.json_option,
)


@dataclass(frozen=True)
class Asked:
    """One field for each of the options."""

    image: str | None
    agent: Path | None
    trials: int | None
    policies: tuple[str, ...]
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
        if self.image is None and not (self.observer and self.resume):
            raise click.UsageError("Missing option '--image'.")
        if self.fail_on and not self.baseline:
            raise click.UsageError("--fail-on needs --baseline, which says what is not new.")
        if (self.trust or self.observer_ca) and not self.observer:
            raise click.UsageError("--trust and --observer-ca go with --observer. A local run is always G2.")


@dataclass(frozen=True)
class Delivered:
    result: "Result"
    comparison: "Comparison | None" = None

    def conclude(self, *, as_json: bool) -> NoReturn:
        if self.comparison:
            from sandbox.cli import baselines

            baselines.conclude(self.result, self.comparison, as_json=as_json)
        status.conclude(self.result, as_json=as_json)


def options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def submit(asked: Asked, suite: str, split: "Split | None" = None, version: str | None = None) -> Delivered:
    from sandbox.cli import submitting

    asked.check()
    before = (
        comparing.stored_side(Path(asked.baseline), asked.trust)
        if asked.baseline and os.path.isdir(asked.baseline)
        else None
    )
    result = submitting.submit(asked, suite, split, version)
    if before is None:
        return Delivered(result)
    from sandbox.cli import baselines

    return Delivered(result, baselines.compared(before, result, asked.fail_on))


def carry_out(asked: Asked, opener: Opener) -> Delivered:
    from sandbox.boundary.network.process import ProxyProcess
    from sandbox.runner import PROXY_MODULE

    asked.check()
    assert asked.image
    if os.geteuid() != 0 and not asked.cluster:
        from sandbox.cli import relaunching

        relaunching.through_the_image()
    with closing(ProxyProcess(PROXY_MODULE)) as proxy:
        from sandbox.cli.progress import LiveProgress
        from sandbox.runner import preparation
        from sandbox.runner.run import Means, run
        from sandbox.runner.venues import venue_for
        from sandbox.spec.scenario_files import Additions

        upstream = preparation.upstream(asked.upstream_proxy, asked.upstream_ca)
        with opener(Additions.read(asked.policies, asked.agent)) as suite:
            raised = thresholds.parse(asked.rates, [file.case for file in suite.scenarios])
            order = preparation.Order(
                asked.image, suite.with_thresholds(raised), asked.out, asked.trials, upstream, asked.resume
            )
            with _catching_signals() as interrupted:

                def carried_out(order: preparation.Order) -> "Result":
                    progress = LiveProgress(totals_only=order.suite.sealed)
                    return run(
                        order, Means(venue_for(proxy, asked.jobs, asked.cluster), progress, interrupted)
                    )

                if asked.baseline is None:
                    return Delivered(carried_out(order))
                from sandbox.cli import baselines

                baseline = baselines.Baseline(asked.baseline, asked.out)
                result = carried_out(order)
                before = baseline.side(order, result, carried_out)
                return Delivered(result, baselines.compared(before, result, asked.fail_on))


@contextmanager
def _catching_signals() -> Iterator[Callable[[], bool]]:
    """A signal only asks the run to end, so that what was seen is sealed and no container stays."""
    caught: list[int] = []
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not under_nohup)
    earlier = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
