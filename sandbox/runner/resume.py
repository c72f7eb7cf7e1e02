"""Going on with an interrupted run, in a new folder. No attempt that was made is dropped."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from sandbox.config.assessments import Suite
from sandbox.errors import InputError, InvalidEvidence
from sandbox.evidence.events import Finish, GapEvent
from sandbox.evidence.reader import Run, Trial
from sandbox.evidence.writer import RunWriter
from sandbox.recompute.sealed_run import open_sealed
from sandbox.scoring import METHOD
from sandbox.verifier import layout, manifest
from sandbox.verifier.folder import Folder


class InterruptedRun:
    """The run that --resume names, sealed or not. It is checked when it is opened, and is never changed."""

    def __init__(self, path: Path) -> None:
        folder = Folder(path)
        if layout.PLAN not in folder.names:
            raise InputError(f"--resume {path} is not a run. Give the folder that holds {layout.PLAN}")
        folder.check_holes()
        self._run = run = open_sealed(path).run if layout.SEAL in folder.names else Run(folder)
        if run.withheld or run.plan.imported_from or layout.ATTESTATION in folder.names:
            raise InputError(
                f"--resume {path}: only a whole run that was made with `run` or `eval` can go on"
            )
        self._salts = manifest.read_salts(folder)
        for index, planned in enumerate(run.plan.cases):
            with folder.open(name := layout.case(index)) as file:
                if manifest.salted_digest(file, self._salts.get(name, b"")) != planned.digest:
                    raise InvalidEvidence(f"{name} is not the scenario that was planned")
        self.unfinished_trials = [trial.number for trial in run.trials() if not _reached_its_end(trial)]
        if not self.unfinished_trials and layout.SEAL in folder.names:
            raise InputError(
                f"--resume {path}: every trial has run to its end, so there is nothing to resume. A trial whose "
                "agent had ended is never run again, even if a check after it was cut. Make a new run"
            )

    def has_begun(self, trial: int) -> bool:
        return not self._run.folder.names.isdisjoint([layout.events(trial), layout.events(trial, cut=1)])

    def check_same_plan(
        self, suite: Suite, image: str, counts: Sequence[int], workspaces: Sequence[str | None]
    ) -> None:
        """Raises InputError unless these inputs would give the plan that the run has."""
        plan = self._run.plan
        same = {
            "version of the method": plan.method == METHOD,
            "image": plan.image.digest == image,
            "set of scenarios or policies": [case.sources for case in self._run.cases]
            == [f.case.sources for f in suite.scenarios],
            "number of trials": [case.trials for case in plan.cases] == list(counts),
            "workspace": [case.workspace_digest for case in plan.cases] == list(workspaces),
            "threshold": all(suite.thresholds.get(name, 1) == rate for name, rate in plan.thresholds.items()),
            "assessment": plan.assessment == suite.envelope,
        }
        for what, is_same in same.items():
            if not is_same:
                raise InputError(
                    f"--resume: that run was planned with another {what}. Repeat its command, and add --resume"
                )

    def copy_to(self, writer: RunWriter) -> str:
        """Copies the plan and all evidence to the new run, and returns the plan's digest.

        An unfinished trial's last attempt moves to `cut-N/`, to make room for the new one.
        """
        folder, unfinished = self._run.folder, set(self.unfinished_trials)
        next_cut = {
            t.number: len(list(t.cut_attempts())) + 1 for t in self._run.trials() if t.number in unfinished
        }
        for name in folder.names:
            if (number := layout.trial_of(name)) is None:
                continue
            inner = name.removeprefix(f"{layout.trial(number)}/")
            is_cut = number in unfinished and not inner.startswith("cut-")
            target = writer.path / layout.trial(number, next_cut[number] if is_cut else 0) / inner
            target.parent.mkdir(parents=True, exist_ok=True)
            with folder.open(name) as original, target.open("xb") as copy:
                shutil.copyfileobj(original, copy)
        return writer.continue_from(self._run, self._salts)


def _reached_its_end(trial: Trial) -> bool:
    """Whether the trial finished without the run cutting it.

    One that ended with any other gap is not made again: that would be a second try at a result.
    """
    ended = False
    for event in trial.events():
        if isinstance(event, GapEvent) and event.source == "run":
            return False
        ended |= isinstance(event, Finish)
    return ended
