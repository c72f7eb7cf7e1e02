"""Runs of several trials, made in this process from the events of real ones."""

import shutil
from pathlib import Path

from msgspec.structs import replace

from sandbox.evidence import keys, layout, log
from sandbox.evidence.writing import RunWriter, new_run_id
from sandbox.judge import METHOD
from sandbox.verify.sealing import judge_and_seal
from sandbox.verify.verifier import open_sealed


class Replay:
    """Plans one case for each source, which is the folder of a run of one trial."""

    def __init__(self, path, *sources, change=None, named=True, thresholds=None):
        self.runs = [open_sealed(source).run for source in sources]
        self.writer = RunWriter(new_run_id(), path)
        for number, run in enumerate(self.runs, 1):
            (case,) = run.cases
            scenario = case.scenario.model_copy(update={"name": f"case-{number}"} | (change or {}))
            case = case.model_copy(update={"scenario": scenario})
            self.writer.add_case(case, Path("case.yaml") if named else None, 1)
        self.plan_digest = self.writer.add_plan(self.runs[0].plan.image, METHOD, thresholds or {})

    def trial(self, number, keep=lambda event: True, run=None):
        run, path = run or self.runs[number - 1], self.writer.path
        shutil.copytree(run.folder.path / layout.blobs(1), path / layout.blobs(number))
        writer = log.LogWriter(path / layout.events(number), log.first_link(self.plan_digest, number), int)
        for event in filter(keep, next(run.trials()).events()):
            writer.emit(replace(event, seq=0, time=0))
        writer.close()

    def sealed(self, render=None):
        for number in range(1, len(self.runs) + 1):
            self.trial(number)
        judge_and_seal(self.writer, keys.local_signer(), render)
        return self.writer.path
