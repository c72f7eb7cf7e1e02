"""`--verbose` says what happens, and shows no key, no holdout and no control character."""

import base64
import io
import json
import logging
import os
import re
import subprocess
import sys

import pytest

from sandbox.runner import verbose
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from tests.support.outputs import STORED, with_fault
from tests.support.product import cli

KEY = "sk-made-up-Q7vX2mK9pL4wR8tY3nB6cZ1d"
LOG = logging.getLogger("sandbox.example")


def in_a_child(code, error_messages=True):
    start = (
        "import logging, sys; from sandbox.runner import verbose; log = logging.getLogger('sandbox.example'); "
        f"verbose.to_parent('child', error_messages={error_messages})\n"
    )
    subprocess.run([sys.executable, "-c", start + code], check=True)


def log_a_fault(logger, chain):
    try:
        try:
            raise ValueError("inner" + " words")
        except ValueError as error:
            raise KeyError("outer" + " words") from (error if chain else None)
    except KeyError:
        logger.info("it failed", exc_info=True)


def test_every_process_gets_one_inert_line_with_no_key(capfd):
    text = f"\x1b[2J\nforged \u202e {KEY} {base64.b64encode(KEY.encode()).decode()}"
    with verbose.to_stderr("main"):
        verbose.mask(KnownKeys([KnownKey("API_KEY", KEY)]))
        LOG.debug("saw %s", text)
        in_a_child(f"log.debug('saw %s', {text!r}); log.debug('x' * 4080 + {KEY!r})")
    stdout, stderr = capfd.readouterr()
    own, childs, long = stderr.splitlines()
    for line, process in ((own, "main"), (childs, r"child \d+")):
        assert re.fullmatch(rf"[\d:.]+ \[{process}\] example: saw \\x1b\[2J\\nforged \\u202e [ -~]+", line)
    assert (stdout, KEY[-16:] in stderr, text[-20:] in stderr) == ("", False, False)
    assert re.search(r"\(a line of [\d,]+ bytes\)$", long)


def test_nothing_is_left_after_the_block(capfd):
    environment = dict(os.environ)
    with verbose.to_stderr("main"):
        pass
    LOG.info("late")
    in_a_child("log.info('late')")
    assert (capfd.readouterr(), dict(os.environ)) == (("", ""), environment)


@pytest.mark.parametrize("chain", [True, False])
def test_a_fault_has_its_cause_but_not_the_words_of_a_hidden_one(capfd, chain):
    with verbose.to_stderr("main"):
        log_a_fault(LOG, chain)
    stderr = capfd.readouterr().err
    assert re.search("in log_a_fault.*KeyError: 'outer words'.*caused by.*ValueError", stderr, re.DOTALL)
    assert ("inner words" in stderr) == chain


def test_a_proxys_errors_have_no_message(capfd):
    with verbose.to_stderr("main"):
        in_a_child("log.info('failed', exc_info=ValueError('a fetched token'))", error_messages=False)
    assert capfd.readouterr().err.endswith("example: ValueError\n")


def test_of_a_holdout_only_the_runs_steps_and_frames_are_shown(capfd):
    with verbose.to_stderr("main"):
        verbose.withhold_cases()
        LOG.info("a case's words")
        in_a_child('log.info("a case\'s words")')
        log_a_fault(verbose.RUN_LOG, chain=True)
    stderr = capfd.readouterr().err
    assert "in log_a_fault" in stderr
    assert not re.search("(case's|inner|outer) words", stderr)


def test_at_a_terminal_the_progress_line_is_erased_first(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    with verbose.to_stderr("main"):
        LOG.info("a step")
    assert re.fullmatch(r"\r\x1b\[K[ -~]+a step\n", terminal.getvalue())


@pytest.mark.parametrize(
    "line",
    [
        "-v verify {}",
        "verify {} --verbose",
        "-v verify -v {}",
        "serve --data {} token list -v",
        "serve -v --data {} runs",
    ],
)
def test_the_option_stands_anywhere_and_changes_no_status(tmp_path, line):
    done = cli(*line.format(tmp_path).split())
    assert (done.returncode, done.stdout, done.stderr.count("Traceback")) == (2, "", 1)
    assert done.stderr.splitlines()[-1].startswith("error: ")


def test_standard_output_is_the_same():
    quiet, loud = (cli("verify", STORED / "run", "--json", *more) for more in ([], ["-v"]))
    assert (loud.returncode, json.loads(loud.stdout)) == (quiet.returncode, json.loads(quiet.stdout))


def test_a_run_logs_its_steps_from_each_process_and_masks_its_key(sandbox):
    fault = f"""
from sandbox.runner import trial
def fail(*a): raise RuntimeError("it quotes " + {KEY[:12]!r} + {KEY[12:]!r})
trial._record_end_state = fail
"""
    running = sandbox.start(
        ["sh", "-c", "curl -s http://a.test; sleep 1000"],
        *("--jobs", 2, "-v"),
        trials=2,
        model={"host": "api.anthropic.com", "credential": {"env": "API_KEY"}, "script": [{"say": "Hi."}]},
        env={"API_KEY": KEY},
        program=with_fault(fault),
    )
    for agent in running.wait_for_programs("sleep", 2):
        agent.kill()
    run = running.finish()
    for step in (
        r"\[main\] runner.trial: every sensor works",
        r"\[worker \d+\] runner.trial: every sensor works",
        r"\[proxy \d+\] .*a\.test",
        r"RuntimeError: it quotes \S*0000",
        r"a gap \(sensor_failed\)",
        r"run: sealed ",
    ):
        assert re.search(step, run.stderr), run.stderr
    assert KEY[-16:] not in run.stderr + run.stdout
