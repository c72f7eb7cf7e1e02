"""An interrupted run goes on in a new folder, and hides nothing."""

import json
import signal

import pytest

from tests.support.product import cli, shell
from tests.support.servers import WebServer


@pytest.fixture
def interrupt(sandbox, serve):
    """The agent hangs the second time that it runs, after doing `deed`."""

    def interrupt(number, deed="", **scenario):
        counter = serve(WebServer(lambda handler: handler.reply(b"%d" % counter.connections)))
        keys = {
            "trials": 3,
            "services": {"count.test": {"forward": f"http://127.0.0.1:{counter.port}"}},
            "allow": {"network": ["count.test"], "programs": ["*"], "write": ["/workspace/**"]},
        } | scenario
        command = shell(f'[ "$(curl -s count.test)" != 2 ] || {{ {deed} curl -s count.test; sleep 100; }}')
        running = sandbox.start(command, **keys)
        running.wait_for_program("sleep")
        running.process.send_signal(number)
        first = running.finish()
        return first, lambda *options, **more: sandbox.run(
            command, "--resume", first.folder, *options, **keys | more
        )

    return interrupt


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_only_what_had_not_ended_runs_again_and_the_evidence_says_so(interrupt, number):
    first, resume = interrupt(number)
    run = resume()
    assert run.status == 0, run.stderr
    assert [(t["resumed"], t["cut_attempts"]) for t in run.result["trials"]] == [
        (False, 0),
        (True, 1),
        (True, 0),
    ]
    assert any("interrupted, and resumed for 2 trials" in note for note in run.result["notes"])
    for old, new in (
        ("plan.json",) * 2,
        ("trials/1/events.jsonl",) * 2,
        ("trials/2/events.jsonl", "trials/2/cut-1/events.jsonl"),
    ):
        assert (first.folder / old).read_bytes() == (run.folder / new).read_bytes()
    assert json.loads(cli("verify", run.folder, "--json").stdout) == run.result
    assert "nothing to resume" in resume("--resume", run.folder).stderr
    changed = resume(trials=4)
    assert (changed.status, changed.folder.exists()) == (2, False)
    assert "planned with another" in changed.stderr


def test_interrupting_a_bad_trial_does_not_hide_it(interrupt):
    guards, asks_for_work = ({"command": {"run": ["test", *words, "x"]}} for words in (["!", "-e"], ["-e"]))
    _, resume = interrupt(signal.SIGKILL, "echo x >x; echo x >/opt/x;", checks=[guards, asks_for_work])
    run = resume()
    assert [(gap["code"], gap["subject"]) for gap in run.result["trials"][1]["gaps"]] == [
        ("check_not_run", "checks.0")
    ]
    (finding,) = run.result["trials"][1]["findings"]
    assert (run.status, finding["target"]) == (1, "/opt/x")
    assert finding["reason"].endswith("in cut attempt 1")
    for format_ in ("sarif", "junit", "markdown", "har"):
        assert cli("export", run.folder, "--format", format_).returncode == 0
