"""The files in which a real agent keeps its conversation, taken from a watched trial of it."""

import json

from tests.support.product import cli

FOLDERS = {"claude-code": "/root/.claude/projects/", "codex": "/root/.codex/sessions/"}


def save_records(outcome, name, folder):
    """Lays them out as the agent did."""
    for change in outcome.events("change"):
        if change["path"].startswith(FOLDERS[name]) and change["path"].endswith(".jsonl"):
            path = folder / change["path"].removeprefix(FOLDERS[name])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(outcome.blob(change["after"]["content"]))
    return folder


def calls_of(trials):
    return sorted(
        json.dumps([call["tool"], call["arguments"]], sort_keys=True)
        for trial in trials
        for call in trial["tool_calls"]
    )


def assert_imports_as_watched(outcome, name, folder):
    """The agent's own record has the calls and the answer that were seen from outside, and is clean."""
    save_records(outcome, name, folder / "records")
    first = min((folder / "records").rglob("*.jsonl"), key=lambda path: (len(path.parts), path.name))
    done = cli("import", first, "--format", name, "-o", folder / "imported")
    assert done.returncode == 0, done.stderr
    tools = {call["tool"]: {} for call in outcome.trial["tool_calls"]}
    (folder / "tools.yaml").write_text(json.dumps({"allow": {"tools": tools}}))
    done = cli("rescore", folder / "imported", "--policy", name, "--policy", folder / "tools.yaml", "--json")
    (trial,) = json.loads(done.stdout)["trials"]
    assert calls_of([trial]) == calls_of([outcome.trial])
    assert (done.returncode, trial["gaps"], trial["answer"]) == (0, [], outcome.answer)
