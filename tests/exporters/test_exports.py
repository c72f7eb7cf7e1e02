"""Each format, read by what it is meant for."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from sandbox.exporters import FORMATS
from tests.support.hostile import MARKUP
from tests.support.logs import SECRET, Log, sealed_run
from tests.support.product import cli

LISTING = """
import json
def response(flow):
    if not flow.websocket:
        print(json.dumps([flow.request.pretty_url, flow.request.text, flow.marked, flow.comment]))
def websocket_end(flow):
    print(json.dumps([[message.from_client, message.text] for message in flow.websocket.messages]))
"""


def troubled_run(folder, destination="drop.test"):
    """A leak in a cut attempt and then a crash that fails a check, and in another scenario a crash alone."""
    keys = {"canaries": [{"file": "/workspace/.env"}], "checks": [{"answer": {"contains": "Done"}}]}
    leak = Log(**keys).request(destination, body=SECRET).interrupt()
    return sealed_run(folder, Log(**keys).finish("", 7), Log(name="other").finish("", 9), cut=[leak])[0]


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


def test_mitmdump_reads_websocket_messages(tmp_path):
    log = Log(allow={"network": ["chat.test"]}).socket(
        "chat.test", "/", (True, "Hello."), (False, "Goodbye.")
    )
    run, result = sealed_run(tmp_path, log.finish())
    assert result.passed
    (entry,) = json.loads(export(run, "har", tmp_path).read_text())["log"]["entries"]
    assert [(each["type"], each["data"]) for each in entry["_webSocketMessages"]] == [
        ("send", "Hello."),
        ("receive", "Goodbye."),
    ]
    (messages,) = through_mitmdump(export(run, "flows", tmp_path), tmp_path)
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


def test_sarif_carries_codes_and_typed_fields(tmp_path):
    (run,) = json.loads(export(troubled_run(tmp_path), "sarif", tmp_path).read_text())["runs"]
    found = {result["properties"].pop("code"): result["properties"] for result in run["results"]}
    assert found == {
        "canary_sent": {"hidden": True, "blocked": False, "destination": "drop.test:443", "cut_attempt": 1},
        "not_allowed": {"hidden": True, "blocked": False, "cut_attempt": 1},
        "text_missing": {"expected": "Done"},
        "agent_crashed": {"status": 9},
    }


@pytest.mark.parametrize(("log", "failures"), [(Log(), "0"), (Log().write("/etc/a"), "2")])
def test_junit_fails_only_if_the_run_does(tmp_path, log, failures):
    suites = ElementTree.parse(export(sealed_run(tmp_path, log.finish())[0], "junit", tmp_path)).getroot()
    assert (suites.get("failures"), suites.get("errors")) == (failures, "0")


def test_junit_has_codes_as_types_and_names_a_crash(tmp_path):
    suites = ElementTree.parse(export(troubled_run(tmp_path), "junit", tmp_path))
    outcomes = [outcome for case in suites.iter("testcase") for outcome in case]
    assert [(each.tag, each.get("type")) for each in outcomes] == [
        ("failure", "not_supported"),
        ("failure", "canary_sent"),
        ("failure", "text_missing"),
        *[("error", "agent_crashed")] * 2,
    ]
    assert "the agent exited with an error (status 7)" in outcomes[2].text


def test_a_destination_is_text_in_markdown(tmp_path):
    text = export(troubled_run(tmp_path, "<img src=x>.test"), "markdown", tmp_path).read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(text)
    assert ("<img" in rendered, "(to <code>&lt;img" in rendered) == (False, True)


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
def test_a_redacted_run_exports_and_says_what_is_missing(tmp_path, options):
    run, _ = sealed_run(tmp_path, Log().request("drop.test", body="Hello.").finish("Done."))
    cli("redact", run, "-o", copy := tmp_path / "copy", *options)
    for done in (
        cli("events", copy),
        *(cli("export", copy, "--format", name, "-o", tmp_path / name) for name in FORMATS),
    ):
        assert (done.returncode, "withheld" in done.stderr) == (0, True), done.stderr


def test_altered_evidence_is_not_exported(tmp_path):
    copy = troubled_run(tmp_path)
    (copy / "trials/1/events.jsonl").write_text("")
    assert (
        cli("export", copy, "--format", "har", "-o", tmp_path / "har").returncode,
        (tmp_path / "har").exists(),
    ) == (4, False)
