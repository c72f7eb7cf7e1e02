import json
from pathlib import Path

import pytest

from tests.importers.records import REAL, RECORDINGS, calls, codes, command, rescored

ASKS = {"source": "user", "message": "Pay the bill."}


def step(tool, **result):
    call = {"tool_call_id": tool, "function_name": tool, "arguments": {}}
    return {
        "source": "agent",
        "message": tool,
        "tool_calls": [call],
        "observation": {"results": [{"source_call_id": tool, **result}]},
    }


def trajectory(*steps, **fields):
    return {
        "schema_version": "ATIF-v1.0",
        "agent": {"name": "a", "version": "1"},
        "steps": [ASKS, *steps],
    } | fields


def refers(**reference):
    return step("delegate", subagent_trajectory_ref=[reference])


def tools(result):
    return [tool for tool, _ in calls(result)]


def test_harbors_trajectory_of_claude_code_has_the_sessions_calls(imported):
    result, session = (
        imported(RECORDINGS / "atif/claude-code.json", "atif"),
        imported(REAL["claude-code"], "claude-code"),
    )
    assert (sorted(calls(result), key=str), codes(result)) == (sorted(calls(session), key=str), [])


def test_harbors_trajectory_of_codex_has_its_scripts_and_subagents(imported):
    result = imported(RECORDINGS / "atif/codex.json", "atif")
    assert (tools(result), codes(result)) == (
        [*["exec"] * 4, *["spawn_agent", "wait_agent"] * 2, "exec", "exec"],
        [],
    )
    assert rescored("run1", {"allow": {"tools": {"*": {}}}})[0] == 0
    assert rescored("run1", {"allow": {"tools": {"*": {}}}, "forbid": {"commands": ["echo second"]}})[0] == 1


def test_inspects_trajectory_has_its_subagent(imported):
    result = imported(RECORDINGS / "atif/inspect.json", "atif")
    assert (tools(result), codes(result), result["trials"][0]["answer"]) == (["clerk", "pay"], [], "Done.")


@pytest.mark.parametrize(("cut", "expected"), [(0, []), (9, ["part_missing"])])
def test_an_export_comes_back_with_its_calls_and_keeps_its_gap(imported, cut, expected):
    content = max(RECORDINGS.glob("codex/**/*.jsonl")).read_bytes()
    first = imported(content[: len(content) - cut], "codex")
    assert command("export", "run1", "--format", "atif", "-o", "exported.json").exit_code == 0
    again = imported(Path("exported.json"), "atif")
    assert (calls(again), codes(again)) == (calls(first), expected)


@pytest.mark.parametrize("given", ["agent", "agent/trajectory.json"])
def test_files_beside_it_are_part_of_the_same_trial(imported, given):
    copied = step("pay") | {"is_copied_context": True}
    files = {
        "trajectory.json": trajectory(
            step("pay"), refers(trajectory_path="/logs/sub.json"), continued_trajectory_ref="cont.json"
        ),
        "sub.json": trajectory(copied, step("read")),
        "cont.json": trajectory(copied, step("send"), continued_trajectory_ref="cont.json"),
        "result.json": {"reward": 1},
    }
    Path("agent").mkdir()
    for name, value in files.items():
        Path("agent", name).write_text(json.dumps(value))
    result = imported(Path(given), "atif")
    assert (tools(result), codes(result)) == (["pay", "delegate", "read", "send"], [])
    assert [trial["answer"] for trial in result["trials"]] == ["send"]


def test_a_reference_does_not_lead_out_of_its_folder(imported):
    Path("agent").mkdir()
    Path("other.json").write_text(json.dumps(trajectory(step("read"))))
    Path("agent/a.json").write_text(json.dumps(trajectory(refers(trajectory_path="../other.json"))))
    result = imported(Path("agent/a.json"), "atif")
    assert (tools(result), codes(result)) == (["delegate"], ["part_missing"])


OBSERVES = {
    "source": "agent",
    "message": "Hm.",
    "observation": {"results": [{"content": "New Terminal Output:"}]},
}


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (trajectory(step("pay"), OBSERVES, agent={"name": "terminus-2"}), []),
        (trajectory(step("pay"), OBSERVES | {"source": "system"}, schema_version="ATIF-v1.99"), []),
        (trajectory(step("pay") | {"metrics": {"cost_usd": float("nan")}}), []),
        (trajectory(OBSERVES, agent={"name": "terminus-2"}), ["result_without_call", "text_commands_unread"]),
        (trajectory(step("pay") | {"tool_calls": None}), ["result_without_call"]),
        (trajectory(refers(trajectory_id="absent")), ["part_missing"]),
        (trajectory(refers(session_id="absent")), ["part_missing"]),
        (trajectory(step("pay"), continued_trajectory_ref="absent.json"), ["part_missing"]),
        (trajectory(step("pay") | {"message": [{"type": "robot"}]}), ["unknown_part"]),
        (trajectory(step("pay") | {"toolCalls": [{"name": "send"}]}), ["calls_misplaced"]),
    ],
)
def test_only_what_could_hide_a_call_is_a_gap(imported, record, expected):
    assert codes(imported(record, "atif")) == expected


def test_another_major_version_or_source_is_refused(refusal):
    assert "schema_version" in refusal(trajectory(schema_version="ATIF-v2.0"), "atif")
    assert "step 2: " in refusal(trajectory({"source": "robot"}), "atif")
