"""1 says that the agent failed, and 2 that none ran. No error or interrupt may say either falsely."""

import os
import signal
import subprocess

import pytest

from tests.support.outputs import CALLER, STORED, UNDER_SUDO, not_private, with_fault
from tests.support.product import BASE, COMMAND, cli, wait_for


def failing(module, name, error):
    return with_fault(
        f"import {module} as module\nfrom sandbox.errors import *\n"
        f"def fail(*a, **k): raise {error}\nmodule.{name} = fail"
    )


@pytest.mark.parametrize(
    ("error", "debug"),
    [("KeyError('x')", ""), ("KeyError('x')", "1"), ("BaseException()", ""), ("EOFError()", "")],
)
def test_an_internal_error_has_a_status_of_its_own(error, debug):
    command = [*failing("sandbox.recompute.verify", "open_run", error), "verify", STORED / "run"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MYTHOS_SANDBOX_DEBUG": debug}
    )
    assert (done.returncode, "Traceback" in done.stderr) == (5, bool(debug))
    assert "a fault in mythos-sandbox" in done.stderr


def test_help_names_it_and_a_command_that_does_not_load_is_one():
    assert "5 internal error" in cli("--help").stdout
    broken = with_fault("import sys; sys.modules['sandbox.cli.diff'] = None")
    assert subprocess.run([*broken, "--help"], capture_output=True).returncode == 5


def test_a_traceback_changes_no_status(tmp_path):
    assert cli("verify", tmp_path, env={"MYTHOS_SANDBOX_DEBUG": "1"}).returncode == 2


@pytest.mark.parametrize(
    ("words", "status"),
    [("events $1 >&-", 0), ("verify $1 <&- >&- 2>&-", 1), ("verify --unknown 2>/dev/full", 2)],
)
def test_a_closed_or_full_output_changes_no_status(words, status):
    assert subprocess.run(["sh", "-c", f'"$0" {words}', COMMAND, STORED / "run"]).returncode == status


@pytest.mark.parametrize("options", ["", "--json", "--watch", f"--baseline {BASE}"])
def test_a_run_whose_result_cannot_be_written_is_named_in_the_error(own_names, tmp_path, options):
    (tmp_path / "a.yaml").write_text("{name: a, agent: {command: ['true']}}")
    line = f'"$0" run --image {BASE} a.yaml --out sealed {options} >/dev/full'
    done = subprocess.run(
        [*own_names, "sh", "-c", line, COMMAND], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 3
    assert "standard output: No space left on device. The run is sealed in sealed," in done.stderr
    assert cli("verify", tmp_path / "sealed").returncode == 0


def test_so_is_an_imported_one(tmp_path):
    (tmp_path / "a.json").write_text(
        '[{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]'
    )
    line = '"$0" import a.json --format openai --out sealed >/dev/full'
    done = subprocess.run(["sh", "-c", line, COMMAND], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "The run is sealed in sealed," in done.stderr) == (2, True)


def test_a_reader_that_has_gone_is_no_failed_assessment():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([COMMAND, "events", STORED / "run"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("module", "name", "error", "status"),
    [
        ("sandbox.cli.progress", "LiveProgress.ended", "HostError('gone')", 3),
        ("sandbox.runner.sealing", "judge_and_seal", "InputError('too large')", 3),
        ("sandbox.runner.sealing", "judge_and_seal", "KeyError('x')", 5),
        ("sandbox.cli.baseline", "compared", "KeyboardInterrupt()", 3),
        ("sandbox.cli.status", "print_json", "OSError(28, 'No space left on device')", 3),
    ],
)
def test_once_an_agent_ran_no_error_exits_2_or_discards_the_evidence(sandbox, module, name, error, status):
    run = sandbox.run(["true"], "--baseline", BASE, program=failing(module, name, error))
    assert (run.status, len(run.events("finish"))) == (status, 1), run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_judging_and_the_run_can_be_sealed_later(sandbox, tmp_path, number):
    stalling = f"""
import re
from sandbox.runner import sealing
def stall(*a):
    open({str(tmp_path / "judging")!r}, "w").close()
    re.match(r"(a+)+$", "a" * 99 + "!")
sealing.judge_and_seal = stall
"""
    running = sandbox.start(["true"], program=with_fault(stalling), env=UNDER_SUDO)
    wait_for((tmp_path / "judging").exists)
    running.process.send_signal(number)
    run = running.finish()
    assert (run.status, f"--resume {run.folder}" in run.stderr) == (3, True)
    assert (running.containers("--all"), not_private(run.folder, CALLER)) == ([], {})
    sandbox.run(None, "--resume", run.folder, file=tmp_path / "scenario-1.yaml").assert_clean()
