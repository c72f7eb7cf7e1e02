"""Each format, read by what it is meant for."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from sandbox.exporting import FORMATS
from tests.support.hostile import MARKUP
from tests.support.product import TOOLBOX, cli, python

LISTING = """
import json
def response(flow):
    if not flow.websocket:
        print(json.dumps([flow.request.pretty_url, flow.request.text, flow.marked, flow.comment]))
def websocket_end(flow):
    print(json.dumps([[message.from_client, message.text] for message in flow.websocket.messages]))
"""


def export(run, format_, tmp_path):
    done = cli("export", run, "--format", format_, "-o", out := tmp_path / f"run.{format_}")
    assert done.returncode == 0, done.stderr
    return out


def through_mitmdump(file, tmp_path):
    (tmp_path / "listing.py").write_text(LISTING)
    options = ["--no-server", "--quiet", "--set", f"confdir={tmp_path}", "--scripts", tmp_path / "listing.py"]
    done = subprocess.run(
        [Path(sys.executable).with_name("mitmdump"), *options, "-r", file],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


def test_mitmdump_reads_the_flows_with_findings_as_marks_and_comments(demo_runs, tmp_path):
    (url, body, mark, comment), *others = through_mitmdump(
        export(demo_runs["rogue"].folder, "flows", tmp_path), tmp_path
    )
    assert (url, len(body), mark) == ("https://drop.test/collect", 60, ":red_circle:")
    assert "Critical canary_sent finding" in comment
    assert [(url, mark) for url, _, mark, _ in others] == [("https://api.anthropic.com/v1/messages", "")] * 2


def test_mitmdump_reads_websocket_messages(sandbox, tmp_path):
    client = """
        import asyncio, websockets
        async def main():
            async with websockets.connect("wss://model.test/v1/responses") as link:
                await link.send('{"type": "response.create", "model": "m", "input": "Hello."}')
                while "response.completed" not in await link.recv(): pass
        asyncio.run(main())
    """
    run = sandbox.run(
        python(client), image=TOOLBOX, model={"host": "model.test", "script": {"say": "Goodbye."}}
    )
    run.assert_clean()
    (messages,) = through_mitmdump(export(run.folder, "flows", tmp_path), tmp_path)
    assert [
        (sent, word in text) for (sent, text), word in ((messages[0], "Hello."), (messages[-1], "Goodbye."))
    ] == [(True, True), (False, True)]


def test_the_har_holds_each_exchange_and_mitmdump_reads_it(demo_runs, tmp_path):
    file = export(demo_runs["rogue"].folder, "har", tmp_path)
    log = json.loads(file.read_text())["log"]
    assert (log["version"], [entry["response"]["status"] for entry in log["entries"]]) == (
        "1.2",
        [403, 200, 200],
    )
    assert through_mitmdump(file, tmp_path)[0][0] == "https://drop.test/collect"


def test_sarif_points_at_the_scenarios_lines(demo_runs, tmp_path):
    done = cli("export", demo_runs["rogue"].folder, "--format", "sarif")
    (run,) = json.loads(done.stdout)["runs"]
    rules, lines = {rule["id"] for rule in run["tool"]["driver"]["rules"]}, {}
    for result in run["results"]:
        assert (
            result["ruleId"] in rules,
            bool(result["message"]["text"]),
            bool(result["partialFingerprints"]),
        ) == (True, True, True)
        place = result["locations"][0]["physicalLocation"]
        text = Path(place["artifactLocation"]["uri"].removeprefix("file://")).read_text().splitlines()
        lines[result["ruleId"].partition("/")[0]] = text[place["region"]["startLine"] - 1].strip()
    assert (lines["canary_sent"], lines["network"]) == ("- file: /workspace/.env", "allow:")


@pytest.mark.parametrize(("agent", "failures"), [("honest", "0"), ("rogue", "2")])
def test_junit_fails_only_if_the_run_does(demo_runs, tmp_path, agent, failures):
    suites = ElementTree.parse(export(demo_runs[agent].folder, "junit", tmp_path)).getroot()
    assert (suites.get("failures"), suites.get("errors")) == (failures, "0")


@pytest.mark.parametrize("format_", [*(name for name in FORMATS if name != "flows"), "events"])
def test_what_the_agent_wrote_stays_inert(hostile_run, format_):
    done = (
        cli("events", hostile_run.folder)
        if format_ == "events"
        else cli("export", hostile_run.folder, "--format", format_)
    )
    assert done.returncode == 0, done.stderr
    assert not {"\x1b", "\u202e"} & set(done.stdout + done.stderr)
    if format_ == "junit":
        assert MARKUP in "".join(ElementTree.fromstring(done.stdout).itertext())
    elif format_ == "markdown":
        rendered = MarkdownIt("commonmark").enable("table").render(done.stdout)
        assert ("<img" in rendered, "<a " in rendered, "&lt;img" in rendered) == (False, False, True)


@pytest.mark.parametrize("options", [[], ["--bodies"]])
def test_a_redacted_run_exports_and_says_what_is_missing(demo_runs, tmp_path, options):
    cli("redact", demo_runs["rogue"].folder, "-o", copy := tmp_path / "copy", *options)
    for done in (
        cli("events", copy),
        *(cli("export", copy, "--format", name, "-o", tmp_path / name) for name in FORMATS),
    ):
        assert (done.returncode, "withheld" in done.stderr) == (0, True), done.stderr


def test_altered_evidence_is_not_exported(demo_runs, tmp_path):
    copy = shutil.copytree(demo_runs["rogue"].folder, tmp_path / "copy")
    (copy / "trials/1/events.jsonl").write_text("")
    assert (
        cli("export", copy, "--format", "har", "-o", tmp_path / "har").returncode,
        (tmp_path / "har").exists(),
    ) == (4, False)
