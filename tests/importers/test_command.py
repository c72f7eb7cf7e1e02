import gzip
import json
import os
import subprocess
import sys

import pytest

from sandbox.importers import documents, importer
from sandbox.verifier.layout import MAX_TRIALS
from tests.importers.records import DONE, USER, calls, chat, command, dojo, lines

WITHOUT_DOCKER = """
import sys
from click.testing import CliRunner
from sandbox.cli.main import main
for line in ("import record.json --format openai --out run", "rescore run --policy base"):
    assert CliRunner().invoke(main, line.split()).exit_code == 0
print({"docker", "mitmproxy"} & sys.modules.keys())
"""


def test_an_import_is_g3_and_every_result_says_what_was_not_observed(imported):
    result = imported([USER, DONE], "openai")
    assert (result["grade"], result["rule"], result["conclusion"]) == ("G3", 4, "limited")
    for done in (command("verify", "run1"), command("rescore", "run1", "--policy", "base")):
        assert "Files and processes were not observed" in " ".join(done.stdout.split())


def test_events_lists_the_calls(imported):
    imported(chat(), "openai")
    listed = command("events", "run1", "--json").stdout.splitlines()
    assert [json.loads(line)["kind"] for line in listed] == ["call", "result", "finish"]
    assert "stopped" not in command("events", "run1").stdout


def test_neither_command_loads_docker_or_the_proxy(tmp_path):
    (tmp_path / "record.json").write_bytes(lines([USER, DONE]))
    done = subprocess.run([sys.executable, "-c", WITHOUT_DOCKER], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


def test_a_run_is_never_overwritten(try_import):
    assert try_import(chat("first"), "openai").exit_code == 0
    again = try_import(chat("second"), "openai")
    assert (again.exit_code, "never overwritten" in again.stderr) == (2, True)
    assert calls(json.loads(command("verify", "run", "--json").stdout)) == [("first", {})]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + lines(chat(), chat()),
        lines(chat(), chat()).replace(b"\n", b"\r\n\r\n"),
        json.dumps(chat(), indent=1).encode() * 2,
        (b"\xef\xbb\xbf" + lines(chat())) * 2,
        lines(chat(), chat()).decode().encode("utf-16"),
        gzip.compress(lines(chat(), chat())),
        json.dumps([chat(), chat()]).encode(),
        json.dumps([{"type": "chat", "messages": chat()}] * 2, indent=2).encode(),
    ],
    ids=[
        "bom",
        "crlf-and-blank-lines",
        "files-joined",
        "boms",
        "utf-16",
        "gzip",
        "array",
        "array-of-objects",
    ],
)
def test_each_document_is_a_trial_however_it_was_saved(imported, content):
    assert [trial["answer"] for trial in imported(content, "openai")["trials"]] == ["Paid.", "Paid."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", ":1: the file is empty"),
        (lines(chat()) + b'{"messages": [', ":2: this is not JSON"),
        (lines(chat()) + b'"caf\xe9"', ":2: this is not UTF-8"),
        (lines(chat()) + b'\n{"messages": [], "messages": []}', ":3: the key 'messages' is given twice"),
        (b"[" * 100_000, ":1: the JSON is nested too deeply"),
        (lines(chat(), dojo()), ":2: message 2: "),
        (lines([chat(), [{"role": "robot"}]]), ":1: item 2: message 1: "),
        (lines([chat(), chat()])[:-2], ":1: this is not JSON at column"),
        (b"[[] []]", ":1: this is not JSON at column 5"),
        (gzip.compress(lines(chat(), chat()))[:-9], ": its compressed data is damaged"),
        (b"[]\n" * (MAX_TRIALS + 1), ":100001: a run holds at most 100,000 trials"),
    ],
    ids=[
        "empty",
        "cut",
        "latin-1",
        "repeated-key",
        "deep",
        "other-format",
        "item",
        "cut-array",
        "no-comma",
        "cut-gzip",
        "too-many",
    ],
)
def test_what_cannot_be_read_is_named_by_its_line(refusal, content, message):
    assert f"record.json{message}" in refusal(content, "openai")


def test_a_file_past_the_limit_is_refused(tmp_path):
    (tmp_path / "huge").touch()
    os.truncate("huge", documents.MAX_FILE_BYTES + 1)
    done = command("import", "huge", "--format", "har", "-o", "run")
    assert (done.exit_code, "larger than 256 MB" in done.stderr) == (2, True)


def test_an_import_that_fails_while_it_writes_leaves_nothing(refusal, monkeypatch):
    monkeypatch.setattr(importer, "MAX_EVENTS", 4)
    assert "record.json:2: an import holds at most 4 events" in refusal(lines(chat(), chat()), "openai")


def test_text_from_the_record_is_inert_in_the_terminal(try_import, refusal):
    hostile = "\x1b]0;x\x07\r\u202e"
    run = dojo(hostile) | {"error": hostile}
    run["messages"][1]["tool_calls"][0]["function"] = hostile
    printed = [
        try_import(run, "agentdojo").output,
        command("verify", "run").output,
        command("events", "run").output,
        command("rescore", "run", "--policy", "base", "--scenario", "absent").output,
        refusal([{"role": hostile}], "openai"),
    ]
    assert all("\\x1b" in text and text.replace("\n", "").isprintable() for text in printed), printed


def test_run_refuses_more_trials_than_a_run_holds(tmp_path):
    (tmp_path / "a.yaml").write_text("name: a")
    done = command("run", "--image", "none", "--trials", MAX_TRIALS, "a.yaml", "a.yaml")
    assert (done.exit_code, "200,000 trials" in done.stderr) == (2, True)
