import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from sandbox.cli import status, thresholds


@click.command("run")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...", type=click.Path(path_type=Path))
@click.option("--image", required=True, help="The agent's image, which Docker must already have.")
@click.option("--trials", type=click.IntRange(1, 100_000), metavar="N", help="Trials of each scenario.")
@click.option(
    "--policy", "policies", multiple=True, metavar="P", help="A shipped policy or a file. Repeatable."
)
@thresholds.option
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The run's folder [runs/<id>].")
@click.option("--upstream-proxy", metavar="URL", help="An HTTP proxy through which to reach real hosts.")
@click.option(
    "--upstream-ca", type=click.Path(path_type=Path), metavar="FILE", help="More CAs for real hosts."
)
@status.json_option
def command(
    scenarios: tuple[Path, ...],
    image: str,
    trials: int | None,
    policies: tuple[str, ...],
    rates: tuple[str, ...],
    out: Path | None,
    upstream_proxy: str | None,
    upstream_ca: Path | None,
    as_json: bool,
) -> None:
    """Run an image through scenarios, and seal the evidence."""
    from sandbox.boundary.network.process import ProxyProcess
    from sandbox.runner import PROXY_MODULE

    with closing(ProxyProcess(PROXY_MODULE)) as proxy:
        from sandbox.cli.progress import LiveProgress
        from sandbox.runner import preparation
        from sandbox.runner.run import run
        from sandbox.spec.loading import Source, load_scenario

        files = [load_scenario(Source.read(path), policies) for path in scenarios]
        upstream = preparation.upstream(upstream_proxy, upstream_ca)
        required = thresholds.parse(rates, [file.case for file in files])
        order = preparation.Order(image, files, out, trials, required, upstream)
        with _catching_signals() as interrupted:
            result = run(order, proxy, LiveProgress(), interrupted)
    status.conclude(result, as_json=as_json)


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
