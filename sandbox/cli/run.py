"""`run`, and the steps that `eval` shares with it: from a suite to a printed result.

Heavy modules are imported inside the functions, once the proxy process is starting, so that both load at once.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from sandbox.cli import diff, run_options, status
from sandbox.cli.run_options import RunFlags
from sandbox.errors import EvidenceLost, HostError, InputError

if TYPE_CHECKING:
    from sandbox.analysis.diff import Comparison
    from sandbox.config.assessments import Suite
    from sandbox.config.envelope import Split
    from sandbox.proxy.process import ProxyProcess
    from sandbox.results import Result
    from sandbox.runner.options import RunHooks


@click.command("run")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...", type=run_options.PATH)
@run_options.options
def command(scenarios: tuple[Path, ...], **given: Any) -> None:
    """Run an image through scenarios or an assessment, and seal the evidence."""
    flags = RunFlags(**given)
    if flags.observer and len(scenarios) > 1:
        raise click.UsageError("With --observer, name one of its suites.")
    flags.check()
    if flags.observer:
        result, comparison = run_on_observer(flags, str(scenarios[0]))
    else:
        with early_proxy() as proxy:
            from sandbox.config.assessments import load_suite

            result, comparison = run_here(flags, load_suite(scenarios, flags.additions()), proxy)
    conclude(result, comparison, as_json=flags.as_json)


def early_proxy() -> "AbstractContextManager[ProxyProcess | None]":
    """Starts the run's proxy process, unless the trials are sure to be made elsewhere."""
    from sandbox.proxy.process import ProxyProcess
    from sandbox.runner import PROXY_MODULE, may_need_proxy

    return closing(ProxyProcess(PROXY_MODULE)) if may_need_proxy() else nullcontext()


def run_here(
    flags: RunFlags, suite: "Suite", proxy: "ProxyProcess | None"
) -> tuple["Result", "Comparison | None"]:
    """Makes the run with `sandbox.run`, and compares it with the baseline if there is one."""
    from sandbox.api.run import run
    from sandbox.cli import signals
    from sandbox.cli.progress import LiveProgress
    from sandbox.config.thresholds import parse_thresholds
    from sandbox.runner import preparation
    from sandbox.runner.options import RunHooks

    upstream = preparation.upstream(flags.upstream_proxy, flags.upstream_ca)
    suite = suite.with_thresholds(parse_thresholds(flags.rates, [file.case for file in suite.scenarios]))
    if proxy is None:
        from sandbox.runner.remote.relay import allow_many_connections

        allow_many_connections()
    with signals.caught() as interrupted:

        def run_image(
            image: str | None, suite: "Suite", out: Path | None, resume: Path | None = None
        ) -> "Result":
            hooks = RunHooks(
                progress=LiveProgress(totals_only=suite.encrypted),
                interrupted=interrupted,
                during_trials=signals.never_raising,
                tell=status.tell,
                proxy=proxy,
                upstream=upstream,
            )
            with _watching(flags, suite, hooks) as hooks:
                result = run(
                    suite,
                    image=image,
                    enforce=flags.enforce,
                    trials=flags.trials,
                    out=out,
                    jobs=flags.jobs,
                    cluster=flags.cluster,
                    resume=resume,
                    _hooks=hooks,
                )
                status.agent_ran().set()
            return result

        if flags.baseline is None:
            return run_image(flags.image, suite, flags.out, flags.resume), None
        from sandbox.cli import baseline

        earlier = baseline.Baseline(flags.baseline, flags.out)
        result = run_image(flags.image, suite, flags.out, flags.resume)
        with after_sealing(result, "it was not compared"):
            return result, baseline.compared(earlier.side(suite, result, run_image), result, flags.fail_on)


@contextmanager
def _watching(flags: RunFlags, suite: "Suite", hooks: "RunHooks") -> Iterator["RunHooks"]:
    """With --watch, its lines take the place of the progress, whose own could wait behind them for a reader."""
    if flags.watch and suite.encrypted:
        status.tell("This is a holdout, so --watch shows only how many trials have ended.")
    if not flags.watch or suite.encrypted:
        yield hooks
        return
    from sandbox.cli.watch import WatchProgress

    with closing(WatchProgress(to_stderr=flags.as_json)) as watch:
        yield replace(hooks, progress=watch, mask=watch.mask)
        with suppress(KeyboardInterrupt):  # The run is sealed, and its result is due.
            watch.finish(hooks.interrupted)


def run_on_observer(
    flags: RunFlags, suite: str, split: "Split | None" = None, version: str | None = None
) -> tuple["Result", "Comparison | None"]:
    """Submits the image, fetches the run, and compares it with the baseline if there is one."""
    from sandbox.cli.submit import submit
    from sandbox.evidence.archives import may_be_run

    if not (flags.baseline and may_be_run(flags.baseline)):
        return submit(flags, suite, split, version), None
    from sandbox.cli import baseline

    earlier = diff.stored_side(Path(flags.baseline), flags.trust)
    result = submit(flags, suite, split, version)
    with after_sealing(result, "it was not compared"):
        return result, baseline.compared(earlier, result, flags.fail_on)


def conclude(result: "Result", comparison: "Comparison | None", *, as_json: bool) -> NoReturn:
    """Prints the result, and exits with the status that it earns."""
    with status.printing_sealed(result):
        if comparison:
            from sandbox.cli import baseline

            baseline.conclude(result, comparison, as_json=as_json)
        status.conclude(result, as_json=as_json)


@contextmanager
def after_sealing(result: "Result", what_is_lost: str) -> Iterator[None]:
    """Guards a step that follows a run. If the step fails, the error says where the sealed run is."""
    try:
        yield
    except (InputError, HostError, OSError, KeyboardInterrupt) as error:
        problem = str(error) or "interrupted"
        raise EvidenceLost(f"{problem}. The run is sealed in {result.run}, but {what_is_lost}") from error
