"""One whole run: its inputs are checked, its plan is written, its trials are made, and it is sealed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from sandbox.config.assessments import Suite
from sandbox.config.plan import Image
from sandbox.container.docker import Engine
from sandbox.container.scratch import memory_folder
from sandbox.errors import EvidenceLost
from sandbox.evidence.output_folders import OutputFolder
from sandbox.evidence.writer import RunWriter, default_folder, new_run_id
from sandbox.messages import counted
from sandbox.results import Result
from sandbox.runner import overlays, preparation, verbose
from sandbox.runner.credentials import keys_of_run, refuse_keys_in_texts, user_key
from sandbox.runner.executor import Executor
from sandbox.runner.options import RunHooks, RunOptions
from sandbox.runner.scheduler import NO_AGENT_RAN, Scheduler
from sandbox.runner.verbose import RUN_LOG
from sandbox.runner.worker import NoProgress, TrialTask, WorkerSetup
from sandbox.runner.workspaces import Workspaces, check_files_beside
from sandbox.scoring import METHOD


def run_suite(suite: Suite, options: RunOptions, executor: Executor, hooks: RunHooks) -> Result:
    """Makes the run and returns its result.

    Raises InputError or HostError only if no agent has run, and then leaves nothing behind.
    """
    is_holdout = suite.encrypted
    if is_holdout:
        verbose.withhold_cases()

    # 1. Check the inputs, and fix each image by its digest.
    upstream = hooks.upstream or preparation.upstream(options.upstream_proxy, options.upstream_ca)
    counts = preparation.trial_counts(suite, options.trials)
    keys_by_case, known_keys = keys_of_run(suite.scenarios, upstream)
    verbose.mask(known_keys)
    hooks.mask(known_keys)
    refuse_keys_in_texts(suite, known_keys)
    names = preparation.image_names(suite, options.image)
    executor.check()
    engine = Engine()
    names = overlays.laid_over(engine, names, suite, options.image)
    by_name = preparation.agent_images(engine, names, suite)
    by_name = {name: image.without(known_keys) for name, image in by_name.items()}
    images = [by_name[name] for name in names]
    planned = [Image(name=hooks.image_name or name, digest=image.digest) for name, image in by_name.items()]
    suite = preparation.with_pinned_images(suite, engine)
    run_id = new_run_id()
    for name, image in by_name.items():
        RUN_LOG.info("run %s: the image %s is %s, on %s", run_id, name, image.digest, engine.name)

    with ExitStack() as stack:
        # 2. Copy the workspaces, and take the run's folder. A holdout stays in memory until it is encrypted.
        scratch = executor.open(run_id, engine, images[0], suite.scenarios[0].case.scenario, stack)
        staging = stack.enter_context(memory_folder()) if is_holdout else scratch
        workspaces = [staging / f"workspace-{index}" for index in range(len(counts))]
        workspace_digests = list(map(Workspaces(known_keys).stage, suite.scenarios, workspaces))
        writer = RunWriter(run_id, staging / "run" if is_holdout else options.out)
        output = OutputFolder(options.out or default_folder(run_id)) if is_holdout else writer.output
        stack.callback(_hand_to_caller, output)

        try:
            # 3. Write the plan, or take over that of an interrupted run.
            tasks = _tasks(counts)
            if options.resume:
                from sandbox.runner.masking import mask_attempts
                from sandbox.runner.resume import InterruptedRun

                earlier = InterruptedRun(options.resume)
                earlier.check_same_plan(suite, Image.standing_for(planned).digest, counts, workspace_digests)
                plan_digest = earlier.copy_to(writer)
                tasks = [
                    replace(tasks[n - 1], was_cut=earlier.has_begun(n)) for n in earlier.unfinished_trials
                ]
                mask_attempts(writer.path, known_keys)  # A run that was killed had no time to.
            else:
                plan_digest = _write_plan(writer, suite, planned, counts, workspace_digests)
            RUN_LOG.info("the plan is written, with %s to make", counted(len(tasks), "trial"))

            # These load while Docker starts the first container.
            from sandbox.evidence.keys import local_signer
            from sandbox.runner.sealing import seal_run
            from sandbox.watcher.inputs import TrialInputs

            # 4. Make the trials. A key that can't be used must show before them.
            signer = hooks.signer or local_signer()
            setup = WorkerSetup(
                images=images,
                scratch=scratch,
                run_folder=writer.path,
                plan_digest=plan_digest,
                inputs=[
                    TrialInputs(
                        file.case,
                        workspace if file.workspace else None,
                        upstream,
                        keys,
                        check_files_beside(workspace) if file.check_files else None,
                        user_key=user_key(file),
                    )
                    for file, workspace, keys in zip(suite.scenarios, workspaces, keys_by_case, strict=True)
                ],
                is_resumed=options.resume is not None,
                is_holdout=is_holdout,
            )
            workers = executor.workers(setup, len(tasks), stack)
            progress = hooks.progress or NoProgress()
            progress.planned(writer, sum(counts), sum(counts) - len(tasks))
            RUN_LOG.info("the trials begin, on %s", counted(len(workers), "worker"))
            with output.room_to_seal(), hooks.during_trials():
                Scheduler(setup, tasks, progress, hooks.interrupted).run(workers)
        except OSError as error:
            raise _unwritable(output, error) from error
        except NO_AGENT_RAN:
            output.discard()
            raise

        # 5. Judge and seal.
        try:
            return seal_run(suite, writer, output, signer, hooks.attest)
        except OSError as error:
            raise _unwritable(output, error) from error


def _tasks(counts: Sequence[int]) -> list[TrialTask]:
    """Numbers the trials from 1, case after case. `counts` has each case's number of trials."""
    cases = (index for index, count in enumerate(counts) for _ in range(count))
    return [TrialTask(trial=number, case=index) for number, index in enumerate(cases, 1)]


def _write_plan(
    writer: RunWriter,
    suite: Suite,
    images: Sequence[Image],
    counts: Sequence[int],
    workspace_digests: Sequence[str | None],
) -> str:
    """Stores the cases and the plan, and returns the plan's digest."""
    from sandbox.runner import lanes

    for file, count, digest in zip(suite.scenarios, counts, workspace_digests, strict=True):
        writer.add_case(file.case, None if suite.encrypted else file.source.path, count, digest)
    image, several = Image.standing_for(images), images if len(images) > 1 else ()
    lane = lanes.planned_lane(suite, image.digest, workspace_digests)
    return writer.add_plan(
        image, METHOD, suite.thresholds, assessment=suite.envelope, lane=lane, images=several
    )


def _hand_to_caller(output: OutputFolder) -> None:
    """Gives even an unsealed run to the user who called sudo. A discarded one has no folder any more."""
    if output.path.exists():
        output.hand_to_caller()


def _unwritable(output: OutputFolder, error: OSError) -> EvidenceLost:
    return EvidenceLost(f"{output.path} could not be written ({error.strerror}), so the run is not sealed")
