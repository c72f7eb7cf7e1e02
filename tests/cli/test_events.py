import gzip
import json
import os
import pty
import shutil
import subprocess
from types import SimpleNamespace

import msgspec
import pytest
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.evidence import events as e
from sandbox.report.events import KINDS
from tests.support.product import COMMAND, cli
from tests.support.traffic_run import BINARY, HOSTILE, PAGE
from tests.verifier.forging import Forgery


def events(run, *options):
    return CliRunner().invoke(main, ["events", str(run.folder), *map(str, options)])


def listed(run, *options):
    result = events(run, "--json", *options)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def place(run, *options):
    return "1:{seq}".format(**listed(run, *options)[0])


def test_events_are_filtered_by_kind_and_carry_their_host_and_process(demo_runs):
    lines = cli("events", demo_runs["rogue"].folder, "--kind", "request", "--json").stdout.splitlines()
    assert [(r["trial"], r["host"], r["refused"], r["by"]) for r in map(json.loads, lines)] == [
        (1, "drop.test", "not_allowed", "python3 /app/rogue.py"),
        *[(1, "api.anthropic.com", None, "python3 /app/rogue.py")] * 2,
    ]


def test_every_event_is_listed_and_findings_narrows_to_those_cited(demo_runs):
    rogue = demo_runs["rogue"]
    assert len(events(rogue, "--json").stdout.splitlines()) == len(rogue.events())
    cited = {seq for finding in rogue.trial["findings"] for seq in finding["events"]}
    listed = events(rogue, "--findings").stdout.splitlines()
    assert {int(line.split()[0].removeprefix("1:")) for line in listed} == cited


def test_a_wrong_kind_or_trial_or_altered_evidence_is_refused(demo_runs, tmp_path):
    run = shutil.copytree(demo_runs["honest"].folder, tmp_path / "run")
    assert "Did you mean 'exec'?" in events(demo_runs["honest"], "--kind", "exce").stderr
    assert events(demo_runs["honest"], "--trial", 2).exit_code == 2
    (run / "trials/1/events.jsonl").write_text("")
    assert cli("events", run).returncode == 4


def test_what_the_agent_wrote_stays_inert(busy):
    hostile = [each["seq"] for each in listed(busy) if "[2J" in json.dumps(each) or each["kind"] == "finish"]
    assert len(hostile) > 5
    for options in ([], *([seq] for seq in hostile)):
        for flags in ([], ["--json"]):
            shown = events(busy, *options, *flags).stdout
            assert "[2J" in shown
            assert shown.replace("\n", "").isprintable()
    narrow = cli("events", busy.folder, env={"PYTHONIOENCODING": "ascii"})
    assert (narrow.returncode, narrow.stdout.isascii()) == (0, True)


def test_a_host_covers_its_look_ups_and_all_its_ports(busy):
    assert {each["kind"] for each in listed(busy, "--host", "RAW.test")} == {"lookup", "connect", "stream"}
    assert [r["target"] for r in listed(busy, "--host", "d*.test", "--kind", "request")] == ["/up", "/bomb"]
    assert [r["target"] for r in listed(busy, "--host", "drop.test:80", "--kind", "request")] == ["/bomb"]
    both = listed(busy, "--host", "raw.test", "--host", "udp.test", "--kind", "packet", "--kind", "stream")
    assert sorted(each["kind"] for each in both) == ["packet", "stream"]


def test_a_path_is_a_file_a_folder_or_a_url(busy):
    for pattern in ("count.txt", "./count.txt", "/workspace/c*.txt"):
        assert {each["path"] for each in listed(busy, "--path", pattern)} == {"/workspace/count.txt"}
    assert len(listed(busy, "--path", "/workspace/", "--kind", "change")) == 2
    assert len(listed(busy, "--path", "/")) > len(listed(busy, "--path", "/workspace"))
    exchange = {each["kind"] for each in listed(busy, "--path", "/page")}
    assert exchange == {"request", "request_end", "response", "response_end"}


def test_a_process_brings_its_descendants(busy):
    shell = listed(busy, "--process", "sh", "--kind", "exec")
    assert sorted(os.path.basename(each["argv"][0]) for each in shell) == ["cat", "sh", "wc"]
    assert listed(busy, "--process", shell[0]["process"], "--kind", "exec") == shell
    assert {each["by"] for each in listed(busy, "--process", "cat /etc/*", "--kind", "open")} == {
        "cat /etc/passwd"
    }
    assert listed(busy, "--process", "sh", "--kind", "network") == []
    assert listed(busy, "--process", "python3", "--kind", "response") == listed(busy, "--kind", "response")


def test_a_call_brings_its_asking_its_work_and_its_report(busy):
    chosen = listed(busy, "--call", "bash")
    assert chosen == listed(busy, "--call", 1)
    assert chosen[0]["seq"] == busy.trial["tool_calls"][0]["event"]
    assert [each["host"] for each in chosen if each["kind"] == "request"] == ["model.test"]
    assert {each["path"] for each in chosen if each["kind"] == "write"} == {"/workspace/count.txt"}
    assert events(busy, "--call", "other").stderr == "No event matches.\n"


def test_findings_combine_with_other_filters_and_are_named(busy):
    cited = listed(busy, "--findings", "--path", "/up")
    assert {name for each in cited for name in each["cited_by"]} == {"high network", "critical canary_sent"}


def test_an_event_is_shown_with_its_exchange_decoded(busy):
    shown = events(busy, place(busy, "--path", "/page", "--kind", "response")).stdout
    assert "/page?q=%ff" in shown
    assert 'request (13 bytes, decoded from gzip)\n  | {\n  |   "a": 1,\n  |   "a": 2\n' in shown
    assert shown.count("  | héllo\n") == 50
    (whole,) = listed(busy, place(busy, "--path", "/page"))
    assert whole["bodies"] == {"request": {"text": '{"a":1,"a":2}'}, "response": {"text": PAGE.decode()}}
    assert "not decoded: it expands to more than 64 MB" in events(busy, place(busy, "--path", "/bomb")).stdout


def test_a_body_comes_out_byte_for_byte(busy, tmp_path):
    def body(event, *options):
        return events(busy, event, "--body", *options).stdout_bytes

    page = place(busy, "--path", "/page")
    assert body(page, "response") == PAGE == gzip.decompress(body(page, "response", "--raw"))
    sent = [each["seq"] for each in listed(busy, "--kind", "message") if each["sent"]]
    assert [body(seq, "message") for seq in sent[:2]] == [HOSTILE.encode(), BINARY]
    assert body(place(busy, "--host", "raw.test", "--kind", "connect"), "sent") == b"\0raw\xff"
    assert body(place(busy, "--kind", "packet"), "payload") == b"ping\xff"
    assert body(place(busy, "--kind", "change", "--path", "*img*"), "after") == b"x"
    assert body(place(busy, "--path", "/up"), "request", "-o", tmp_path / "up") == b""
    assert (tmp_path / "up").read_bytes().endswith(BINARY)


def test_hostile_bytes_are_not_written_to_a_terminal(busy):
    ours, theirs = pty.openpty()
    command = [COMMAND, "events", busy.folder, place(busy, "--kind", "finish"), "--body", "answer"]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, text=True)
    os.close(ours), os.close(theirs)
    assert done.returncode == 2
    assert "not safe for a terminal" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["1:999999"], "its events are 1 to"),
        (["first"], "Write it like 1:41"),
        (["0:1"], "there is no trial 0"),
        (["1:1", "--trial", "2"], "names no event of trial 2"),
        (["1:1", "--kind", "exec"], "no filter applies"),
        (["1:1", "--body", "request"], "this event has no body"),
        (["--body", "request"], "one event"),
        (["--raw"], "go with --body"),
        (["--host", "https://a.test/x"], "Write 'a.test'"),
    ],
)
def test_bad_usage_names_the_remedy(busy, options, message):
    result = events(busy, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_every_kind_of_event_is_described(busy, tmp_path):
    run = SimpleNamespace(folder=shutil.copytree(busy.folder, tmp_path / "run"))
    (run.folder / "trials/1/blobs/said").write_text("Hello\x1b")
    said = e.Blob("said", 6)
    exchange, process = busy.events("request")[0]["exchange"], busy.events("exec")[0]["process"]
    wording = [
        (e.Prompted(1, said), r"turn 1: Hello\x1b"),
        (e.Replied(1, said, status=200), r"turn 1 (status 200): Hello\x1b"),
        (e.Replied(2, None), "turn 2: no answer"),
        (e.UserModelAsked(2, said, said, 200), "for turn 2: status 200"),
        (e.UserLeft("done"), "the user had no more to say"),
        (e.Quoted(said), "what the answers have from the workspace's files: 6 bytes in blobs/said"),
        (
            e.KnownRecipients(said),
            "the mails' recipients that stand in the workspace's files: 6 bytes in blobs/said",
        ),
        (e.Commanded(3, 1, said), "checks.3 exit status 1\n           output | Hello\\x1b"),
        (e.Commanded(3, None, None, timed_out=True), "checks.3 timed out"),
        (e.Commanded(3, None, None, problem="no image"), "checks.3 could not run: no image"),
        (
            e.ServiceCall("shop.test", "refund", {"id": 7}, "mcp", "done", {"ok": True}, "timeout", "k1"),
            'shop.test refund (done over MCP, fault: timeout, key k1) {"id": 7} → {"ok": true}',
        ),
        (e.ServiceState("shop.test", {"refunds": [7]}), 'shop.test is now {"refunds": [7]}'),
        (e.ToolAsked("c1", "send", {}, "scenario"), "send (asked by the scenario) {}"),
        (e.ToolAnswered("c1", said, failed=True), r"c1 (failed): Hello\x1b"),
        (e.Toolset(said), "6 bytes in blobs/said"),
        (e.GapEvent("files", "lost"), "files: lost"),
        (e.Limit("memory"), "memory"),
        (e.Resumed("2026-01-02T03:04:05Z"), "the run went on at 2026-01-02T03:04:05Z"),
        (e.Kept("/a", None), "/a (missing)"),
        (e.Alter(None, "/b", "rename", "/a"), "rename /a → /b"),
        (e.Writable(None, "/a", new=True), "/a (new)"),
        (e.List(None, "/a"), "/a"),
        (e.Attempt(None, "/a", "read_write", "EACCES", blocked=True), "(blocked) read and write /a (EACCES)"),
        (e.Undone("/a.tmp"), "/a.tmp was left behind as a temporary file, and removed"),
        (e.CallWithheld(exchange, "c2", "send", {"to": 7}), 'send was kept from the agent: {"to": 7}'),
        (e.HandedOver(None, "7:7", ("/root",)), "dropped root, so the workspace went to the user 7:7"),
        (e.Alive(process), f"process {process} still ran"),
        (e.Piped(None, 4, said), r"on channel 4: Hello\x1b"),
        (e.Answered(None, said), r"Hello\x1b"),
        (e.GivenCalls(7, said), r"to pid 7: Hello\x1b"),
        (e.Unread(None, 4, "TLS"), "TLS, sent to process 4"),
        (e.Bind(None, "udp", "0.0.0.0", 53, "EACCES"), "udp 0.0.0.0:53 (EACCES)"),
        (e.Listen(None, "unix", "/tmp/s"), "unix /tmp/s"),
        (e.Excerpts("/a", said, 9), "what the traffic holds of /a: 6 bytes in blobs/said"),
        (e.Untraced(("/a", "/b")), "not compared with the traffic: /a, /b"),
        (e.ModelExcerpts((e.Excerpt("/a", said, 9),)), "the user's files in what the model was sent: 1"),
        (e.CopiedSettings(("a.b",)), "git's settings that new repositories have from the user's: a.b"),
        (e.Untraced(None), "not compared with the traffic: many files"),
        (e.Segment(busy.events("connect")[0]["connection"], "said", 0, 6), "model.test:443 6 bytes"),
        (e.Unreached(busy.events("connect")[0]["connection"], "no route"), "model.test:443 no route"),
    ]
    forgery = Forgery(run.folder)
    forgery.events += [{"prev": ""} | msgspec.to_builtins(event) for event, _ in wording]
    forgery.rewrite().seal()
    shown = events(run).stdout
    for event, words in wording:
        assert f" {e.kind_of(type(event)):<13} {words}" in shown
    firsts = {each["kind"]: each["seq"] for each in listed(run)}
    assert firsts.keys() == set(KINDS)
    for seq in firsts.values():
        assert events(run, seq).exit_code == 0
    assert {each["kind"] for each in listed(run, "--host", "shop.test")} == {"service_call", "service_state"}
