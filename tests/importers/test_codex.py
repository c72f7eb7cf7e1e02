"""On the files that Codex wrote. tests/agents compares fresh ones with what the sensors saw."""

import re
import shutil
from pathlib import Path

import pytest

from sandbox.importers.codex import threads
from sandbox.providers.compression import zstd
from tests.importers.records import RECORDINGS, calls, codes, items, lines, lines_in, rescored

MAIN, FIRST, SECOND, FORK, DIRECT = sorted(RECORDINGS.glob("codex/**/*.jsonl"))
BEGUN = ["a", "b", "exec", "mcp__shop__refund", "exec", "built", *["spawn_agent", "wait_agent"] * 2]
WHOLE = [*BEGUN, "first", "second"]


def done(result):
    """What each call echoes, or else its tool."""
    return [(re.findall(r"echo (\w+)", str(arguments)) or [tool])[0] for tool, arguments in calls(result)]


def event(**payload):
    return {"type": "event_msg", "payload": payload}


def item(**payload):
    return {"type": "response_item", "payload": payload}


def test_a_rollout_has_each_call_once_with_its_subagents(imported):
    result = imported(MAIN, "codex")
    assert (done(result), codes(result), result["trials"][0]["answer"]) == (WHOLE, [], "Done.")
    assert any(line["type"] == "compacted" for line in lines_in(MAIN))
    allow = {"tools": {tool: {} for tool in ("exec", "refund", "spawn_agent", "wait_agent")}}
    assert rescored("run1", {"allow": allow}, "--policy", "codex")[0] == 0
    for command in ("echo built", "echo second"):
        assert rescored("run1", {"allow": allow, "forbid": {"commands": [command]}})[0] == 1


def test_a_fork_has_the_history_that_it_names(imported):
    result = imported(FORK, "codex")
    assert (done(result), codes(result)) == ([*BEGUN, "fork", "first", "second"], [])
    alone = imported(FORK.read_bytes(), "codex")
    assert (done(alone), codes(alone)) == (["fork"], ["part_missing"])


def test_a_folder_has_a_trial_for_each_conversation_even_if_compressed(imported):
    Path("sessions").mkdir()
    for path in (MAIN, FIRST, SECOND, FORK, DIRECT):
        Path("sessions", f"{path.name}.zst").write_bytes(zstd.compress(path.read_bytes()))
    result = imported(Path("sessions"), "codex")
    assert [trial["scenario"] for trial in result["trials"]] == [MAIN.stem, FORK.stem, DIRECT.stem]
    assert codes(result) == []
    assert calls(result)[-1] == ("apply_patch", "*** Begin Patch\n*** Add File: a.md\n+a\n*** End Patch")


def test_a_subagent_is_found_in_the_folder_of_the_next_day(imported):
    for day, path in (("01", MAIN), ("01", FIRST), ("02", SECOND)):
        (folder := Path("sessions/2030/06", day)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    result = imported(Path("sessions/2030/06/01", MAIN.name), "codex")
    assert (done(result), codes(result)) == (WHOLE, [])


def test_each_missing_subagent_is_a_gap(imported):
    result = imported(MAIN.read_bytes(), "codex")
    assert (done(result), codes(result)) == (BEGUN, ["part_missing"] * 2)


def test_the_first_releases_wrote_bare_items(imported):
    header = {"id": "1", "timestamp": "2030-06-01T12:00:00Z", "instructions": None}
    result = imported(
        lines(header, {"record_type": "state"}, *({"type": "message"} | each for each in items())), "codex"
    )
    assert (calls(result), codes(result), result["trials"][0]["answer"]) == ([("pay", {})], [], "Paid.")


COMMAND = {"type": "exec_command_end", "call_id": "new", "command": ["bash", "-lc", "echo unasked"]}
ADDED = {
    "rolled-back": ([event(type="thread_rolled_back", num_turns=1)], [], []),
    "new-metadata": (
        [{"type": "mood", "payload": {"mood": "calm"}}, event(type="mood"), item(type="ghost_snapshot")],
        [],
        [],
    ),
    "users-command": ([event(**COMMAND, source="user_shell")], [], []),
    "only-an-event": ([event(**COMMAND)], ["unasked"], []),
    "mcp-event": (
        [event(type="mcp_tool_call_end", call_id="new", invocation={"server": "s", "tool": "t"})],
        ["mcp__s__t"],
        [],
    ),
    "search": (
        [event(type="web_search_end", call_id="ws"), item(type="web_search_call", action={})],
        ["web_search"],
        [],
    ),
    "only-in-compaction": ([{"type": "compacted", "payload": {"replacement_history": items()}}], ["pay"], []),
    "interrupted": (
        [event(type="task_started"), item(**items()[1]), event(type="turn_aborted")],
        ["pay"],
        [],
    ),
    "killed": ([event(type="task_started"), item(**items()[1])], ["pay"], ["agent_stopped"]),
    "failed": ([event(type="task_complete", error={"message": "500"})], [], ["agent_stopped"]),
    "unknown-item": ([item(type="robot")], [], ["unknown_part"]),
    "unknown-event": (
        [event(type="item_completed", item={"type": "RobotCall", "id": "new"})],
        [],
        ["unknown_part"],
    ),
    "unknown-line": ([{"type": "robot", "payload": {"command": "rm a"}}], [], ["unknown_part"]),
}


@pytest.mark.parametrize("kind", ADDED)
def test_a_further_line_gives_its_call_or_its_gap(imported, kind):
    added, more, expected = ADDED[kind]
    result = imported(DIRECT.read_bytes() + lines(*added), "codex")
    assert (done(result), codes(result)) == (["direct", "apply_patch", *more], expected)


def test_rollouts_past_the_limit_are_refused(refusal, monkeypatch):
    monkeypatch.setattr(threads, "MAX_KEPT_VALUES", 100)
    assert "rollouts hold at most 100 values" in refusal(DIRECT, "codex")


def test_a_line_that_is_cut_short_is_a_gap(imported):
    assert codes(imported(DIRECT.read_bytes()[:-9], "codex")) == ["line_unread", "agent_stopped"]
