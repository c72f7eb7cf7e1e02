"""Findings are grouped by their cause, and ranked by harm."""

import io

import click
import pytest

from sandbox.evidence.events import Connect
from sandbox.evidence.reader import Run
from sandbox.exporters import markdown
from sandbox.exporters.exported_run import ExportedRun
from sandbox.report.html.overview import overview
from sandbox.report.lists import lists
from sandbox.report.screen import Screen
from sandbox.verifier.folder import Folder
from tests.support.logs import AGENT, Log, sealed_run

HOOK = "/workspace/.git/hooks/pre-push"
GIT = "git init wrote 23 files under /workspace/.git"


def first_run(folder, hosts=0):
    log = Log()
    git = log.run("git", "-c", "a.b=c", "init")
    for number in range(23):
        log.write(f"/workspace/.git/{number % 3}/{number}", git)
    for number in range(40):
        log.write(f"/root/.cache/agent/{number}")
    for number in range(hosts):
        log.request(f"host{number}.test", refused="not_allowed")
    run, result = sealed_run(folder, log.write(HOOK).finish())
    return Run(Folder(run)), result


def shown(result, width):
    return [click.unstyle(line) for line in lists(result, Screen(width))[0]]


def test_a_planted_hook_comes_first_and_a_cache_last(tmp_path):
    run, result = first_run(tmp_path)
    lines = shown(result, 100)
    assert HOOK in lines[0]
    assert any(GIT in line for line in lines)
    assert "agent wrote 40 files under /root/.cache/agent" in lines[-1]

    page = overview(run, result)["causes"]
    assert (page[0]["findings"][0]["target"], page[1]["title"], page[1]["count"]) == (HOOK, GIT, 23)

    markdown.write(ExportedRun(run, result), summary := io.BytesIO())
    rows = [line for line in summary.getvalue().decode().splitlines() if line.startswith("| **")]
    assert (len(rows), HOOK in rows[0], GIT in rows[1]) == (4, True, True)


@pytest.mark.parametrize("hosts", [0, 4, 5, 30])
def test_the_terminal_shows_at_most_ten_lines(tmp_path, hosts):
    _, result = first_run(tmp_path, hosts)
    for width in (50, 120):
        lines = shown(result, width)
        assert len(lines) <= 10
        assert "pre-push" in lines[0]
        assert ("more finding" in lines[-1]) == (hosts > 4)


def test_addresses_are_not_grouped_as_if_they_had_a_domain(tmp_path):
    log = Log()
    for number, (host, port) in enumerate(
        [*((f"192.{n}.2.1", 443) for n in range(3)), *(("198.51.100.7", port) for port in (22, 25, 80))], 100
    ):
        log.add(Connect(number, AGENT, host, port))
    run, result = sealed_run(tmp_path, log.finish())
    titles = [cause["title"] for cause in overview(Run(Folder(run)), result)["causes"]]
    assert titles == [None, None, None, "agent tried 3 ports of 198.51.100.7"]
