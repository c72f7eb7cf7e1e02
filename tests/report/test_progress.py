"""Progress, at a terminal and off one."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

TWO_TRIALS = """
import sys, click
from sandbox.cli.progress import LiveProgress
from sandbox.runner.worker import AttemptLabel, Counts

with click.Context(click.Command("run")):
    progress = LiveProgress(totals_only="holdout" in sys.argv)
    progress.planned(None, 2)
    first, second = AttemptLabel(1, "[red]:smile:\\x1b[2J" + "\\xe9" * 50), AttemptLabel(2, "second")
    for attempt in (first, second):
        progress.began(attempt)
        progress.advanced(attempt, Counts(1, 2, 3))
    progress.ended(first, "it was cut")
    if "abandon" not in sys.argv:
        progress.ended(second, None)
print("rich" in sys.modules, end="")
"""
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def at_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"} | environment
    command = [sys.executable, "-c", TWO_TRIALS, *words]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment) as process:
        os.close(theirs)
        written = b""
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while part := os.read(ours, 4096):
                written += part
    os.close(ours)
    assert process.returncode == 0, written
    return written.decode()


def test_off_a_terminal_each_trial_is_one_plain_line_and_rich_is_not_loaded():
    done = subprocess.run([sys.executable, "-c", TWO_TRIALS], capture_output=True, text=True)
    first, second = done.stderr.splitlines()
    assert (first.isprintable(), first.endswith("aborted: it was cut"), done.stdout) == (True, True, "False")
    assert re.fullmatch(r"\[2/2\] second  [0-9.]+s  programs: 1, files opened: 2, requests: 3", second)


@pytest.mark.parametrize(("columns", "encoding"), [(40, "utf-8"), (80, "ascii"), (120, "utf-8")])
def test_the_live_line_is_text_and_one_line_high(columns, encoding):
    written = at_a_terminal(COLUMNS=str(columns), PYTHONIOENCODING=encoding)
    assert ("[red]:smile:\\x1b[2J" in written, "Trial 1 was aborted: it was cut\r\n" in written) == (
        True,
        True,
    )
    assert max(map(len, re.split(r"[\r\n]", CONTROL.sub("", written)))) <= columns


@pytest.mark.parametrize("words", [[], ["abandon"]])
def test_the_live_line_is_erased_however_the_command_ends(words):
    assert at_a_terminal(*words).endswith("\x1b[2K")


def test_a_holdout_shows_only_totals():
    written = at_a_terminal("holdout")
    assert ("0 of 2 trials have ended" in written, re.search("smile|second|cut", written)) == (True, None)


def test_no_color_and_a_dumb_terminal_are_honoured():
    assert not re.search(r"\x1b\[[0-9;]*m", at_a_terminal(NO_COLOR="1"))
    assert "\x1b" not in at_a_terminal(TERM="dumb")
