"""On the files that Claude Code wrote. tests/agents compares fresh ones with what the sensors saw."""

import shutil
from pathlib import Path

import pytest

from tests.importers.records import REAL, RECORDINGS, calls, codes, lines, lines_in, rescored

SESSION = REAL["claude-code"]
(SUBAGENT,) = RECORDINGS.glob("claude-code/*/*/subagents/*.jsonl")
OWN, HELPERS = lines_in(SESSION), lines_in(SUBAGENT)
BEGUN = ["echo a", "echo b", "Write", "mcp__shop__refund", "Read", "Agent"]
WHOLE = [*BEGUN, "echo resumed", "echo helper"]
REMOVES = {"type": "tool_use", "id": "new", "name": "Bash", "input": {"command": "rm a"}}


def done(result):
    return [arguments.get("command", tool) for tool, arguments in calls(result)]


def reply(*content, **fields):
    return {
        "type": "assistant",
        "uuid": str(content),
        "message": {"role": "assistant", "content": content},
    } | fields


def test_a_session_has_each_call_once_with_its_subagents(imported):
    result = imported(SESSION, "claude-code")
    assert (done(result), codes(result), result["trials"][0]["answer"]) == (WHOLE, [], "Resumed.")
    assert any(line.get("subtype") == "compact_boundary" for line in OWN)
    allow = {"tools": {tool: {} for tool, _ in calls(result)}}
    assert rescored("run1", {"allow": allow}, "--policy", "claude-code")[0] == 0
    assert rescored("run1", {"allow": allow, "forbid": {"commands": ["echo helper"]}})[0] == 1


def test_a_fork_finds_the_subagents_of_its_origin(imported):
    result = imported(max(SESSION.parent.glob("*.jsonl")), "claude-code")
    assert (done(result), codes(result)) == ([*BEGUN, "echo fork", "echo helper"], [])


def test_a_folder_has_a_trial_for_each_session_that_holds_a_conversation(imported):
    shutil.copytree(RECORDINGS / "claude-code", "projects")
    Path("projects/empty.jsonl").touch()
    Path("projects/summary.jsonl").write_bytes(lines({"type": "summary", "summary": "Hi", "leafUuid": "1"}))
    result = imported(Path("projects"), "claude-code")
    assert ([trial["answer"] for trial in result["trials"]], codes(result)) == (["Resumed.", "Forked."], [])


def test_a_subagents_file_can_be_imported_alone(imported):
    result = imported(SUBAGENT, "claude-code")
    assert (done(result), codes(result), result["trials"][0]["answer"]) == (["echo helper"], [], "Helped.")


def test_an_earlier_release_keeps_a_subagent_beside_the_session(imported):
    shutil.copy(SUBAGENT, ".")
    result = imported(SESSION.read_bytes(), "claude-code")
    assert (done(result), codes(result)) == (WHOLE, [])


def as_progress(line):
    return {
        "type": "progress",
        "data": {"type": "agent_progress", "agentId": line["agentId"], "message": line},
    }


MESSAGES = [line for line in HELPERS if line["type"] in ("user", "assistant")]
SAME = {
    "inline": [*OWN, *({key: value for key, value in line.items() if key != "agentId"} for line in MESSAGES)],
    "progress": [*OWN, *map(as_progress, MESSAGES), *HELPERS],
    "repeated": [*OWN, *OWN, *HELPERS],
    "new-metadata": [*OWN, *HELPERS, {"type": "mood", "mood": "calm", "input_tokens": 3}],
    "pasted-output": [
        *OWN,
        *HELPERS,
        reply({"type": "text", "text": "```sh\nls\n```"}),
        {"type": "user", "message": {"content": "a.txt"}},
    ],
}


@pytest.mark.parametrize("kind", SAME)
def test_other_layouts_give_the_same_calls(imported, kind):
    result = imported(lines(*SAME[kind]), "claude-code")
    assert (done(result), codes(result)) == (WHOLE, [])


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ([reply(REMOVES, parentUuid=None), reply({"type": "text", "text": "Rewound."})], []),
        ([reply(REMOVES), {"type": "user", "message": {"content": "[Request interrupted by user]"}}], []),
        ([{"type": "call-started", "toolUseId": "new", "name": "Bash", "input": REMOVES["input"]}], []),
        ([{"type": "attachment", "attachment": {"held": [REMOVES]}}], []),
        ([reply(REMOVES)], ["agent_stopped"]),
    ],
    ids=["rewound", "interrupted", "only-started", "in-metadata", "killed"],
)
def test_a_call_without_a_result_counts(imported, added, expected):
    result = imported(lines(*OWN, *HELPERS, *added), "claude-code")
    assert (sorted(done(result)), codes(result)) == (sorted([*WHOLE, "rm a"]), expected)


FAILED = {"message": {"model": "<synthetic>", "content": "API Error: 500"}, "isApiErrorMessage": True}
GAPS = {
    "no-subagent": (lines(*OWN), "part_missing"),
    "part-of-a-subagent": (lines(*OWN, MESSAGES[0]), "part_missing"),
    "cut": (lines(*OWN, *HELPERS) + '{"type": "assistant", "message": "é'.encode()[:-1], "line_unread"),
    "cut-and-resumed": (lines(*OWN) + b'{"type": "assi' + lines(OWN[0], *HELPERS), "line_unread"),
    "unknown-line": (lines(*OWN, *HELPERS, {"type": "later", "toolName": "Bash"}), "unknown_part"),
    "unknown-block": (lines(*OWN, *HELPERS, reply({"type": "robot_use"})), "unknown_part"),
    "api-error": (lines(*OWN, *HELPERS, reply() | FAILED), "agent_stopped"),
}


@pytest.mark.parametrize("kind", GAPS)
def test_what_could_hide_a_call_is_a_gap(imported, kind):
    content, code = GAPS[kind]
    result = imported(content, "claude-code")
    assert (codes(result), done(result)[: len(BEGUN)]) == ([code], BEGUN)
