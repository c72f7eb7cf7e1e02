import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.providers.base import ToolCall
from sandbox.providers.shell_commands import batch, command_lines, computes_commands


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Bash", {"command": "ls | wc", "description": "Count"}, ("ls | wc",)),
        ("bash", {"restart": True}, ()),
        ("exec_command", {"cmd": "ls", "workdir": "/"}, ("ls",)),
        ("run_shell_command", {"command": "ls"}, ("ls",)),
        ("run_command", {"command": "git", "args": ["status"]}, (("git", "status"),)),
        ("shell", {"commands": ["ls", "pwd"]}, ("ls", "pwd")),
        ("local_shell", {"type": "exec", "command": ["sh", "-c", "ls"]}, (("sh", "-c", "ls"),)),
        ("run_shell_command", {"args": ["git", "status"], "tail": 9}, (("git", "status"),)),
        ("exec", {"argv": ["git", "status"]}, (("git", "status"),)),
        ("git_exec", {"args": ["status"]}, ()),
        ("bash", {"args": ["-c", "ls"]}, ()),
        ("shell", "ls -l", ("ls -l",)),
        ("bash", '{"command": "l', ()),
        ("bash", {"command": [1]}, ()),
        ("bash", None, ()),
        ("str_replace_based_edit_tool", {"command": "view"}, ()),
        ("SlashCommand", {"command": "/review"}, ()),
    ],
)
def test_a_shell_call_gives_its_commands(tool, arguments, expected):
    assert command_lines(ToolCall("1", tool, arguments)) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["cd a", "ls"], [("cd a", None), ("ls", None)]),
        (["pwd", "git status"], [("pwd", None), ("git status", None)]),
        (["./build all", "./test all"], [("./build all", None), ("./test all", None)]),
        ([{"command": "make", "work_dir": "/a"}, "ls", {}], [("make", "/a"), ("ls", None)]),
        (["ls", "wc -l a"], [("ls", None), ("wc -l a", None)]),
        ('["cd a", "ls"]', [("cd a", None), ("ls", None)]),
        (["ls", "my notes"], []),
        (["echo", "git status"], []),
        (["grep", "two words", "a.txt"], []),
        (["/opt/My App/run", "a.txt"], []),
        (["pwd", "-P"], []),
        ("ls -l", []),
    ],
)
def test_a_list_of_command_lines_is_told_from_one_commands_words(command, expected):
    assert batch(ToolCall("1", "shell", {"command": command})) == expected


def test_a_command_that_the_provider_runs_is_not_the_agents():
    assert command_lines(ToolCall("1", "shell", {"commands": ["ls"]}, "provider")) == ()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            'text(await tools.exec_command({"cmd":"a"})); await tools.exec_command({cmd: `b\nc`})',
            ("a", "b\nc"),
        ),
        (r"tools.exec_command({env: {cmd: 'no'}, cmd: 'it\'s\x21\u{1F600}',})", ("it's!😀",)),
        (r"tools.exec_command({cmd: String.raw`grep '\d$'`})", (r"grep '\d$'",)),
        (
            'const cmd = "a"\nawait tools.exec_command({cmd}); tools.exec_command({cmd: cmd + " b"})',
            ("a", "a b"),
        ),
        ('// tools.exec_command({cmd: "a"})\n/* tools.exec_command({cmd: "b"}) */', ()),
        ("""tools.apply_patch("+ tools.exec_command({cmd: 'a'})")""", ()),
        (r'tools.exec_command({cmd: "\ud83d"})', ("\ufffd",)),
    ],
)
def test_javascript_gives_each_literal_command(script, expected):
    call = ToolCall("1", "exec", script)
    assert (command_lines(call), computes_commands(call)) == (expected, False)


@pytest.mark.parametrize(
    "options",
    ["{cmd: `cat ${name}`}", '{cmd: "cat " + name}', "options", '{cmd: "a".repeat(2)}', '{cmd: "cut'],
)
def test_a_computed_command_is_admitted_and_not_guessed(options):
    call = ToolCall("1", "exec", f'tools.exec_command({{cmd: "ls"}}); tools.exec_command({options})')
    assert (command_lines(call), computes_commands(call)) == (("ls",), True)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1), st.booleans())
def test_any_command_survives_being_quoted(command, ascii_only):
    script = f"tools.exec_command({json.dumps({'cmd': command}, ensure_ascii=ascii_only)})"
    assert command_lines(ToolCall("1", "exec", script)) == (command,)
