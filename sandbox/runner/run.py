"""A whole run: plan, trials, result and seal."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace

from msgspec import structs

from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.boundary.container.scratch import memory_folder, scratch_folder
from sandbox.boundary.host import check_host
from sandbox.boundary.network.process import ProxyProcess
from sandbox.errors import EvidenceLost, HostError, InputError
from sandbox.evidence.claims import Claim
from sandbox.evidence.writing import RunWriter, default_folder, new_run_id
from sandbox.judge import METHOD
from sandbox.judge.results import Result
from sandbox.runner import preparation, saved_results
from sandbox.runner.containers import Containers
from sandbox.runner.preparation import Order
from sandbox.runner.progress import Progress
from sandbox.spec.plan import Image
from sandbox.spec.scenario import MAX_TRIALS


def run(order: Order, proxy: ProxyProcess, progress: Progress, interrupted: Callable[[], bool]) -> Result:
    """Raises InputError or HostError only if no agent has run, and then leaves nothing behind."""
    counts = _counts(order)
    credentials = [preparation.credentials(file) for file in order.scenarios]
    check_host()
    engine = Engine()
    image = _image(engine, order)
    pinned = [preparation.with_pinned_images(file, engine) for file in order.scenarios]
    order = replace(order, suite=replace(order.suite, scenarios=pinned))
    run_id = new_run_id()
    schedule = [index for index, count in enumerate(counts) for _ in range(count)]
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder(run_id, engine.remove_containers_of))
        sealed = order.suite.sealed
        staging = stack.enter_context(memory_folder()) if sealed else scratch
        workspaces = [staging / f"workspace-{index}" for index in range(len(counts))]
        digests = list(map(preparation.stage_workspace, order.scenarios, workspaces))
        lane = saved_results.planned_lane(order.suite, image.digest, digests)
        writer = RunWriter(run_id, staging / "run" if sealed else order.out)
        claim = Claim(order.out or default_folder(run_id)) if sealed else writer.claim
        try:
            for file, count, digest in zip(order.scenarios, counts, digests, strict=True):
                writer.add_case(file.case, None if sealed else file.source.path, count, digest)
            plan_digest = writer.add_plan(
                Image(name=order.image, digest=image.digest),
                METHOD,
                order.suite.thresholds,
                assessment=order.suite.envelope,
                lane=lane,
            )
            scenarios = [order.scenarios[index].case.scenario for index in schedule]
            containers = stack.enter_context(closing(Containers(engine, image, scenarios, scratch)))

            # These load while Docker starts the first container.
            from sandbox.boundary.watch import Assignment
            from sandbox.evidence.keys import local_signer
            from sandbox.runner.trials import run_trials
            from sandbox.verify.sealing import judge_and_seal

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
            claim.discard()
            raise
        except OSError as error:
            raise _lost(writer, error) from None
        try:
            result = judge_and_seal(writer, signer)
            if not sealed:
                return result
            from sandbox.holdouts import runs

            runs.store(writer.path, order.suite.recipients, claim.path)
            claim.hand_to_caller()
            return structs.replace(runs.totals(result), run=str(claim.path))
        except OSError as error:
            raise _lost(writer, error) from None


def _lost(writer: RunWriter, error: OSError) -> EvidenceLost:
    return EvidenceLost(f"{writer.path} could not be written ({error.strerror}), so the run is not sealed")


def _counts(order: Order) -> list[int]:
    counts = order.suite.counts(order.trials)
    if sum(counts) > MAX_TRIALS:
        raise InputError(
            f"these scenarios come to {sum(counts):,} trials, and a run holds at most {MAX_TRIALS:,}. "
            "Lower --trials, or make several runs"
        )
    return counts


def _image(engine: Engine, order: Order) -> ImageConfig:
    image = engine.image(order.image)
    order.suite.check_image(order.image, image.digest)
    for file in order.scenarios:
        if not (file.case.scenario.command or image.entrypoint or image.cmd):
            raise file.source.error(
                ["agent"],
                f"the image {order.image} has no ENTRYPOINT or CMD. Set agent.command, here or in --agent",
            )
    return image
