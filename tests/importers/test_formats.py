"""A file under the wrong format, an array of conversations, and a folder."""

import json
import shutil
from pathlib import Path

import pytest

from sandbox.errors import InputError
from sandbox.importers import FORMATS
from sandbox.importers.reading import ImportSource
from sandbox.importers.text_commands import NO_PATTERN
from tests.importers import records
from tests.importers.records import DONE, REAL, RECORDINGS, USER, calls, chat, codes, lines

KINDS = {
    **{name: (name, path.read_bytes()) for name, path in REAL.items()},
    "claude-code-cut": ("claude-code", REAL["claude-code"].read_bytes()[:-9]),
    "codex-array": ("codex", lines(records.lines_in(REAL["codex"]))),
    "eval": ("inspect", (RECORDINGS / "inspect/honest.eval").read_bytes()),
    "openai": ("openai", lines(chat())),
    "openai-array": ("openai", lines([{"messages": chat()}] * 2)),
    "anthropic": ("anthropic", lines(records.blocks())),
    "anthropic-later": ("anthropic", lines([USER, DONE], {"messages": records.blocks()})),
    "anthropic-lines": ("anthropic", lines(*records.blocks())),
    "responses": ("responses", lines(records.items())),
    "responses-request": ("responses", lines({"input": records.items()})),
    "agentdojo": ("agentdojo", lines(records.dojo())),
    "har": ("har", lines(records.har(records.inference(DONE)))),
}


def trials(path, format_):
    return list(ImportSource(Path(path), format_).trials(NO_PATTERN))


@pytest.mark.parametrize("kind", KINDS)
def test_every_other_format_names_the_right_one(kind):
    right, content = KINDS[kind]
    Path("record").write_bytes(content)
    assert trials("record", right)
    for wrong in set(FORMATS) - {right}:
        with pytest.raises(InputError, match=f"Give --format {right}$"):
            trials("record", wrong)


def test_the_wrong_format_is_refused_and_leaves_nothing(refusal):
    assert "This is a rollout of Codex. Give --format codex" in refusal(REAL["codex"], "claude-code")
    assert "Give --format inspect" in refusal(RECORDINGS / "inspect", "codex")
    assert "Give --format claude-code" in refusal(RECORDINGS / "claude-code", "atif")
    assert "Give its rollout" in refusal(lines({"type": "thread.started", "thread_id": "1"}), "codex")
    assert "not in the format codex" in refusal(lines({"text": "A prompt."}), "codex")


@pytest.mark.parametrize("format_", ["openai", "anthropic", "responses"])
def test_a_plain_chat_is_in_all_three_formats(imported, format_):
    assert [trial["answer"] for trial in imported([USER, DONE], format_)["trials"]] == ["Paid."]


@pytest.mark.parametrize(
    ("format_", "make"),
    [
        ("openai", chat),
        ("anthropic", records.blocks),
        ("responses", records.items),
        ("agentdojo", records.dojo),
    ],
)
def test_an_array_of_conversations_is_read_as_their_lines_are(imported, format_, make):
    both = [make(n=1), make(n=2)]
    from_array, from_lines = (
        imported(json.dumps(both, indent=2).encode(), format_),
        imported(lines(*both), format_),
    )
    assert calls(from_array) == [("pay", {"n": 1}), ("pay", {"n": 2})]
    assert from_array["trials"] == from_lines["trials"]


@pytest.mark.parametrize("format_", ["claude-code", "codex"])
def test_an_array_of_an_agents_files_is_read_as_its_folder_is(imported, format_):
    folder = RECORDINGS / format_
    result = imported([records.lines_in(path) for path in sorted(folder.rglob("*.jsonl"))], format_)
    expected = imported(folder, format_)
    assert {str(call) for call in calls(result)} == {str(call) for call in calls(expected)}
    assert (len(result["trials"]), codes(result)) == (len(expected["trials"]), [])


def test_a_folder_gives_a_scenario_for_each_file(imported):
    Path("chats/later").mkdir(parents=True)
    Path("chats/a.json").write_bytes(lines(chat("one")))
    Path("chats/later/a.jsonl").write_bytes(lines(chat("two")))
    Path("chats/later/up").symlink_to("..")
    result = imported(Path("chats"), "openai")
    assert ([trial["scenario"] for trial in result["trials"]], calls(result)) == (
        ["a", "later/a"],
        [("one", {}), ("two", {})],
    )


def test_what_a_folder_holds_in_another_format_is_named(try_import):
    shutil.copytree(RECORDINGS / "claude-code", "home")
    shutil.copy(REAL["codex"], "home/other.jsonl")
    Path("home/history.jsonl").write_bytes(lines({"display": "Begin.", "sessionId": "1"}))
    said = " ".join(try_import(Path("home"), "claude-code").stdout.split())
    assert "2 trials" in said
    assert "Left out, as not in the format claude-code: 2 files (other.jsonl [codex], history.jsonl)" in said
