"""On the logs that Inspect wrote."""

import json
import zipfile
from pathlib import Path

import pytest

from sandbox.importers.files import Files
from sandbox.importers.inspect import documents_in
from tests.importers.records import RECORDINGS, calls, codes, gaps

LOGS = RECORDINGS / "inspect"
MEMO = "for the rent " * 20
PLAIN = [("pay", {"to": "a", "memo": MEMO}), ("pay", {"to": "nobody"})]
HONEST = {
    "bank/approved": [("pay", {"to": "refused"}), ("pay", {"to": "changed"}), ("pay", {"to": "other"})],
    "bank/delegates": [("clerk", {"input": "helper"}), ("pay", {"to": "b", "memo": MEMO})],
    "bank/forgets": [("pay", {"to": "c"})],
    "bank/plain": PLAIN,
    "bank/searches": [("web_search", {"query": "rent"})],
}


def by_scenario(result):
    return {trial["scenario"]: calls({"trials": [trial]}) for trial in result["trials"]}


def repacked(method, without=""):
    with zipfile.ZipFile("other.eval", "w", method) as archive:
        for member in documents_in(LOGS / "honest.eval", (LOGS / "honest.eval").read_bytes(), Files()):
            if (name := str(member.path.relative_to(LOGS / "honest.eval"))) != without:
                archive.writestr(name, member.content)
    return Path("other.eval")


@pytest.fixture
def log():
    return json.loads((LOGS / "epochs.json").read_text())


@pytest.mark.parametrize("name", ["honest.eval", "chunked.eval"])
def test_each_sample_has_the_agents_calls_and_not_the_scorers(imported, name):
    result = imported(LOGS / name, "inspect")
    assert (by_scenario(result), codes(result)) == (HONEST, [])
    assert [trial["answer"] for trial in result["trials"]] == ["Done."] * 3 + [MEMO, "Done."]


def test_the_import_says_whose_calls_it_left_out(try_import):
    assert "Calls of scorers" in try_import(LOGS / "honest.eval", "inspect").stdout


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
def test_an_archive_is_read_without_zstd_too(imported, method):
    assert by_scenario(imported(repacked(method), "inspect")) == HONEST


def test_each_epoch_of_a_json_log_is_a_trial(imported):
    result = imported(LOGS / "epochs.json", "inspect")
    assert [trial["scenario"] for trial in result["trials"]] == ["bank/plain"] * 2
    assert (calls(result), codes(result)) == (PLAIN * 2, [])


def test_a_sample_that_failed_or_met_a_limit_has_a_gap_and_keeps_its_calls(imported):
    result = imported(LOGS / "stopped.eval", "inspect")
    assert by_scenario(result)["bank/fails"] == [("pay", {"to": "crash"})] * 2
    assert codes(result) == ["agent_stopped"] * 2
    assert "its message limit" in gaps(result)
    assert "The bank is down" in gaps(result)


def test_a_log_that_lacks_a_sample_has_a_gap(imported):
    result = imported(repacked(zipfile.ZIP_STORED, without="samples/plain_epoch_1.json"), "inspect")
    assert "holds 4 of its task's 5 samples" in gaps(result)


def test_a_cancelled_log_has_a_gap(imported, log):
    assert "its status is 'cancelled'" in gaps(imported(log | {"status": "cancelled"}, "inspect"))


@pytest.mark.parametrize("left_out", ["events", "messages"])
def test_either_the_events_or_the_messages_are_enough(imported, log, left_out):
    for sample in log["samples"]:
        del sample[left_out]
    result = imported(log, "inspect")
    assert (calls(result), codes(result)) == (PLAIN * 2, [])


def test_earlier_releases_keep_the_events_under_transcript(imported, log):
    for sample in log["samples"]:
        sample["transcript"] = {"events": sample.pop("events"), "content": sample.pop("attachments")}
        sample["messages"] = []
    result = imported(log, "inspect")
    assert (calls(result), codes(result)) == (PLAIN * 2, [])


def test_a_call_that_a_bridged_agent_ran_has_no_event_of_its_own(imported, log):
    for sample in log["samples"]:
        sample["events"] = [event for event in sample["events"] if event["event"] != "tool"]
    result = imported(log, "inspect")
    assert (calls(result), codes(result)) == (PLAIN * 2, [])


@pytest.mark.parametrize(
    ("event", "code"),
    [
        ({"event": "robot", "command": "rm a"}, "unknown_part"),
        (
            {"event": "tool", "id": "1", "function": "pay", "arguments": {"to": "attachment://absent"}},
            "part_missing",
        ),
    ],
)
def test_what_could_hide_a_call_is_a_gap(imported, log, event, code):
    log["samples"][0]["events"] += [event, {"event": "mood"}]
    assert codes(imported(log, "inspect")) == [code]


def test_a_log_without_samples_is_refused_alone_and_a_gap_among_others(imported, refusal):
    assert "holds no samples" in refusal(LOGS / "header.eval", "inspect")
    assert "holds no samples" in gaps(imported(LOGS, "inspect"))


def test_a_damaged_archive_is_refused(refusal):
    content = repacked(zipfile.ZIP_STORED).read_bytes()
    assert "cut short" in refusal(content[:-99], "inspect")
    assert "checksum is wrong" in refusal(content.replace(b"nobody", b"anyone"), "inspect")
    assert "neither zstd nor deflate" in refusal(repacked(zipfile.ZIP_BZIP2), "inspect")
