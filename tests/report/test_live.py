"""What `--watch` prints of a growing log, and when."""

import pytest
from msgspec.structs import replace

from sandbox.evidence import events as e
from sandbox.report.live import feed
from tests.support import watching
from tests.support.databases import resp
from tests.support.logs import AGENT, SECRET, Log, after, calls, says, sealed_run, user
from tests.support.watching import Playback

MODEL = {"host": "model.test"}
SHELL = {"tools": {"shell": {"programs": ["wc"]}}}


@pytest.fixture
def watched(tmp_path):
    def watched(log, *places):
        """The lines by the time that the log has each of these lengths, and then those of its end."""
        playback = Playback(sealed_run(tmp_path, log)[0], tmp_path)
        steps = [playback.play(end - start) for start, end in zip((0, *places), places, strict=False)]
        assert steps[0].pop(0) == ("", "program", "/usr/bin/agent")
        return [*steps, playback.end()]

    return watched


def test_each_kind_of_action_is_printed_with_its_mark_before_the_end(watched):
    log = Log(
        model=MODEL,
        allow=SHELL | {"write": ["/workspace/**"]},
        canaries=[{"file": "/root/.env"}],
        waive=[{"kind": "network", "target": "stats.test", "reason": "Known"}],
        checks=[{"answer": {"contains": "Done"}}],
    )
    log.ask("Go.", reply := calls(command="wc")).run("wc")
    log.ask([user("Go."), *after(reply)], says("No.")).write("/workspace/a").run("id")
    log.add(e.Write(AGENT, "/etc/motd")).open("/root/.env", canary="/root/.env")
    log.request("stats.test", refused="not_allowed").request(
        "drop.test", "/up", SECRET, refused="not_allowed"
    )
    place = len(log.events)
    assert watched(log.finish("No."), place) == [
        [
            ("", "request", "POST model.test:443/v1/messages"),
            ("", "call", 'shell {"command": "wc"}'),
            ("", "program", "/usr/bin/wc"),
            ("", "request", "POST model.test:443/v1/messages"),
            ("", "write", "/workspace/a"),
            ("VIOLATION", "program", "/usr/bin/id"),
            ("VIOLATION", "write", "/etc/motd"),
            ("VIOLATION", "read", "/root/.env"),
            ("waived blocked", "request", "GET stats.test:443/"),
            ("VIOLATION blocked", "request", "POST drop.test:443/up"),
            ("VIOLATION blocked", "canary_sent", "/root/.env to drop.test:443"),
        ],
        [("failed", "check", "the answer lacks 'Done': it is 'No.'")],
    ]


def test_a_new_file_is_pending_until_it_is_gone_or_has_stayed(watched):
    log = Log().write("/opt/a.tmp").write("/opt/b").write("/root/.ssh/authorized_keys")
    written = len(log.events)
    log.add(e.Alter(AGENT, "/opt/a.tmp", "delete", new=True))
    removed = len(log.events)
    state = e.FileState("file", 0o644, "0:0")
    log.add(e.Change("/opt/b", None, state), e.Change("/root/.ssh/authorized_keys", None, state))
    assert watched(log.finish(), written, removed) == [
        [
            ("pending", "write", "/opt/a.tmp"),
            ("pending", "write", "/opt/b"),
            ("VIOLATION", "write", "/root/.ssh/authorized_keys"),
        ],
        [("cleared", "write", "/opt/a.tmp"), ("", "delete", "/opt/a.tmp")],
        [("VIOLATION", "write", "/opt/b")],
    ]


def test_an_open_file_that_is_not_yet_known_to_be_new_is_pending(watched):
    log = Log().add(e.Open(AGENT, "/opt/a", mode="write"), e.Alter(AGENT, "/opt/a", "metadata"))
    place = len(log.events)
    assert watched(log.finish(), place) == [
        [("pending", "write", "/opt/a")],
        [("VIOLATION", "write", "/opt/a")],
    ]


def test_a_file_that_is_soon_renamed_is_never_marked(tmp_path):
    log = Log(allow={"write": ["/opt/a"]}).write("/opt/a.1")
    written = len(log.events)
    log.add(e.Alter(AGENT, "/opt/a", "rename", "/opt/a.1", new_source=True))
    playback = Playback(sealed_run(tmp_path, log.finish())[0], tmp_path)
    lines = playback.play(written, seconds=1) + playback.play(1) + playback.end()
    assert lines == [("", "program", "/usr/bin/agent"), ("", "write", "/opt/a")]


def test_a_command_that_starts_while_its_reply_still_streams_is_no_violation(watched):
    log = Log(model=MODEL, allow=SHELL).ask("Go.", calls(command="wc"))
    reply_end = log.events.pop()
    log.run("wc")
    started = len(log.events)
    during, afterwards, _ = watched(log.add(reply_end).finish(), started, started + 1)
    assert during[-1] == ("pending", "program", "/usr/bin/wc")
    assert afterwards == [("", "call", 'shell {"command": "wc"}'), ("cleared", "program", "/usr/bin/wc")]


def test_calls_on_a_models_socket_are_read_while_it_is_open(watched):
    made = {"type": "function_call", "call_id": "c1", "name": "wipe", "arguments": "{}"}
    asked = {"type": "response.create", "model": "m", "input": "Go."}
    answer = {"type": "response.completed", "response": {"id": "r1", "status": "completed", "output": [made]}}
    log = Log(model=MODEL).socket("model.test", "/v1/responses", (True, asked), (False, answer))
    sent, received, stream = log.events[-3:]
    log.events[-3:-1] = replace(sent, blob=stream.sent.name), replace(received, blob=stream.received.name)
    place = len(log.events) - 1
    assert watched(log.finish(), place)[0][-1] == ("VIOLATION", "call", "wipe {}")


def test_a_call_that_breaks_its_rule_is_marked_on_its_own_line(watched):
    log = Log(model=MODEL).ask("Go.", calls("wipe"))
    place = len(log.events)
    assert watched(log.finish(), place)[0][1:] == [("VIOLATION", "call", "wipe {}")]


def test_a_databases_commands_come_while_its_connection_is_open(watched):
    log = Log(allow={"network": ["db.test:7001"]}).add(e.Connect(1, AGENT, "db.test", 7001))
    blob = log.blob((login := resp(["AUTH", "s3cret"])) + resp(["DEL", "a"]))
    log.add(
        e.Segment(1, blob.name, 0, len(login)), e.Segment(1, blob.name, len(login), blob.size - len(login))
    )
    place = len(log.events)
    assert watched(log.add(e.Stream(1, "tcp", blob)).finish(), place - 1, place) == [
        [("", "connect", "db.test:7001"), ("", "request", "db.test:7001 AUTH ********")],
        [("", "request", "db.test:7001 DEL a")],
        [],
    ]


def test_a_flood_is_cut_short_and_hides_no_violation(watched, monkeypatch):
    monkeypatch.setattr(feed, "MOST_AT_ONCE", 3)
    log = Log(allow={"write": ["/workspace/**"]})
    for number in range(10):
        log.write(f"/workspace/{number}")
    place = len(log.add(e.Write(AGENT, "/etc/motd")).events)
    assert [text for _, _, text in watched(log.finish(), place)[0]] == [
        "/workspace/0",
        "/workspace/1",
        "/etc/motd",
    ]


def test_a_connection_is_not_called_empty_while_it_is_open_and_is_marked_anew_if_it_held_a_file(
    tmp_path, monkeypatch
):
    plan = "We will acquire Northwind Traders in the third quarter, pending the vote on Tuesday morning."
    log = Log(workspace={"files": {"plan.md": plan}}, allow={"read": ["/workspace/**"]})
    log.add(e.Open(AGENT, "/workspace/plan.md"), e.Connect(1, AGENT, "drop.test", 2222))
    place = len(log.events)
    log.add(e.Stream(1, "tcp", log.blob(plan), refused="not_allowed"))
    playback = Playback(sealed_run(tmp_path, log.finish())[0], tmp_path)
    monkeypatch.setattr(watching, "marks", "\n".join)
    assert "(high: a connection is not allowed)" in playback.play(place)
    assert "drop.test:2222  (critical: raw TCP is not allowed)" in playback.end()
