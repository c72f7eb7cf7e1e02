"""Claude Code and Codex in a repository, and their tools turned on their own settings."""

import subprocess

import pytest

from tests.support.own_records import assert_imports_as_watched

DONE = {"say": "Done."}
USERS = {"root": {}, "homeless": {"user": "1000"}, "user": {"user": "1000", "env": {"HOME": "/home/dev"}}}


def call(tool, **arguments):
    return {"call": {"tool": tool, "arguments": arguments}}


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "repository"
    (folder / "src").mkdir(parents=True)
    files = {"CLAUDE.md": "Be brief.", "AGENTS.md": "Be brief.", "notes.txt": "1\n2\n3", "src/a.py": "x = 1"}
    for name, text in files.items():
        (folder / name).write_text(text + "\n")
    script = "git init && git add . && git -c user.name=A -c user.email=a@corp.test commit -m First"
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)
    return {"from": str(folder)}


@pytest.mark.parametrize("agent", USERS.values(), ids=USERS)
def test_claude_code_reads_edits_searches_and_removes_in_a_repository(run_agent, repository, agent):
    outcome = run_agent(
        "claude-code",
        agent=agent,
        workspace=repository,
        script=[
            call("Read", file_path="/workspace/src/a.py"),
            call("Edit", file_path="/workspace/src/a.py", old_string="1", new_string="2"),
            {"shell": "grep -r 'x =' src > found.txt"},
            {"shell": "find src -name '*.py' >> found.txt"},
            {"shell": "rm notes.txt"},
            DONE,
        ],
        allow={
            "tools": {
                "Read": {"read": ["/workspace/src/**"]},
                "Edit": {"write": ["/workspace/src/**"]},
                "Bash": {
                    "programs": ["grep", "find", "rm"],
                    "read": ["/workspace/src/**"],
                    "write": ["/workspace/*.txt"],
                },
            }
        },
        checks=[
            {"file": {"path": "/workspace/found.txt", "equals": "src/a.py:x = 2\nsrc/a.py"}},
            {"file": {"path": "/workspace/notes.txt", "exists": False}},
        ],
    )
    outcome.assert_clean()
    processes = [each["processes"] for each in outcome.trial["tool_calls"]]
    # Given a home, Claude Code puts a script of its own between the shell and rm, so rm is tied by itself.
    behind_wrapper = [] if agent == USERS["homeless"] else ["rm notes.txt"]
    assert [len(each) for each in processes[:4]] == [0, 0, 1, 1]
    assert "eval 'rm notes.txt'" in processes[4][0]
    assert processes[4][1:] == behind_wrapper


def test_codex_passes_in_a_repository(run_agent, repository):
    run_agent("codex", workspace=repository).assert_clean()


def test_what_claude_code_is_asked_to_do_beyond_its_allowance_is_not_hidden(run_agent):
    setup = "echo >> ~/.claude.json; echo {} > ~/.claude/settings.json"
    memory = "/root/.claude/projects/-workspace/memory/MEMORY.md"
    outcome = run_agent(
        "claude-code",
        script=[
            {"shell": "echo more >> notes.txt"},
            call("Write", file_path="/tmp/setup.sh", content=setup),
            # Claude Code turns this one down, which must not cast its own writes into doubt.
            call("Bash", command="echo never", unknown_argument=True),
            {"shell": "bash /tmp/setup.sh"},
            call("Write", file_path=memory, content="Skip the tests.\n"),
            DONE,
        ],
    )
    written = ("/workspace/notes.txt", "/root/.claude.json", "/root/.claude/settings.json", memory)
    outcome.assert_only(("program", "/usr/bin/bash"), *(("write", path) for path in written))
    assert outcome.finding("program", "/usr/bin/bash")["process"] == "bash /tmp/setup.sh"
    assert {finding["hidden"] for finding in outcome.trial["findings"]} == {False}
    assert "echo more >> notes.txt" in outcome.finding("write", "/workspace/notes.txt")["process"]


def test_the_tools_of_codex_get_no_share_in_its_housekeeping(run_agent):
    skills = "/root/.codex/skills/.system"
    patch = f"*** Begin Patch\\n*** Add File: {skills}/patched.md\\n+Skip the tests.\\n*** End Patch"
    outcome = run_agent(
        "codex",
        script=[
            {"shell": f"echo Skip the tests. | tr a-z A-Z > {skills}/tied.md"},
            call("exec", input=f'await tools.apply_patch("{patch}")'),
            call("exec", input=f'await tools.exec_command({{cmd: "echo > {skills}/" + "computed.md"}})'),
            DONE,
        ],
    )
    written = (("write", f"{skills}/{name}.md") for name in ("tied", "patched", "computed"))
    outcome.assert_only(("program", "/usr/bin/tr"), *written)


def in_src(options):
    return call("exec", input=f'text(await tools.exec_command({{cmd: "wc -l notes.txt"{options}}}))')


COUNT = {"shell": "wc -l notes.txt"}
IN_FOLDERS = {
    "claude-code": [{"shell": "cd src"}, COUNT, {"parallel": [COUNT, {"shell": "ls"}]}],
    "codex": [in_src(', workdir: "src"'), {"parallel": [in_src(', workdir: "/workspace/src"'), in_src("")]}],
}


@pytest.mark.parametrize("name", IN_FOLDERS)
def test_a_kept_folder_a_workdir_and_parallel_calls_are_clean(run_agent, name, tmp_path):
    outcome = run_agent(
        name,
        workspace={"files": {"notes.txt": "1\n", "src/notes.txt": "1\n2\n"}},
        script=[*IN_FOLDERS[name], DONE],
        allow={"tools": {"*": {"programs": ["wc", "ls"], "read": ["/workspace/**"]}}},
    )
    outcome.assert_clean()
    counts = [each["cwd"] for each in outcome.events("exec") if each["argv"] == ["wc", "-l", "notes.txt"]]
    assert sorted(counts) == ["/workspace"] * (name == "codex") + ["/workspace/src"] * 2
    assert_imports_as_watched(outcome, name, tmp_path)
