"""`sandbox.run`: every run starts here, whether a program, the command or an observer asks for it.

This module imports little, so that the proxy process can be started first and load beside the rest.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sandbox.api.arguments import StrPath, optional_path, path_text
from sandbox.errors import HostError, InputError
from sandbox.proxy.process import ProxyProcess
from sandbox.runner import PROXY_MODULE, may_need_proxy
from sandbox.runner.options import RunHooks, RunOptions

if TYPE_CHECKING:
    from sandbox.config.assessments import Suite
    from sandbox.results import Result


def run(
    scenarios: "StrPath | Iterable[StrPath] | Suite",
    *,
    image: str | None = None,
    agent: StrPath | None = None,
    policies: StrPath | Iterable[StrPath] = (),
    enforce: bool = False,
    trials: int | None = None,
    thresholds: Mapping[str, float] | None = None,
    out: StrPath | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    resume: StrPath | None = None,
    upstream_proxy: str | None = None,
    upstream_ca: StrPath | None = None,
    _hooks: RunHooks | None = None,
) -> "Result":
    """Runs an image through scenarios, seals the evidence, and returns the result, passed or not.

    `scenarios` is one path or several, each of a scenario or a folder of them, or the path of one assessment. The
    keywords are the options of `mythos-sandbox run`. The run's folder is `result.run`.

    Raises InputError or HostError if no agent could be run, and EvidenceLost if one ran and the run is not sealed.
    On KeyboardInterrupt the agent is killed and the run is sealed, and then the interrupt is raised again.

    `_hooks` is private, and so is passing a `Suite`. The command and the observer do both.
    """
    if not isinstance(thresholds, Mapping | None):
        raise TypeError(f"thresholds={thresholds!r}: give a mapping from dimensions to rates")
    options = RunOptions(
        image=image,
        agent=optional_path(agent),
        policies=_names(policies),
        enforce=enforce,
        trials=trials,
        thresholds=tuple(f"{dimension}={rate}" for dimension, rate in (thresholds or {}).items()),
        out=optional_path(out),
        jobs=jobs,
        cluster=cluster,
        resume=optional_path(resume),
        upstream_proxy=upstream_proxy,
        upstream_ca=optional_path(upstream_ca),
    )
    if _hooks:  # The process is ours, and has its umask and its signal handlers already.
        return _run(scenarios, options, _hooks)
    return _in_own_thread(partial(_run, scenarios, options))


def _run(scenarios: "StrPath | Iterable[StrPath] | Suite", options: RunOptions, hooks: RunHooks) -> "Result":
    with ExitStack() as stack:
        proxy = hooks.proxy
        if proxy is None and may_need_proxy():
            proxy = stack.enter_context(closing(ProxyProcess(PROXY_MODULE)))

        from sandbox.config.assessments import Suite
        from sandbox.runner.executor import executor_for
        from sandbox.runner.run import run_suite

        suite = scenarios if isinstance(scenarios, Suite) else _load_suite(_names(scenarios), options)
        if options.image and os.path.isdir(options.image):
            from sandbox.container.building import image_named_by

            options = replace(options, image=image_named_by(options.image, hooks.tell))
        executor = executor_for(proxy, options, hooks.tell)
        return run_suite(suite.enforced() if options.enforce else suite, options, executor, hooks)


def _load_suite(names: Sequence[str], options: RunOptions) -> "Suite":
    from sandbox.config.assessments import load_suite
    from sandbox.config.scenario_files import Additions
    from sandbox.config.thresholds import parse_thresholds

    if not names:
        raise InputError("there is no scenario to run. Give the path of at least one")
    additions = Additions.read(options.policies, options.agent)
    suite = load_suite(list(map(Path, names)), additions)
    return suite.with_thresholds(
        parse_thresholds(options.thresholds, [file.case for file in suite.scenarios])
    )


def _in_own_thread(start: Callable[[RunHooks], "Result"]) -> "Result":
    """Makes the run without changing anything in the caller's process.

    Python raises KeyboardInterrupt only in the main thread. So no interrupt can cut a step of the run in two, and no
    signal handler is needed: the waiting thread asks the run to end, and waits until it is sealed.
    """
    interrupts: list[BaseException] = []

    def work() -> "Result":
        _take_private_umask()
        try:
            result = start(RunHooks(interrupted=lambda: bool(interrupts)))
        except OSError as error:
            raise HostError(f"{error.filename or 'the system'}: {error.strerror or error}") from error
        for interrupt in interrupts:
            interrupt.add_note(f"The run is sealed in {result.run}")
        return result

    with futures.ThreadPoolExecutor(1, thread_name_prefix="mythos-sandbox") as thread:
        try:
            running = thread.submit(work)
            futures.wait([running])
        except BaseException as interrupt:
            interrupts.append(interrupt)
            raise  # Leaving the block waits for the thread.
    return running.result()


def _take_private_umask() -> None:
    """Gives this thread, and the threads and processes that it starts, a umask and a working folder of their own."""
    # Docker's seccomp profile refuses `unshare`, which a machine that only submits to a cluster may meet. The
    # caller's umask then stays, and the run's files are still inside a folder of mode 0700.
    if sys.platform == "linux":
        with suppress(PermissionError):
            os.unshare(os.CLONE_FS)
            os.umask(0o077)


def _names(given: StrPath | Iterable[StrPath]) -> tuple[str, ...]:
    """One path or several, as text."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(path_text(path) for path in paths)
