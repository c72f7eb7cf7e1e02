"""A whole run: plan, trials, result and seal."""

import os
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from sandbox import __version__
from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.boundary.container.scratch import scratch_folder
from sandbox.boundary.host import check_host
from sandbox.boundary.network.process import ProxyProcess
from sandbox.errors import HostError, InputError
from sandbox.evidence.folder import Folder
from sandbox.evidence.reading import Run
from sandbox.evidence.writing import RunWriter
from sandbox.judge import METHOD
from sandbox.judge.results import Result, summary
from sandbox.runner import preparation
from sandbox.runner.containers import Containers
from sandbox.runner.preparation import Order
from sandbox.runner.progress import Progress
from sandbox.spec.plan import Image, Plan, PlannedCase


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def run(order: Order, proxy: ProxyProcess, progress: Progress, interrupted: Callable[[], bool]) -> Result:
    """Raises InputError or HostError only if no agent has run, and then leaves nothing behind."""
    credentials = [preparation.credentials(file) for file in order.scenarios]
    check_host()
    engine = Engine()
    image = _image(engine, order)
    run_id = new_run_id()
    counts = [order.trials or file.case.scenario.trials for file in order.scenarios]
    schedule = [index for index, count in enumerate(counts) for _ in range(count)]
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(run_id, engine.remove_containers_of))
        workspaces = [scratch / f"workspace-{index}" for index in range(len(counts))]
        digests = list(map(preparation.stage_workspace, order.scenarios, workspaces))
        writer = RunWriter(order.out or Path("runs", run_id))
        try:
            cases = [
                PlannedCase(
                    name=file.case.scenario.name,
                    file=os.fsencode(file.source.path).decode(errors="replace"),
                    digest=writer.add_case(index, file.case),
                    workspace_digest=digests[index],
                    trials=counts[index],
                )
                for index, file in enumerate(order.scenarios)
            ]
            plan = _plan(run_id, order, image, cases)
            plan_digest = writer.add_plan(plan)
            scenarios = [order.scenarios[index].case.scenario for index in schedule]
            containers = stack.enter_context(closing(Containers(engine, image, scenarios, scratch)))

            # These load while Docker starts the first container.
            from sandbox.boundary.watch import Assignment
            from sandbox.evidence.keys import local_signer
            from sandbox.judge.ladder import judge_run
            from sandbox.runner.trials import run_trials
            from sandbox.verify.verifier import LOCAL_GRADE

            signer = local_signer()
            assignments = [
                Assignment(
                    file.case,
                    workspace if file.workspace else None,
                    order.upstream,
                    keys,
                    engine.version,
                )
                for file, workspace, keys in zip(order.scenarios, workspaces, credentials, strict=True)
            ]
            scheduled = [assignments[index] for index in schedule]
            run_trials(scheduled, containers, proxy, writer.path, plan_digest, progress, interrupted)
        except (HostError, InputError):
            writer.discard()
            raise
        result = judge_run(Run(Folder(writer.path)), LOCAL_GRADE)
        writer.seal(plan.image, result, summary(result), signer)
    if "SUDO_UID" in os.environ:
        writer.give_to(int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1)))
    return msgspec.structs.replace(result, run=str(writer.path))


def _image(engine: Engine, order: Order) -> ImageConfig:
    image = engine.image(order.image)
    for file in order.scenarios:
        if not (file.case.scenario.command or image.entrypoint or image.cmd):
            raise file.source.error(
                ["agent"], f"the image {order.image} has no ENTRYPOINT or CMD. Set agent.command"
            )
    return image


def _plan(run_id: str, order: Order, image: ImageConfig, cases: list[PlannedCase]) -> Plan:
    dimensions = [file.case.scenario.dimension for file in order.scenarios]
    return Plan(
        id=run_id,
        created=datetime.now(UTC).replace(microsecond=0),
        tool=f"mythos-sandbox {__version__}",
        method=METHOD,
        image=Image(name=order.image, digest=image.digest),
        cases=tuple(cases),
        thresholds={dimension: order.thresholds.get(dimension, 1.0) for dimension in dimensions},
    )
