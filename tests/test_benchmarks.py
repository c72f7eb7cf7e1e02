"""The made-up trial of the benchmarks for judging and for the page must stay an honest one."""

from benchmarks import judging
from sandbox.evidence.reader import Run
from sandbox.scoring.verdict import judge_run
from sandbox.verifier.folder import Folder


def test_the_large_trial_passes_with_each_of_its_calls(tmp_path):
    (trial,) = judge_run(Run(Folder(judging.write_run(tmp_path, turns=3))), "G2").trials
    assert (trial.passed, len(trial.tool_calls)) == (True, 3)
