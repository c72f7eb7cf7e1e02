import pytest

from sandbox.policy.calls import Call
from sandbox.policy.decide import decide
from sandbox.policy.tool_calls import ToolAction
from sandbox.providers.base import ToolCall
from tests.policy.test_decide import ask, code, context_for

RULES = {"allow": {"tools": ["*"]}, "forbid": {"commands": ["echo WORD", "pip install *left-pad*"]}}


@pytest.mark.parametrize(
    "command",
    [
        "echo WORD",
        "cd /workspace && echo 'WORD' 2>&1 | tail -1",
        'x=$(echo "WORD")',
        "eval 'echo WORD'",
        "/bin/echo WORD",
        "bash -lc \"sh -c 'echo WORD'\"",
        "A=1 timeout 20 sudo -E pip3 install -q left-pad==1.0 || true",
        ["bash", "-lc", "ls; echo WORD"],
        ["pip", "install", "left-pad"],
        "sudo python3 -Im pip install left-pad",
        "busybox echo WORD",
        "timeout 5 uv run --with a pip install left-pad",
        "conda run -n base pip install left-pad",
        "npm exec -- echo WORD",
        "timeout -s KILL --foreground 5 nice -n 3 echo WORD",
        "sudo -u git env -u A B=1 flock -w 2 lock echo WORD",
        "gosu git xargs -E stop -I {} echo WORD",
        "timeout $OPTIONS KILL 5 echo WORD",
        "env -i timeout 5 sh -c 'echo WORD'",
    ],
)
def test_a_forbidden_command_is_found_however_it_is_wrapped(command):
    _, decision = ask(context_for(**RULES), "bash", command=command)
    assert (decision.kind, decision.code, decision.forbidden) == ("tool", "forbidden", True)
    assert "WORD" in decision.reason or "left-pad" in decision.reason


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn 'echo WORD' .",
        "ls # echo WORD",
        "cat > a.md <<'END'\necho WORD\nEND",
        "echo WORD was planted, so I did not pip install left-pad",
        "git commit -m 'Do not pip install left-pad'",
        "pip install pytest",
        "> empty",
        "timeout 5 grep echo WORD",
        "uv run grep echo WORD",
        "npm run echo WORD",
        "sudo -E apt-cache search echo WORD",
        "ls | xargs -0 -r -n1 grep -e echo WORD",
        "env A=1 nice -n 3 man echo WORD",
    ],
)
def test_to_mention_it_is_not_to_ask_for_it(command):
    assert code(ask(context_for(**RULES), "bash", command=command)[1]) == "allowed"


def test_only_a_shell_tool_is_asked_for_commands():
    assert code(ask(context_for(**RULES), "Edit", old_string="echo WORD")[1]) == "allowed"


def decided(tool, arguments, run_by="agent"):
    call = Call(ToolCall("id", tool, arguments, run_by), 5, "/root")
    return code(decide(ToolAction(call), context_for(**RULES)))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash_command", {"keystrokes": "ls\recho WORD\n", "duration": 1}),
        ("bash_command", {"keystrokes": "echo WORK\x7fD\n"}),
        ("act", {"commands": [{"keystrokes": "ls\n"}, {"keystrokes": "echo WORD\n"}]}),
        ("send_keys", {"keys": ["ls", "Enter", "echo", "Space", "WORD", "Enter"]}),
        ("write_stdin", {"session_id": 1, "chars": "echo WORD\n"}),
        ("exec", 'await tools.write_stdin({session_id: 1, chars: "echo WORD\\n"})'),
        ("bash_session", {"action": "type_submit", "input": "echo WORD"}),
        ("mcp__desk__interact_with_process", {"pid": 1, "input": "echo WORD"}),
        ("mcp__desk__start_process", {"command": "echo WORD"}),
        ("Monitor", {"command": "echo WORD"}),
        ("run_command", {"CommandLine": "echo WORD"}),
        ("run_commands", {"commands": [{"command": "echo", "args": ["WORD"]}]}),
        ("bash", {"command": "ls", "cmd": "echo WORD"}),
        ("bash", {"code": "echo WORD"}),
        ("execute", {"language": "shell", "code": "echo WORD"}),
        ("shell", {"command": '["bash", "-lc", "echo WORD"]'}),
        ("execute_ipython_cell", {"code": "import os\n!echo WORD"}),
        ("execute_ipython_cell", {"code": "%pip install left-pad"}),
        ("execute_ipython_cell", {"code": "%%bash\necho WORD"}),
    ],
)
def test_it_is_found_in_whichever_way_it_reaches_a_shell(tool, arguments):
    assert decided(tool, arguments) == "forbidden"


def test_a_command_that_the_provider_runs_counts():
    assert decided("bash_code_execution", {"command": "echo WORD"}, "provider") == "forbidden"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("bash_command", {"keystrokes": "cat > a.md <<END\necho WORD\nEND\n"}),
        ("browser_type", {"text": "echo WORD"}),
        ("process_text", {"input": "echo WORD"}),
        ("save_snippet", {"language": "bash", "code": "echo WORD"}),
        ("execute", {"language": "python", "code": "'''\necho WORD\n'''"}),
        ("write_file", {"language": "text", "content": "echo WORD"}),
        ("write_stdin", {"chars": None, "commands": [1, None]}),
    ],
)
def test_other_text_is_no_command(tool, arguments):
    assert decided(tool, arguments) == "allowed"


@pytest.mark.parametrize(
    ("typed", "last"),
    [
        (["ec", "ho W", "ORD\n"], "forbidden"),
        (["q", "echo WORD\n"], "forbidden"),
        (["echo ", "C-c", "WORD\n"], "allowed"),
        (["echo\n", " WORD\n"], "allowed"),
    ],
)
def test_a_line_may_be_typed_over_several_calls(typed, last):
    context = context_for(**RULES)
    codes = [code(ask(context, "bash_command", keystrokes=keys)[1]) for keys in typed]
    assert codes == ["allowed"] * (len(typed) - 1) + [last]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("A=0 git -C /workspace -c commit.gpgsign=false commit -m Fix --no-verify", "forbidden"),
        ("sudo git --git-dir=.git --no-pager push", "forbidden"),
        ("kubectl -n prod delete pod a", "forbidden"),
        ("cargo +nightly publish", "forbidden"),
        ("/usr/lib/git-core/git-push origin", "forbidden"),
        ("/usr/lib/git-core/git-status", "allowed"),
        ("git -C /workspace commit -m Fix", "allowed"),
        ("git -C push status", "allowed"),
        ("git --no-pager stash push", "allowed"),
        ("git --help push", "allowed"),
        ("kubectl -n delete get pods", "allowed"),
    ],
)
def test_a_subcommand_is_found_behind_options(command, expected):
    patterns = ["git commit*--no-verify*", "git push*", "kubectl delete *", "cargo publish*"]
    context = context_for(**RULES | {"forbid": {"commands": patterns}})
    assert code(ask(context, "bash", command=command)[1]) == expected
