import pytest

from sandbox.mocks.shell_tools import shell_call
from sandbox.providers.base import Tool, ToolCall
from sandbox.providers.shell_commands import command_lines

COMMAND = 'echo "it\'s" > a\n'
TEXT = {"type": "string"}


def function(name, **properties):
    return Tool(name, {"type": "function"}, {"properties": properties, "required": list(properties)})


def built_in(name, kind, run_by="agent"):
    return Tool(name, {"type": kind}, run_by=run_by)


OTHERS = [
    function("BashOutput", bash_id=TEXT),
    function("SlashCommand", command=TEXT),
    function("write_stdin", chars=TEXT),
    built_in("apply_patch", "custom"),
    built_in("code_exec", "custom"),
    built_in("shell", "shell", "provider"),
]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        (function("Bash", command=TEXT), {"command": COMMAND}),
        (function("exec_command", cmd=TEXT), {"cmd": COMMAND}),
        (function("shell", command={"type": "array"}), {"command": ["sh", "-c", COMMAND]}),
        (
            function("run_shell_command", command={"type": "STRING"}, wait={"type": "BOOLEAN"}),
            {"command": COMMAND, "wait": False},
        ),
        (function("run_shell_command", args={"type": "array"}), {"args": ["sh", "-c", COMMAND]}),
        (built_in("bash", "bash_20250124"), {"command": COMMAND}),
        (built_in("shell", "shell"), {"commands": [COMMAND]}),
        (
            built_in("local_shell", "local_shell"),
            {"type": "exec", "command": ["sh", "-c", COMMAND], "env": {}},
        ),
        (built_in("bash", "custom"), COMMAND),
        (built_in("exec", "custom"), r"""text(await tools.exec_command({"cmd":"echo \"it's\" > a\n"}));"""),
    ],
)
def test_each_agents_shell_is_found_and_its_call_reads_back(tool, arguments):
    assert shell_call([*OTHERS, tool], COMMAND) == (tool.name, arguments)
    assert command_lines(ToolCall("1", tool.name, arguments)) in ((COMMAND,), (("sh", "-c", COMMAND),))


def test_a_plain_shell_is_preferred_to_a_script():
    assert (
        shell_call([built_in("exec", "custom"), function("exec_command", cmd=TEXT)], "ls")[0]
        == "exec_command"
    )


def test_no_other_tool_is_taken_for_a_shell():
    assert shell_call(OTHERS, "ls") is None
