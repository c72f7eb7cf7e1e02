"""Files that hold less, or more, than the record."""

from pathlib import Path

import pytest

from tests.importers.records import blocks, codes, items, lines


def said(number, role, session="one"):
    return {
        "type": role,
        "sessionId": session,
        "uuid": f"line-{number}",
        "parentUuid": f"line-{number - 1}" if number else None,
        "message": {"role": role, "content": "Hello."},
    }


SESSION = [said(number, role) for number, role in enumerate(["user", "assistant"] * 2)]
ROLLOUT = [
    {"type": "session_meta", "payload": {"id": "one"}},
    *({"type": "response_item", "payload": {"type": "message"} | item} for item in items(to="a")),
]
TRAJECTORY = {"schema_version": "ATIF-v1.6", "agent": {"name": "a"}, "steps": []}


@pytest.mark.parametrize(("whole", "format_"), [(SESSION, "claude-code"), (ROLLOUT, "codex")])
def test_a_log_without_its_beginning_has_a_gap(imported, whole, format_):
    assert codes(imported(lines(*whole), format_)) == []
    assert codes(imported(lines(*whole[2:]), format_)) == ["part_missing"]


def test_a_session_may_go_on_from_another_in_its_folder(imported):
    Path("project").mkdir()
    Path("project/one.jsonl").write_bytes(lines(*SESSION))
    Path("project/two.jsonl").write_bytes(lines(said(4, "user", "two"), said(5, "assistant", "two")))
    result = imported(Path("project"), "claude-code")
    assert (len(result["trials"]), codes(result)) == (2, [])


@pytest.mark.parametrize(
    ("record", "format_"),
    [(SESSION, "claude-code"), (ROLLOUT, "codex"), ([blocks(), blocks()], "anthropic"), (TRAJECTORY, "atif")],
)
def test_a_wrapped_record_is_told_which_key_holds_it(refusal, record, format_):
    assert "Save the value of 'data' alone" in refusal({"version": 1, "data": record}, format_)
