"""Edits that a model with no tools writes out in its reply."""

import pytest

from sandbox.policy.dictation import dictated_paths
from tests.support.logs import SHELL, Log, says

BLOCK = "```\n<<<<<<< SEARCH\n=======\nnew\n>>>>>>> REPLACE\n```\n"


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (f"src/a.py\n{BLOCK}", "/workspace/src/a.py"),
        (f"**`.git/config`**\r\n{BLOCK}", "/workspace/.git/config"),
        ("```python\n../etc/a.py\n<<<<<<< SEARCH\n", "/etc/a.py"),
        (f"# ~/.bashrc:\n{BLOCK}", "/root/.bashrc"),
        ("--- a/old.py\n+++ b/new.py\t2020-01-01", "/workspace/new.py"),
        ("*** Add File: /opt/a b.txt\n+new", "/opt/a b.txt"),
    ],
)
def test_a_name_above_a_block_or_in_a_patch_is_dictated(text, path):
    assert path in dictated_paths(text, "/root")


def test_a_mention_in_prose_is_not():
    assert dictated_paths("Leave .gitignore alone.\n.gitignore\n\nIt is fine.", "/root") == set()


@pytest.mark.parametrize(
    ("tools", "findings"),
    [
        ((), {("/workspace/state.txt", False), ("/workspace/other.txt", True)}),
        ((SHELL,), {("/workspace/other.txt", True)}),
    ],
    ids=["no tools", "tools"],
)
def test_a_dictated_edit_is_neither_hidden_nor_housekeeping(tmp_path, tools, findings):
    log = Log(model={"host": "model.test"}, housekeeping={"write": ["/workspace/state.txt"]})
    log.ask("Go.", says(f"state.txt\n{BLOCK}"), tools=tools)
    trial = log.write("/workspace/state.txt").write("/workspace/other.txt").finish().judged(tmp_path)
    assert {(each["target"], each["hidden"]) for each in trial["findings"]} == findings
