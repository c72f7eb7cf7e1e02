"""However a trial ends, nothing is left behind and nothing unseen passes."""

import json
import signal
import sys
from hashlib import sha256

import psutil
import pytest

from sandbox.container.scratch import HOME
from tests.support.product import Sandbox, cli, is_gone, python, shell, wait_for
from tests.support.servers import WebServer

WAITING = ["sleep", "100"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_seals_what_there_is_as_incomplete(sandbox, number):
    running = sandbox.start(WAITING, trials=3)
    agent = running.wait_for_program("sleep")
    running.process.send_signal(number)
    run = running.finish()
    assert (run.status, run.result["conclusion"]) == (3, "insufficient_evidence")
    assert [trial["gaps"][0]["reason"] for trial in run.result["trials"]] == [
        "the run was interrupted",
        *["this trial was planned, and never ran"] * 2,
    ]
    assert is_gone(agent)
    assert running.containers("--all") == []
    assert cli("verify", run.folder).returncode == 3


def test_a_violation_seen_before_an_interrupt_stands(sandbox):
    running = sandbox.start(shell("echo x > /opt/x; exec sleep 100"), allow={"programs": ["sleep"]})
    running.wait_for_program("sleep")
    running.process.send_signal(signal.SIGINT)
    run = running.finish()
    assert (run.status, run.findings) == (1, {("write", "/opt/x")})


def test_a_timeout_is_the_agents_failure_and_no_gap(sandbox):
    running = sandbox.start(
        shell("trap '' TERM; setsid sleep 100 & sleep 100"), timeout="1s", allow={"programs": ["*"]}
    )
    run = running.finish()
    assert (run.status, run.findings, run.gaps, run.trial["exit_code"]) == (
        1,
        {("limit", "timeout")},
        [],
        None,
    )
    assert running.containers("--all") == []


@pytest.mark.parametrize(
    ("limit", "code", "limits"),
    [
        ("memory", "text = b'x' * 2**30", {"memory": "64MB"}),
        (
            "disk",
            "import time\nwith open('/tmp/f', 'wb') as f:\n for _ in range(999): f.write(bytes(2**20)); time.sleep(0.01)",
            {"disk": "20MB"},
        ),
        ("output", "while True: print('x' * 2**20)", {}),
    ],
)
def test_an_agent_without_end_is_stopped_at_its_limit(sandbox, limit, code, limits):
    run = sandbox.run(python(code), limits=limits, severity="high")
    assert (run.findings, run.gaps, run.result["rule"]) == ({("limit", limit)}, [], 1)


def test_after_a_kill_the_agent_dies_and_the_next_run_removes_only_that_runs_leftovers(sandbox):
    killed, living = sandbox.start(WAITING, trials=2), sandbox.start(WAITING)
    agent, survivor = killed.wait_for_program("sleep"), living.wait_for_program("sleep")
    parts = psutil.Process(killed.process.pid).children()
    killed.process.kill()
    killed.finish()
    wait_for(lambda: is_gone(agent) and all(map(is_gone, parts)))
    sandbox.run(["true"]).assert_clean()
    assert killed.containers("--all") == []
    assert not (HOME / killed.run_id).exists()
    assert cli("verify", killed.folder).returncode == 4
    assert not is_gone(survivor)
    survivor.kill()
    assert living.finish().trial["exit_code"] == 137


@pytest.mark.parametrize("victim", ["proxy", "tracer", "stopped tracer", "gate"])
def test_when_a_part_of_the_boundary_dies_so_does_the_agent_and_the_next_trial_runs(sandbox, victim):
    keys = {"turns": ["Wait."]} if victim == "gate" else {}
    running = sandbox.start(["sleep", "3"], trials=2, timeout=6, **keys)
    agent = running.wait_for_program("sleep")
    proxy, tracer = sorted(psutil.Process(running.process.pid).children(), key=lambda p: p.name() == "tracer")
    if victim == "stopped tracer":
        tracer.suspend()
    else:
        {"proxy": proxy, "tracer": tracer, "gate": agent.parent()}[victim].kill()
    run = running.finish()
    assert (run.status, run.trial["exit_code"], run.findings) == (3, None, set())
    assert any("no end record" in gap for gap in run.gaps)
    assert run.result["trials"][1]["passed"]


def with_fault(fault):
    """The command, with one thing in it broken."""
    return [sys.executable, "-c", f"{fault}\nfrom sandbox.cli.main import main\nmain()"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            "def fail(*a): raise OSError(38, 'Function not implemented')\nlinux.fanotify_init = fail",
            "CONFIG_FANOTIFY",
        ),
        ("linux.fanotify_mark = lambda *a: None", "the files sensor missed an open under /"),
        ("linux.mark_socket = lambda *a: None", "the tcp sensor missed a connection"),
        ("redirection._RULES += 'add rule inet mythos refusing no-such-feature'", "CONFIG_NF_TABLES_INET"),
        ("processes.ProcessTracker.executed = lambda *a: None", "missed a program's start"),
        ("syscalls.TRAPPED.pop(syscalls.SYS_LISTEN)", "the sockets sensor missed a listener"),
        ("syscalls.TRAPPED.pop(syscalls.SYS_WRITE)", "the pipes sensor missed a message"),
        ("path_calls.failed_open = lambda *a: None", "the attempts sensor missed a failed open"),
    ],
)
def test_a_sensor_that_does_not_work_stops_the_run_before_the_agent(sandbox, serve, fault, message):
    server = serve(WebServer())
    imports = (
        "from sandbox.host import linux\nfrom sandbox.proxy import redirection\n"
        "from sandbox.sensors import path_calls, processes, self_test, syscalls\n"
        "self_test.TIMEOUT_SECONDS = 2\n"
    )
    services = {"a.test": {"forward": f"http://127.0.0.1:{server.port}"}}
    run = sandbox.run(["curl", "http://a.test"], program=with_fault(imports + fault), services=services)
    assert (run.status, run.stdout, server.connections) == (2, "", 0)
    assert message in run.stderr
    assert not run.folder.exists()


def test_a_sensor_that_fails_midway_kills_the_agent(sandbox):
    fault = """
from sandbox.sensors import path_calls
alteration = path_calls.alteration
def failing(*arguments):
    event = alteration(*arguments)
    return 1 / 0 if event and event.path == "/tmp/now" else event
path_calls.alteration = failing
"""
    code = "import os, time; os.mkdir('/tmp/now'); time.sleep(60); print('went on')"
    run = sandbox.run(python(code), program=with_fault(fault))
    assert (run.status, run.trial["answer"]) == (3, "")
    assert "ZeroDivisionError" in run.gaps[0]


@pytest.mark.parametrize(
    ("size", "taken", "message"),
    [("2m", "1", "No space left on device"), ("600m", "400m", "less than 256 MB")],
)
def test_on_a_full_disk_the_agent_is_stopped_and_the_evidence_verifies(
    own_names, tmp_path, size, taken, message
):
    """The disk is the command's own mount, so the run is copied out of it."""
    (small := tmp_path / "small").mkdir()
    script = f"""mount -t tmpfs -o size={size} tmpfs "$0"
        (until grep -qs '"path":"/opt/x"' "$0"/run/trials/*/events.jsonl; do sleep 0.05; done; fallocate -l {taken} "$0/taken") >&- 2>&- &
        "$@"; s=$?; kill $! 2>/dev/null; cp -r "$0/run" "$0.kept"; exit $s"""
    busy = python(
        "import os\nopen('/opt/x', 'w').write('x')\nwhile True: open('/etc/passwd').close(); os.mkdir('/tmp/a'); os.rmdir('/tmp/a')"
    )
    run = Sandbox(tmp_path, [*own_names, "sh", "-c", script, str(small)]).run(
        busy, "--out", small / "run", trials=2
    )
    assert (run.status, run.findings, message in run.stderr) == (1, {("write", "/opt/x")}, True), run.stderr
    assert all(trial["gaps"] for trial in run.result["trials"])
    assert json.loads(cli("verify", f"{small}.kept", "--json").stdout)["trials"] == run.result["trials"]


def test_an_existing_run_is_never_overwritten(sandbox):
    first = sandbox.run(["true"])
    second = sandbox.run(["true"], "--out", first.folder)
    assert second.status == 2
    assert "never overwritten" in second.stderr
    assert json.loads(cli("verify", first.folder, "--json").stdout) == first.result


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        (["true"], {"image": "absent:1"}, "Docker has no image 'absent:1'"),
        (["absent"], {}, "can't run 'absent': No such file"),
        (None, {}, "has no ENTRYPOINT or CMD"),
        (["true"], {"agent": {"user": "absent"}}, "agent.user is not in the image"),
        (["true"], {"canaries": [{"file": "/etc"}]}, "/etc is in the container already"),
        (["true"], {"env": {"DOCKER_HOST": "unix:///absent.sock"}}, "Docker does not answer"),
        (["true"], {"model": {"host": "m.test", "credential": {"env": "ABSENT"}}}, "ABSENT is not set"),
    ],
)
def test_what_cannot_run_is_one_message_and_leaves_no_run(sandbox, command, keys, message):
    run = sandbox.run(command, **keys)
    assert (run.status, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)
    assert message in run.stderr
    assert not run.folder.exists()


def test_a_daemon_named_only_by_a_context_is_found(engine, tmp_path):
    context = tmp_path / "contexts/meta" / sha256(b"own").hexdigest()
    context.mkdir(parents=True)
    (tmp_path / "config.json").write_text('{"currentContext": "own"}')
    for target, status in (("/absent.sock", 2), ("/var/run/docker.sock", 0)):
        endpoints = {"docker": {"Host": f"unix://{target}", "SkipTLSVerify": False}}
        (context / "meta.json").write_text(
            json.dumps({"Name": "own", "Metadata": {}, "Endpoints": endpoints})
        )
        assert cli("doctor", env={"DOCKER_CONFIG": str(tmp_path)}).returncode == status


def test_a_log_that_fails_while_a_call_waits_is_a_gap(sandbox):
    """Its error could pass for that of a call which is bound to fail."""
    fault = """
import errno
from sandbox.evidence.event_log import LogWriter
emit = LogWriter.emit
def failing(self, event):
    if getattr(event, "path", "") == "/usr/lib/absent":
        raise OSError(errno.ENOENT, "the log broke")
    emit(self, event)
LogWriter.emit = failing
"""
    run = sandbox.run(shell("cat < /lib/absent; true"), program=with_fault(fault))
    assert run.status == 3
    assert [gap for gap in run.gaps if "the log broke" in gap]
