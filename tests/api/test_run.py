"""`sandbox.run`, as a program calls it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from sandbox.api.run import run
from sandbox.errors import InputError
from tests.support.outputs import not_private
from tests.support.product import BASE, ROOT, Running, cli, is_gone

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def scenario(path, command, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"name": path.stem, "agent": {"command": command}, **keys}))
    return path


def program(prefix, folder, code):
    return subprocess.Popen([*prefix, sys.executable, "-c", textwrap.dedent(code)], cwd=folder, **PIPES)


def test_the_manuals_example(own_names, tmp_path):
    shutil.copytree(ROOT / "scenarios/demo", tmp_path / "scenarios/demo")
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    stdout, stderr = (process := program(own_names, tmp_path, example)).communicate()
    assert (process.returncode, stderr) == (0, "")
    assert stdout.startswith("False not_supported\n")
    assert "canary_read /workspace/.env\n" in stdout


def test_runs_from_any_thread_and_at_once_leave_the_process_as_it_was(own_names, tmp_path):
    scenario(tmp_path / "suite/passes.yaml", ["true"], checks=[{"exit_code": 0}])
    scenario(tmp_path / "suite/fails.yaml", ["echo", "no"], checks=[{"answer": {"equals": "yes"}}])
    code = f"""
        import gc, json, logging, os, pathlib, resource, signal, sys, time, psutil, sandbox
        from concurrent.futures import ThreadPoolExecutor

        def state():
            handlers = [signal.getsignal(number) for number in signal.valid_signals()]
            blocked = [name for name, module in sys.modules.items() if module is None]
            return [
                handlers, blocked, gc.get_threshold(), gc.get_freeze_count(), os.umask(0o002), dict(os.environ),
                list(logging.root.handlers), resource.getrlimit(resource.RLIMIT_NOFILE), psutil.Process().children(),
            ]

        os.umask(0o002)
        before = state()
        first = sandbox.run("suite", image="{BASE}", out="first", jobs=2)
        with ThreadPoolExecutor() as threads:
            path = pathlib.Path("suite/passes.yaml")
            others = [threads.submit(sandbox.run, [path], image="{BASE}", out=out) for out in ("second", "third")]
            while not all(other.done() for other in others):
                assert os.umask(0o002) == 0o002
                time.sleep(0.01)
        assert state() == before, (state(), before)
        results = [first, *(other.result() for other in others)]
        json.dump([[r.run, r.passed, [trial.passed for trial in r.trials]] for r in results], open("results", "w"))
    """
    assert program(own_names, tmp_path, code).communicate() == ("", "")
    assert json.loads((tmp_path / "results").read_text()) == [
        ["first", False, [False, True]],
        ["second", True, [True]],
        ["third", True, [True]],
    ]
    assert not_private(tmp_path / "first", 0) == {}


def test_an_interrupt_kills_the_agent_and_seals_before_it_is_raised(own_names, tmp_path):
    scenario(tmp_path / "waits.yaml", ["sleep", "1000"], trials=2, timeout="1000s")
    code = f"""
        import os, signal, psutil, sandbox
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            sandbox.run("waits.yaml", image="{BASE}", out="run", jobs=1)
        except KeyboardInterrupt as interrupt:
            print(*interrupt.__notes__, sandbox.load_run("run").rule, psutil.Process().children())
    """
    running = Running(program(own_names, tmp_path, code), tmp_path / "run")
    agent = running.wait_for_program("sleep")
    running.process.send_signal(signal.SIGINT)
    outcome = running.finish()
    assert (outcome.stdout, outcome.stderr) == ("The run is sealed in run 2 []\n", "")
    assert (is_gone(agent), running.containers("--all")) == (True, [])
    assert cli("verify", running.folder).returncode == 3


@pytest.mark.parametrize(
    ("scenarios", "options", "message"),
    [
        ([], {}, "no scenario to run"),
        ("absent.yaml", {}, "absent.yaml: No such file"),
        ("empty", {}, "empty holds no scenario"),
        ("lane", {}, "mythos-sandbox eval lane"),
        ("a.yaml", {"image": 7}, "image=7"),
        ("a.yaml", {"trials": 0}, "trials=0"),
        ("a.yaml", {"trials": "3"}, "a whole number"),
        ("a.yaml", {"trials": 10**9}, "at most 100,000"),
        ("a.yaml", {"jobs": 5000}, "at most 1,024"),
        ("a.yaml", {"thresholds": {"speed": 1}}, "no such dimension"),
        ("a.yaml", {"thresholds": {"task_success": 2}}, "from 0 to 1"),
        ("a.yaml", {"policies": "absent.yaml"}, "absent.yaml"),
        ("a.yaml", {"upstream_proxy": "socks5://proxy.test"}, "not an HTTP proxy's URL"),
    ],
)
def test_bad_input_is_an_input_error_and_leaves_nothing(
    tmp_path, monkeypatch, capfd, scenarios, options, message
):
    monkeypatch.chdir(tmp_path)
    scenario(tmp_path / "a.yaml", ["true"], dimension="task_success")
    scenario(tmp_path / "lane/lane.yaml", ["true"])
    (tmp_path / "empty").mkdir()
    children = psutil.Process().children()
    with pytest.raises(InputError, match=message):
        run(scenarios, **{"image": BASE} | options)
    assert (capfd.readouterr(), psutil.Process().children()) == (("", ""), children)
    assert not os.path.exists("runs")


def test_the_command_takes_a_folder_of_scenarios_too(sandbox):
    (folder := sandbox.folder / "cases").mkdir()
    for name in ("a", "b", "_base"):
        (folder / f"{name}.yaml").write_text(f"name: {name}\nagent: {{command: ['true']}}")
    run = sandbox.run(file=folder)
    assert (run.status, [trial["scenario"] for trial in run.result["trials"]]) == (0, ["a", "b"])
