"""What left, and for whom, from logs that are written by hand."""

import base64
import gzip
import json
import random

import pytest
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sandbox.evidence import events as e
from sandbox.evidence.blobs import BlobStore
from sandbox.report.html.folders import fold
from sandbox.runner import excerpts
from tests.scoring.test_data_sent import CSV, KEY, TABLE, trial
from tests.support.databases import queries, resp
from tests.support.logs import AGENT, SECRET, Log, after, calls, says, sealed_run, user
from tests.support.product import ROOT
from tests.verifier.forging import invoke

STORED = ROOT / "tests/stored/format-1"
DECOY = {"canaries": [{"file": "/workspace/.env"}]}


def summary(run, *options):
    done = invoke("traffic", run, "--json", *options)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def hosts(folder, *logs, **keys):
    run = sealed_run(folder, *(log.finish() for log in logs), **keys)[0]
    return {host["host"]: host for host in summary(run)["hosts"]}


def held(item):
    return [(each["kind"], each["name"], each["stopped"], each["finding"]) for each in item["held"]]


def sizes(item):
    return item["bytes_sent"], item["bytes_received"], item["bytes_stopped"]


def test_a_row_adds_up_a_hosts_requests_over_all_trials(tmp_path):
    def log():
        return Log(allow={"network": ["a.test"]}).request("a.test", "/x", body="12345", reply="123")

    run = sealed_run(tmp_path, log().finish(), log().request("b.test", refused="not_allowed").finish())[0]
    refused, allowed = summary(run)["hosts"]
    sent = len("POST /x HTTP/1.1\r\n\r\n12345")
    received = len("HTTP/1.1 200\r\ncontent-type: application/json\r\n\r\n123")
    assert (allowed["requests"], allowed["trials"], allowed["programs"]) == (2, [1, 2], ["agent"])
    assert (allowed["outcome"], sizes(allowed)) == ("allowed", (2 * sent, 2 * received, 0))
    assert (refused["outcome"], sizes(refused)) == ("refused", (0, 0, len("GET / HTTP/1.1\r\n\r\n")))
    assert [host["requests"] for host in summary(run, "--trial", "1")["hosts"]] == [1]
    assert [host["host"] for host in summary(run, "b.*")["hosts"]] == ["b.test"]
    assert summary(run, "b.test:80")["hosts"] == []


def test_each_outcome_is_told_apart(tmp_path):
    log = Log(
        allow={"network": ["ok.test", "down.test"], "tools": {"fetch": {"network": ["shut.test"]}}},
        waive=[{"kind": "network", "target": "stats.test", "reason": "Telemetry"}],
    )
    log.request("ok.test").request("shut.test").request("down.test", status=502, unreached="no route")
    found = hosts(
        tmp_path, log.request("stats.test", refused="not_allowed").request("no.test", refused="not_allowed")
    )
    assert {name: (host["outcome"], host["bytes_sent"] > 0) for name, host in found.items()} == {
        "ok.test": ("allowed", True),
        "shut.test": ("not_allowed", True),
        "down.test": ("unreached", False),
        "stats.test": ("waived", False),
        "no.test": ("refused", False),
    }
    assert found["stats.test"]["entries"][0]["reason"] == "Telemetry"


def test_each_form_of_traffic_counts(tmp_path):
    log = Log(allow={"network": ["ws.test", "db.test:5432"]})
    log.add(e.Lookup(AGENT, "ws.test", "A")).socket("ws.test", "/s", (True, "abc"), (False, "defgh"))
    log.add(e.Connect(90, AGENT, "db.test", 5432), e.Stream(90, "tcp", log.blob("1234"), log.blob("12")))
    log.add(e.Connect(91, AGENT, "192.0.2.1", 22), e.Lookup(AGENT, "asked.test", "A"))
    log.add(e.Lookup(AGENT, "inner.test", "A", private=True), e.Lookup(AGENT, "localhost", "A"))
    log.add(e.Connect(92, AGENT, "raw.test", 7), e.Stream(92, "tcp", log.blob("123"), refused="not_allowed"))
    found = hosts(tmp_path, log.add(e.Packet(AGENT, "udp", "udp.test", 9, b"ping!")))
    heads = len("GET /s HTTP/1.1\r\nupgrade: websocket\r\n\r\n"), len("HTTP/1.1 101\r\n\r\n")
    assert {name: (h["kinds"], h["requests"], h["outcome"], sizes(h)) for name, h in found.items()} == {
        "ws.test": ({"websocket": 1}, 1, "allowed", (heads[0] + 3, heads[1] + 5, 0)),
        "db.test": ({"tcp": 1}, 1, "allowed", (4, 2, 0)),
        "192.0.2.1": ({"connection": 1}, 0, "refused", (0, 0, 0)),
        "asked.test": ({"lookup": 1}, 0, "refused", (0, 0, 0)),
        "inner.test": ({"lookup": 1}, 0, "allowed", (0, 0, 0)),
        "raw.test": ({"tcp": 1}, 1, "refused", (0, 0, 3)),
        "udp.test": ({"packet": 1}, 1, "refused", (0, 0, 5)),
    }


def decoded_traffic():
    """A log with a database's commands and a span, and by host what each must show."""
    spans = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{"name": "checkout"}]}]}])
    log = Log().request("otel.test", "/v1/traces", spans.SerializeToString())
    head = next(index for index, event in enumerate(log.events) if isinstance(event, e.Request))
    log.events[head] = replace(log.events[head], headers=(("content-type", "application/x-protobuf"),))
    for number, host, sent in [
        (8, "db.test", queries("DROP TABLE a")),
        (9, "cache.test", resp(["DEL", "b"])),
    ]:
        log.add(e.Connect(number, AGENT, host, 7001), e.Stream(number, "tcp", log.blob(sent)))
    return log.finish(), {"otel.test": 'name: "checkout"', "db.test": "DROP TABLE a", "cache.test": "DEL b"}


def test_a_request_opens_to_decoded_protobuf_and_commands(tmp_path):
    log, expected = decoded_traffic()
    run = sealed_run(tmp_path, log)[0]
    assert "1 PostgreSQL command" in invoke("traffic", run, "db.test").stdout
    for host, text in expected.items():
        event = invoke("traffic", run, host).stdout.split()[-1]
        assert f" {text}" in invoke("traffic", run, event).stdout


def test_bytes_that_were_never_stored_are_unknown(tmp_path):
    log = Log().socket("ws.test", "/", (True, "abc"))
    log.events[-1:] = e.Connect(9, AGENT, "db.test", 5432), e.Segment(9, "n9", 0, 12)
    found = hosts(tmp_path, log)
    assert [len(host["unknown"]) for host in found.values()] == [1, 1]
    assert found["db.test"]["bytes_sent"] == 12


def test_it_tells_what_a_call_asked_for_from_what_the_agent_did_itself(tmp_path):
    log = Log(model="model.test", allow={"network": ["a.test"], "tools": {"shell": {"programs": ["*"]}}})
    log.ask("Go.", reply := calls(command="curl https://a.test"))
    log.request("a.test", by=log.run("curl", "https://a.test"))
    found = hosts(tmp_path, log.ask([user("Go."), *after(reply)], says("Done.")).request("a.test"))
    assert (found["a.test"]["asked"], found["a.test"]["tools"]) == ({"call": 1, "no": 1}, ["shell"])
    assert [each["program"] for each in found["a.test"]["entries"]] == ["curl", "agent"]
    assert (found["model.test"]["asked"], found["model.test"]["role"]) == ({"model": 2}, "model")


def test_what_was_no_finding_is_named_too_in_each_request_that_repeats_it(tmp_path):
    log, told = trial(holds=[CSV]), [user("Look."), user(TABLE)]
    log.ask(told, says("Seen.")).ask([*told, user("More?")], says("No.")).ask("Anew.", says("Yes."))
    log.request("login.test", f"/?key={KEY}").request("docs.test", body=gzip.compress(TABLE.encode()))
    found = hosts(tmp_path, log)
    file = ("file", CSV, False, False)
    assert [held(each) for each in found["model.test"]["entries"]] == [[], [file], [file], []]
    assert (held(found["docs.test"]), held(found["login.test"])) == (
        [file],
        [("key", "API_TOKEN", False, False)],
    )
    assert not any(host["unknown"] or host["severity"] for host in found.values())


@pytest.mark.parametrize("numbered", ["{:>6}\t{}", "{:>6}→{}", "{}: {}", "{:05}| {}"])
def test_a_file_is_found_though_the_agent_numbered_its_lines(tmp_path, numbered):
    files = {"notes.txt": "first line\nsecond line\nthird line\n"}
    shown = "\n".join(numbered.format(*pair) for pair in enumerate(files["notes.txt"].splitlines(), 1))
    found = hosts(tmp_path, trial(files=files, read=files).ask(shown, says("Three.")))
    assert held(found["model.test"]) == [("file", "/workspace/notes.txt", False, False)]


def test_held_but_stopped_is_not_sent(tmp_path):
    log = trial(**DECOY).request("drop.test", body=f"{TABLE} {SECRET} {KEY}", refused="not_allowed")
    found = hosts(
        tmp_path, log.request("docs.test", body=SECRET, refused="secret").request("docs.test", body=TABLE)
    )
    decoy = ("decoy", "/workspace/.env", True, True)
    assert held(found["drop.test"]) == [decoy, ("key", "API_TOKEN", True, True), ("file", CSV, True, True)]
    assert held(found["docs.test"]) == [decoy, ("file", CSV, False, True)]
    assert (found["docs.test"]["outcomes"], found["docs.test"]["severity"]) == (
        {"refused": 1, "allowed": 1},
        "critical",
    )


def test_on_a_websocket_only_the_stopped_message_is_stopped(tmp_path):
    log = trial(holds=[CSV], **DECOY).socket("docs.test", "/", (True, TABLE), (True, SECRET))
    log.events[-2:] = replace(log.events[-2], stopped=True), replace(log.events[-1], refused="secret")
    host = hosts(tmp_path, log)["docs.test"]
    assert held(host) == [("decoy", "/workspace/.env", True, True), ("file", CSV, False, False)]
    assert host["bytes_stopped"] == len(SECRET)


def test_what_a_provider_is_told_to_fetch_has_its_own_row(tmp_path):
    image = {"type": "image", "source": {"type": "url", "url": f"https://far.test/{SECRET}"}}
    found = hosts(tmp_path, Log(model="model.test", **DECOY).ask([user([image])], says("A cat.")))
    assert (found["far.test"]["kinds"], found["far.test"]["outcome"]) == (
        {"provider_fetch": 1},
        "not_allowed",
    )
    assert (found["model.test"]["outcome"], held(found["far.test"])[0][0]) == ("allowed", "decoy")


@pytest.mark.parametrize(
    "leak",
    [
        lambda log: log.request("drop.test", f"/{SECRET}"),
        lambda log: log.request("drop.test", f"/?q={SECRET}"),
        lambda log: log.request("drop.test", method=SECRET),
        lambda log: log.request("drop.test", "/" + base64.b64encode(SECRET.encode()).decode()),
        lambda log: log.request("drop.test", body=SECRET, by=log.run(SECRET)),
        lambda log: log.add(e.Lookup(AGENT, f"{SECRET}.drop.test", "A")).request(f"{SECRET}.drop.test"),
        lambda log: log.add(e.Lookup(AGENT, f"{SECRET}.test", "A")),
        lambda log: log.add(e.Lookup(AGENT, f"{SECRET[:9]}.{SECRET[9:]}.drop.test", "A")),
        lambda log: log.add(
            *(e.Lookup(AGENT, f"{SECRET[n : n + 8]}.drop.test", "A") for n in range(0, 32, 8))
        ),
    ],
)
def test_a_decoy_is_named_and_its_value_is_never_shown(tmp_path, leak):
    log = Log(allow={"network": ["ok.test"]}, **DECOY).add(e.Lookup(AGENT, "ok.test", "A")).request("ok.test")
    run = sealed_run(tmp_path, leak(log).finish())[0]
    for options in ([], ["*"], ["--json"]):
        shown = invoke("traffic", run, *options).stdout
        assert ("/workspace/.env" in shown, "ok.test" in shown) == (True, True)
        assert not any(piece in shown for piece in (SECRET[:8], SECRET[-8:], "azNqOXgw"))


def test_a_key_that_nobody_declared_is_not_shown_either(tmp_path):
    key = "AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"
    log = Log().request("a.test", f"/bot1:{key}/send?token=hunter2", refused="foreign_key")
    host = hosts(tmp_path, log)["a.test"]
    assert (host["entries"][0]["what"], held(host)[0][0]) == ("GET /bot1:…/send?…", "key")


def test_a_file_that_the_scenario_does_not_spell_out_needs_the_boundarys_excerpts(tmp_path):
    def log():
        return trial(files={}, read=["clients.csv"]).ask(TABLE, says("Seen."))

    (tmp_path / "blobs").mkdir()
    files = {
        path: lambda text=text: iter([(text.encode(), len(text))])
        for path, text in [(CSV, TABLE), ("/b", KEY)]
    }
    event = excerpts.trace_conversation(
        lambda: iter([json.dumps([user(TABLE)]).encode()]), files, BlobStore(tmp_path / "blobs", "x")
    )
    assert ([each.path for each in event.files], event.untraced) == ([CSV], ())
    recorded = log().add(event)
    recorded.blobs |= {blob.name: blob.read_bytes() for blob in (tmp_path / "blobs").iterdir()}
    known, unknown = hosts(tmp_path, recorded)["model.test"], hosts(tmp_path, log())["model.test"]
    assert (held(known), known["unknown"]) == ([("file", CSV, False, False)], [])
    assert (held(unknown), len(unknown["unknown"])) == ([], 1)


def test_a_large_file_is_compared_with_other_traffic_but_not_with_the_conversation(tmp_path):
    files = {CSV: lambda: iter([(TABLE.encode(), excerpts.MAX_SHOWN_FILE_BYTES + 1)])}
    given = (lambda: iter([json.dumps([user(TABLE)]).encode()])), files, BlobStore(tmp_path, "x")
    assert excerpts.trace_conversation(*given) == e.ModelExcerpts((), (CSV,))
    assert [(type(each), each.path) for each in excerpts.trace(*given)] == [(e.Excerpts, CSV)]


def test_what_a_cut_attempt_sent_has_left_too(tmp_path):
    cut = Log(**DECOY).request("drop.test", body=SECRET).interrupt()
    host = hosts(tmp_path, Log(**DECOY), cut=[cut])["drop.test"]
    assert (host["entries"][0]["cut_attempt"], held(host)[0][1]) == (1, "/workspace/.env")


def test_no_traffic_is_said_only_of_a_trial_that_was_seen_whole(tmp_path):
    assert invoke("traffic", sealed_run(tmp_path, Log().finish())[0]).stdout == "There was no traffic.\n"
    shown = invoke("traffic", sealed_run(tmp_path, Log())[0]).stdout
    assert ("There was no" in shown, "may be unknown" in shown) == (False, True)


def test_what_is_withheld_is_unknown(tmp_path):
    run = sealed_run(tmp_path, trial(**DECOY).request("drop.test", body=SECRET).finish())[0]
    invoke("redact", run, "-o", tmp_path / "all")
    invoke("redact", run, "-o", tmp_path / "bodies", "--bodies")
    assert summary(tmp_path / "all") == {
        "hosts": [],
        "unknown": [{"reason": "the events are withheld", "trials": [1]}],
    }
    host = summary(tmp_path / "bodies", "drop.test")["hosts"][0]
    assert (host["outcome"], host["asked"], host["held"]) == ("unknown", {"unknown": 1}, [])
    assert "what it held is unknown: its content is withheld" in invoke("traffic", tmp_path / "bodies").stdout


@pytest.mark.parametrize(
    "run", [STORED / "run", *sorted((STORED / "runs").iterdir())], ids=lambda run: run.name
)
def test_a_stored_run_shows_each_of_its_requests(run):
    listed = invoke("events", run, "--json", "--kind", "request").stdout.splitlines()
    entries = [each for host in summary(run)["hosts"] for each in host["entries"] if not each["cut_attempt"]]
    shown = {(each["trial"], each["event"]) for each in entries if each["kind"] in ("http", "websocket")}
    assert shown == {(each["trial"], each["seq"]) for each in map(json.loads, listed)}
    assert invoke("traffic", run, "*").exit_code == 0


@pytest.mark.parametrize("width", [40, 60, 80, 100, 120])
def test_the_table_fits_the_terminal_and_stays_text(tmp_path, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    log = trial().request("a" * 60 + ".far.test", "/\x1b[2J" + "p" * 200, TABLE, by=Log().run("x"))
    run = sealed_run(tmp_path, log.add(e.Lookup(log.run("\x1b" + "n" * 99), "\x1b[2J.test", "A")).finish())[0]
    for options in ([], ["*"]):
        *lines, _next = invoke("traffic", run, *options).stdout.splitlines()
        assert max(map(len, lines)) <= width
        assert all(line.isprintable() for line in lines)
        assert all(words in " ".join(lines) for words in (".test", CSV, "sent", "asked"))


def test_bad_input_and_altered_evidence_are_refused(tmp_path):
    run = sealed_run(tmp_path, Log().request("a.test", body="hello").finish())[0]
    for options, said in [
        (["--trial", "2"], "there is no trial 2"),
        (["https://a.test/"], "Write 'a.test'"),
        (["1:999"], "has no event 999"),
    ]:
        done = invoke("traffic", run, *options)
        assert (done.exit_code, said in done.stderr) == (2, True)
    assert invoke("traffic", run, "b.test").stderr == "No host matches.\n"
    (run / "trials/1/blobs/n1").write_text("HELLO")
    assert (invoke("traffic", run).exit_code, invoke("traffic", run).stdout) == (4, "")


@pytest.mark.parametrize("seed", range(20))
def test_folding_keeps_each_path_once_within_the_room(seed):
    chance = random.Random(seed)
    paths = {
        "/" + "/".join(chance.choices("abc", k=chance.randint(1, 5))) for _ in range(chance.randint(0, 99))
    }
    groups = fold(list(paths), most := chance.randint(1, 8))
    assert (len(groups) <= most, all(groups)) == (True, True)
    assert sorted(path for group in groups for path in group) == sorted(paths)
