"""A proxy or a worker that SIGSTOP has stopped is a gap in a sealed run, and never a wait without end."""

import signal
from contextlib import closing

import psutil
import pytest

from tests.support.cluster import Cluster
from tests.support.outputs import with_fault
from tests.support.product import cli, docker, is_gone, marked_sleep, wait_for, wait_for_marked

STOPPING = """
import os, signal
from sandbox.proxy import process
from sandbox.runner import trial
def stop_once(owner, name, when, stopped=[]):
    original = getattr(owner, name)
    def stopping(*arguments):
        if not stopped and (proxy := when(*arguments)):
            stopped.append(proxy._process.send_signal(signal.SIGSTOP))
        return original(*arguments)
    setattr(owner, name, stopping)
"""
MOMENTS = {
    "certificate": """
start = process.START_MODULE
process.START_MODULE = "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)"
attach = trial.attach
def attaching(container, proxy, *rest):
    if not proxy.alive: proxy.restart()
    process.START_MODULE = start
    return attach(container, proxy, *rest)
trial.attach = attaching
""",
    "self-test": "stop_once(process.ProxyProcess, 'send', lambda proxy, order, *a: proxy)",
    "drain": "stop_once(process.ProxyProcess, 'send', lambda proxy, order, *a: order == process.Drain() and proxy)",
}


def sealed_with_a_gap(running, reason):
    running.process.wait(120)
    run = running.finish()
    assert (run.status, cli("verify", run.folder).returncode) == (3, 3), run.stderr
    assert reason in str(run.result["trials"]) + run.stderr
    assert [trial["findings"] for trial in run.result["trials"] if trial["findings"]] == []
    return run


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_stopped_proxy_costs_one_trial(sandbox, moment):
    running = sandbox.start(["true"], trials=2, program=with_fault(STOPPING + MOMENTS[moment]))
    run = sealed_with_a_gap(running, "the proxy process was stopped")
    assert ([trial["passed"] for trial in run.result["trials"]], running.containers("--all")) == (
        [False, True],
        [],
    )


def test_a_timeout_behind_a_stopped_proxy_is_not_the_agents_failure(sandbox):
    stopping = STOPPING + "stop_once(trial, 'run_trial', lambda watch, *a: watch.proxy)"
    running = sandbox.start(["curl", "http://a.test"], timeout="1s", program=with_fault(stopping))
    sealed_with_a_gap(running, "the proxy process was stopped")


@pytest.mark.parametrize("interrupt", [False, True])
def test_a_run_ends_with_every_proxy_and_worker_stopped(sandbox, interrupt):
    running = sandbox.start(["sleep", "1000"], "--jobs", 2, trials=2, timeout="1000s")
    agents = running.wait_for_programs("sleep", 2)
    helpers = psutil.Process(running.process.pid).children(recursive=True)
    for helper in helpers:
        helper.suspend()
    if interrupt:
        running.process.send_signal(signal.SIGINT)
    sealed_with_a_gap(running, "its worker process was stopped")
    wait_for(lambda: all(map(is_gone, agents + helpers)))
    assert running.containers("--all") == []


def test_a_worker_that_is_stopped_after_its_last_trial_costs_nothing(sandbox):
    stopping = """
import signal
from sandbox.runner.subprocess_worker import SubprocessWorker
close = SubprocessWorker.close
SubprocessWorker.close = lambda self: (self._process.send_signal(signal.SIGSTOP), close(self))
"""
    running = sandbox.start(
        ["sleep", "1000"], "--jobs", 2, trials=2, program=with_fault(stopping), checks=[{"exit_code": 137}]
    )
    for agent in running.wait_for_programs("sleep", 2):
        agent.kill()
    assert (running.process.wait(100), running.containers("--all")) == (0, [])
    running.finish()


def test_a_stopped_cluster_worker_is_given_up_and_its_containers_go(sandbox, own_names, tmp_path):
    word, command = marked_sleep(1000)
    with closing(Cluster(tmp_path, own_names)) as cluster:
        options = ["--cluster", cluster.address, "--jobs", 2]
        running = sandbox.start(command, *options, env=cluster.env, trials=2, allow={"programs": ["*"]})
        agents = wait_for_marked(word, 2)
        listed = docker("ps", "--quiet", "--no-trunc").split()
        groups = "".join(open(f"/proc/{agent.pid}/cgroup").read() for agent in agents)  # noqa: SIM115
        containers = {container for container in listed if container in groups}
        cluster.workers[0].suspend()
        running.process.send_signal(signal.SIGINT)
        sealed_with_a_gap(running, "it stopped answering")
        wait_for(lambda: containers.isdisjoint(docker("ps", "--all", "--quiet", "--no-trunc").split()))
        assert (len(containers), all(map(is_gone, agents))) == (2, True)
