"""The scheduler's rules, with workers that need no container."""

from types import SimpleNamespace

import pytest

from sandbox.errors import EvidenceLost, HostError
from sandbox.proxy.process import ProxyStopped
from sandbox.runner.scheduler import Scheduler
from sandbox.runner.worker import AttemptResult, Counts, NoProgress, TrialTask
from sandbox.scanning.known_keys import KnownKeys


class ScriptedWorker:
    """Each trial's agent runs, unless `errors` keeps it from starting. `raises` come after it has run."""

    def __init__(self, errors=(), raises=()):
        self.errors, self.raises, self.attempted = dict(errors), dict(raises), []

    def becomes_ready(self, is_needed):
        return True

    def attempt(self, task, report, interrupted):
        self.attempted.append(task.trial)
        if error := self.errors.get(task.trial):
            return AttemptResult(str(error), error)
        report(Counts(programs=1))
        if task.trial in self.raises:
            raise self.raises[task.trial]
        return AttemptResult()


@pytest.fixture
def schedule(tmp_path):
    def schedule(workers, trials, interrupted=lambda: False):
        setup = SimpleNamespace(
            run_folder=tmp_path,
            images=[SimpleNamespace(known_keys=KnownKeys())],
            scenario=lambda case: SimpleNamespace(name="a"),
        )
        tasks = [TrialTask(number, 0) for number in range(1, trials + 1)]
        Scheduler(setup, tasks, NoProgress(), interrupted).run(workers)

    return schedule


def test_each_trial_is_attempted_once(schedule):
    schedule(workers := [ScriptedWorker() for _ in range(4)], 200)
    assert sorted(trial for worker in workers for trial in worker.attempted) == list(range(1, 201))


def test_if_the_first_trial_cannot_start_no_other_does(schedule):
    workers = [ScriptedWorker({1: HostError("no sensor")}) for _ in range(4)]
    with pytest.raises(HostError, match="no sensor"):
        schedule(workers, 9)
    assert [trial for worker in workers for trial in worker.attempted] == [1]


@pytest.mark.parametrize("errors", [{2: HostError("no sensor")}, {1: ProxyStopped("stopped")}])
def test_a_later_trial_or_a_stopped_proxy_costs_only_that_trial(schedule, errors):
    schedule([worker := ScriptedWorker(errors)], 3)
    assert worker.attempted == [1, 2, 3]


def test_no_trial_follows_one_whose_evidence_could_not_be_written(schedule):
    schedule([worker := ScriptedWorker({2: OSError(28, "No space left on device")})], 3)
    assert worker.attempted == [1, 2]


def test_once_an_agent_ran_an_error_cannot_pass_for_a_bad_host(schedule):
    with pytest.raises(EvidenceLost, match="gone"):
        schedule([ScriptedWorker(raises={1: HostError("gone")})], 3)


def test_no_trial_begins_after_an_interrupt(schedule):
    worker = ScriptedWorker()
    schedule([worker], 5, lambda: len(worker.attempted) == 2)
    assert worker.attempted == [1, 2]
