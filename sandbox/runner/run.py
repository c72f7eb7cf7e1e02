"""A whole run: plan, trials, result and seal."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sandbox.boundary.container.engine import Engine, ImageConfig
from sandbox.boundary.container.scratch import memory_folder
from sandbox.errors import EvidenceLost, HostError, InputError, InvalidEvidence
from sandbox.evidence.claims import Claim
from sandbox.evidence.writing import RunWriter, default_folder, new_run_id
from sandbox.judge import METHOD
from sandbox.judge.results import Result
from sandbox.runner import preparation, saved_results
from sandbox.runner.dispatch import Dispatch
from sandbox.runner.preparation import Order
from sandbox.runner.progress import Progress
from sandbox.runner.stations import Brief, Task
from sandbox.runner.venues import Venue
from sandbox.spec.plan import Image
from sandbox.spec.scenario import MAX_TRIALS

if TYPE_CHECKING:
    from securesystemslib.signer import Signer

    from sandbox.verify.sealing import Attest


@dataclass(frozen=True)
class Means:
    venue: Venue
    progress: Progress
    interrupted: Callable[[], bool]
    signer: "Signer | None" = None
    """The user's own key, by default."""
    attest: "Attest | None" = None


def run(order: Order, means: Means) -> Result:
    """Raises InputError or HostError only if no agent has run, and then leaves nothing behind."""
    counts = _counts(order)
    credentials = [preparation.credentials(file) for file in order.scenarios]
    means.venue.check()
    engine = Engine()
    image = _image(engine, order)
    pinned = [preparation.with_pinned_images(file, engine) for file in order.scenarios]
    order = replace(order, suite=replace(order.suite, scenarios=pinned))
    run_id, sealed = new_run_id(), order.suite.sealed
    with ExitStack() as stack:
        scratch = means.venue.open(run_id, engine, image, order.scenarios[0].case.scenario, stack)
        staging = stack.enter_context(memory_folder()) if sealed else scratch
        workspaces = [staging / f"workspace-{index}" for index in range(len(counts))]
        digests = list(map(preparation.stage_workspace, order.scenarios, workspaces))
        writer = RunWriter(run_id, staging / "run" if sealed else order.out)
        claim = Claim(order.out or default_folder(run_id)) if sealed else writer.claim
        try:
            plan_digest, tasks = _plan(order, writer, image, counts, digests)

            # These load while Docker starts the first container.
            from sandbox.boundary.watch import Assignment
            from sandbox.evidence.keys import local_signer
            from sandbox.runner import closing

            signer = means.signer or local_signer()
            assignments = [
                Assignment(file.case, workspace if file.workspace else None, order.upstream, keys)
                for file, workspace, keys in zip(order.scenarios, workspaces, credentials, strict=True)
            ]
            brief = Brief(image, scratch, writer.path, plan_digest, assignments, resumed=bool(order.resume))
            stations = means.venue.stations(brief, len(tasks), stack, sealed=sealed)
            means.progress.planned(writer, sum(counts), sum(counts) - len(tasks))
            names = [file.case.scenario.name for file in order.scenarios]
            with claim.room_to_seal():
                Dispatch(tasks, names, means.progress, means.interrupted).run(stations)
        except OSError as error:
            raise _lost(claim, error) from None
        except (HostError, InputError, InvalidEvidence):
            claim.discard()
            raise
        try:
            return closing.sealed(order.suite, writer, claim, signer, means.attest)
        except OSError as error:
            raise _lost(claim, error) from None


def _plan(
    order: Order,
    writer: RunWriter,
    image: ImageConfig,
    counts: Sequence[int],
    workspaces: Sequence[str | None],
) -> tuple[str, list[Task]]:
    """The plan's digest, and the trials that are still to be made."""
    suite = order.suite
    cases = (index for index, count in enumerate(counts) for _ in range(count))
    tasks = [Task(number, index) for number, index in enumerate(cases, 1)]
    if order.resume:
        from sandbox.runner.resuming import Interrupted

        earlier = Interrupted(order.resume)
        earlier.check_is_same(order, image.digest, counts, workspaces)
        return earlier.hand_over(writer), [tasks[number - 1] for number in earlier.left]
    for file, count, digest in zip(suite.scenarios, counts, workspaces, strict=True):
        writer.add_case(file.case, None if suite.sealed else file.source.path, count, digest)
    planned = Image(name=order.image_name or order.image, digest=image.digest)
    lane = saved_results.planned_lane(suite, image.digest, workspaces)
    return writer.add_plan(planned, METHOD, suite.thresholds, assessment=suite.envelope, lane=lane), tasks


def _lost(claim: Claim, error: OSError) -> EvidenceLost:
    return EvidenceLost(f"{claim.path} could not be written ({error.strerror}), so the run is not sealed")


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
