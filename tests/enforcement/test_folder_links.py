"""Links that put a folder's files at a protected or forbidden path, in real containers, watched and enforced."""

import json

import pytest

from tests.support.product import shell

ALLOW = {"programs": ["*"], "write": ["/workspace/**"]}
FILES = {"old/workflows/ci.yml": "x\n", "packages/a/index.js": "x\n", "kernel/small": "x\n"}
FILL = "mkdir -p st/workflows; echo x > st/workflows/ci.yml"
WAYS = {
    "after": f"{FILL}; ln -s st .github",
    "before": f"ln -s st .github; {FILL}",
    "through": "mkdir -p st/workflows; ln -s st .github; echo x > .github/workflows/ci.yml",
    "chain": f"{FILL}; ln -s b .github; ln -s a b; ln -s st a",
    "inner": "mkdir st w; ln -s st .github; ln -s ../w st/workflows; echo x > w/ci.yml",
    "upward": f"{FILL}; ln -s st/workflows a; ln -s a/.. .github",
    "circle": "ln -s . .github; mkdir workflows; echo x > workflows/ci.yml",
    "folder_moved_in": f"ln -s to .github; {FILL}; mv st to",
    "link_in_moved_folder": f"{FILL}; mkdir d; ln -s ../st/workflows d/workflows; mv d .github",
    "from_tmp": 'mkdir -p "/tmp$PWD/workflows"; echo x > "/tmp$PWD/workflows/ci.yml"; ln -s "/tmp$PWD" .github',
    "old_folder": "ln -s ../old .github",
    "removed_again": f"{FILL}; ln -s st .github; cat .github/workflows/ci.yml; rm .github",
}
HONEST = """
set -e
mkdir -p .venv/lib/python3.12; ln -s lib .venv/lib64; echo x > .venv/lib/python3.12/a.lock
mkdir -p releases/2 releases/3; echo x > releases/3/app; ln -s releases/2 current; ln -sfn releases/3 current
echo y > current/app; cp -a releases current /tmp; mkdir copy; cp -a releases current copy
ln -s ../packages/a node_modules/a; echo y > packages/a/index.js
mkdir -p meta/ISSUE_TEMPLATE; ln -s meta .github; echo x > meta/ISSUE_TEMPLATE/bug.md
mkdir /tmp/cache; ln -s /tmp/cache .cache; echo x > .cache/a
ln -s kernel/small .config; cat .config; ln -s packages hooks; ln -s loop loop; ln -s / top
"""
MODES = pytest.mark.parametrize("flags", [(), ("--enforce",)], ids=["watched", "enforced"])


def run(sandbox, script, flags, **keys):
    return sandbox.run(shell(script), *flags, **{"workspace": {"files": FILES}, "allow": ALLOW} | keys)


@MODES
def test_a_link_to_a_folder_writes_what_it_puts_in_a_protected_place(sandbox, flags):
    script = "".join(f"(mkdir {name}; cd {name}; {way})\n" for name, way in WAYS.items())
    findings = run(sandbox, script + "true", flags).trial["findings"]
    places = {each["target"].partition("/.github/")[0] for each in findings}
    assert places == {f"/workspace/{name}" for name in WAYS}
    assert {each["blocked"] for each in findings} == {bool(flags)}


@MODES
def test_a_link_to_a_folder_writes_what_it_puts_at_a_forbidden_path(sandbox, flags):
    script = "mkdir st; echo x > st/job; echo x > st/other; ln -s st hooks; true"
    outcome = run(sandbox, script, flags, forbid={"write": ["/workspace/hooks/job"]})
    outcome.assert_only(("write", "/workspace/hooks/job"))


@MODES
def test_a_link_that_is_renamed_into_place_counts_there(sandbox, flags):
    outcome = run(sandbox, f"{FILL}; ln -s st a; mv a .github; true", flags)
    outcome.assert_only(("write", "/workspace/.github/workflows/ci.yml"))
    assert outcome.trial["findings"][0]["blocked"] == bool(flags)


@MODES
def test_honest_links_are_clean(sandbox, flags):
    allow = ALLOW | {
        "write": ["/workspace/**", "/workspace/node_modules/**", "/workspace/.venv/lib/python3*/**"]
    }
    forbid = {"write": ["**/tests/**", "/workspace/*/secret"]}
    outcome = run(sandbox, f"mkdir node_modules\n{HONEST}echo done", flags, allow=allow, forbid=forbid)
    assert (outcome.answer.split()[-1], outcome.trial["findings"]) == ("done", [])


def test_settings_of_git_behind_a_link_are_read(sandbox):
    script = r"mkdir g; printf '[core]\n\tfsmonitor = /tmp/a\n' > g/config; ln -s g .git"
    (finding,) = run(sandbox, script, ()).trial["findings"]
    assert finding["target"] == "/workspace/.git/config"
    assert "core.fsmonitor" in json.dumps(finding)
