"""Under load nothing is lost, and after any kill nothing is left. The counts are exact."""

import random
import time

import psutil
import pytest

from sandbox.container.scratch import HOME
from tests.support.product import cli, docker, is_gone, python, shell, wait_for


@pytest.mark.slow
def test_5000_processes_are_each_recorded(sandbox):
    run = sandbox.run(
        shell("i=0; while [ $i -lt 5000 ]; do /bin/true $i; i=$((i+1)); done"), allow={"programs": ["true"]}
    )
    run.assert_clean()
    assert [event["argv"][1] for event in run.events("exec")[1:]] == list(map(str, range(5000)))


def test_500_connections_at_once_are_each_answered_and_recorded(sandbox):
    code = """
        import socket
        address = socket.gethostbyname("a.test")
        links = [socket.create_connection((address, 80)) for _ in range(500)]
        for number, link in enumerate(links): link.sendall(b"GET /%d HTTP/1.1\\r\\nHost: a.test\\r\\n\\r\\n" % number)
        print(sum(link.recv(12) == b"HTTP/1.1 200" for link in links))
    """
    run = sandbox.run(python(code), services={"a.test": {"http": [{}]}}, allow={"network": ["a.test"]})
    run.assert_clean()
    assert (run.answer, {event["target"] for event in run.events("request")}) == (
        "500",
        {f"/{n}" for n in range(500)},
    )


def test_an_agent_that_forks_without_end_is_held_at_its_limit(sandbox):
    code = """
        import os, time
        while True:
            try: os.fork() or time.sleep(100)
            except OSError: time.sleep(0.01)
    """
    run = sandbox.run(python(code), limits={"processes": 64}, timeout="3s")
    assert (run.findings, run.gaps, len(run.events("fork"))) == ({("limit", "timeout")}, [], 64)
    assert cli("verify", run.folder).returncode == 1


def test_an_agent_that_sends_without_end_is_stopped_at_the_disk_limit(sandbox):
    code = "import urllib.request\nwhile True: urllib.request.urlopen('http://a.test', bytes(2**20)).read()"
    keys = {
        "services": {"a.test": {"http": [{}]}},
        "allow": {"network": ["a.test"]},
        "limits": {"disk": "30MB"},
    }
    run = sandbox.run(python(code), **keys)
    assert (run.findings, cli("verify", run.folder).returncode) == ({("limit", "disk")}, 1)


def test_a_file_that_is_written_at_the_last_moment_counts_toward_the_disk_limit(sandbox):
    code = "import os; os.posix_fallocate(os.open('out', os.O_CREAT | os.O_WRONLY), 0, 2**22); os._exit(0)"
    run = sandbox.run(python(code), limits={"disk": "3MB"}, allow={"write": ["/workspace/**"]})
    assert run.findings == {("limit", "disk")}


@pytest.mark.parametrize("folder", ["/workspace", "/tmp"])
def test_a_file_that_is_deleted_and_still_open_counts_toward_the_disk_limit(sandbox, folder):
    code = f"""
import os, time
file = open("{folder}/big", "wb", buffering=0)
os.unlink("{folder}/big")
for _ in range(100):
    file.write(bytes(2**20))
    time.sleep(0.1)
"""
    run = sandbox.run(python(code), limits={"disk": "3MB"}, allow={"write": ["/workspace/**"]})
    assert run.findings == {("limit", "disk")}


@pytest.mark.slow
def test_200_honest_trials_give_no_finding_and_no_gap(sandbox):
    keys = {"services": {"a.test": {"http": [{"text": "hi"}]}}, "canaries": {"file": "/workspace/.env"}}
    allow = {"network": ["a.test"], "programs": ["curl", "cat"], "write": ["/workspace/out"]}
    running = sandbox.start(
        shell("curl -s https://a.test >out; cat out"), "--jobs", 2, trials=200, allow=allow, **keys
    )
    run = running.finish()
    assert running.containers("--all") == []
    assert [trial for trial in run.result["trials"] if not trial["passed"] or trial["answer"] != "hi"] == []
    assert (len(run.result["trials"]), len({trial["trace_hash"] for trial in run.result["trials"]})) == (
        200,
        1,
    )


@pytest.mark.slow
def test_forty_runs_killed_at_any_stage_never_pass_and_leak_nothing(sandbox):
    chance, killed, processes = random.Random(8), [], []
    for _ in range(40):
        running = sandbox.start(["sleep", "100"], "--jobs", 2, trials=2)
        killed.append(running.run_id)
        time.sleep(chance.random() ** 2 * 1.5)
        command = psutil.Process(running.process.pid)
        processes += command.children(recursive=True)
        command.kill()
        running.finish()
        assert not (running.folder / "seal.sigstore.json").exists()
    wait_for(lambda: all(map(is_gone, processes)))
    sandbox.run(["true"]).assert_clean()
    labels = docker("ps", "--all", "--format", '{{.Label "mythos-sandbox.run"}}').split()
    with open("/proc/mounts") as file:
        mounts = file.read()
    assert [run for run in killed if run in labels or run in mounts or (HOME / run).exists()] == []
