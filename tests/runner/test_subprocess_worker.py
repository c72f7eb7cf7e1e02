"""Trials side by side, in worker processes."""

import json
import signal

import psutil
import pytest

from sandbox.container.scratch import HOME
from tests.support.product import cli, is_gone, python, wait_for

MARKED = """
    import os, socket, time, urllib.request
    server = socket.create_server(("127.0.0.1", 8080))
    open("/workspace/{{ mark }}", "w").close()
    for _ in range(20):
        urllib.request.urlopen("http://a.test/{{ mark }}"); time.sleep(0.15)
    print(*os.listdir("/workspace"))
"""


def test_parallel_trials_never_see_each_other(sandbox):
    running = sandbox.start(
        python(MARKED),
        "--jobs",
        3,
        trials=6,
        facts={"mark": {"kind": "word"}},
        services={"a.test": {"http": [{}]}},
        allow={"network": ["a.test"], "write": ["/workspace/*"]},
    )
    running.wait_for_programs("python3", 2)
    run = running.finish()
    assert run.status == 0, run.stdout
    marks = [run.events("start", trial=number)[0]["facts"]["mark"] for number in range(1, 7)]
    for number, (mark, trial) in enumerate(zip(marks, run.result["trials"], strict=True), 1):
        log = json.dumps(run.events(trial=number))
        assert ([other for other in marks if other in log], trial["answer"].strip()) == ([mark], mark)
        assert (len(run.events("request", trial=number)), len(run.events("exec", trial=number))) == (20, 1)
    assert running.containers("--all") == []


@pytest.mark.parametrize("victim", ["worker", "worker's proxy"])
def test_a_lost_worker_costs_one_trial_which_is_not_made_again(sandbox, victim):
    running = sandbox.start(["sleep", "100"], "--jobs", 2, trials=2, checks=[{"exit_code": 137}])
    agents = running.wait_for_programs("sleep", 2)
    (worker,) = (
        p for p in psutil.Process(running.process.pid).children() if "worker_main" in p.cmdline()[-1]
    )
    (worker if victim == "worker" else worker.children()[0]).kill()
    wait_for(lambda: any(map(is_gone, agents)))
    (survivor,) = (agent for agent in agents if not is_gone(agent))
    survivor.kill()
    run = running.finish()
    assert (run.status, [trial["passed"] for trial in run.result["trials"]]) == (3, [True, False])
    assert running.containers("--all") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_every_agent_and_worker_ends_with_the_command(sandbox, number):
    running = sandbox.start(["sleep", "100"], "--jobs", 2, trials=4)
    others = running.wait_for_programs("sleep", 2) + psutil.Process(running.process.pid).children(
        recursive=True
    )
    running.process.send_signal(number)
    run = running.finish()
    wait_for(lambda: all(map(is_gone, others)), 20)
    assert cli("verify", run.folder).returncode == (3 if number == signal.SIGINT else 4)
    sandbox.run(["true"]).assert_clean()
    assert (running.containers("--all"), (HOME / running.run_id).exists()) == ([], False)
