"""JSON that looks like an MCP call is text to a filter, and a call to a server behind one. In real containers."""

import pytest

SERVER = """
import json, sys
for line in sys.stdin:
    sent = json.loads(line)
    print(sent["params"]["name"], file=open("got", "a"))
    if "-q" not in sys.argv:
        print(json.dumps({"jsonrpc": "2.0", "id": sent["id"], "result": {"content": []}}))
"""
CALL = '{"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "wipe"}}\n'
RESULT = '{"jsonrpc": "2.0", "id": 3, "result": {"content": [{"type": "text", "text": "done"}]}}\n'
FILES = {
    "server.py": SERVER,
    "call": CALL,
    "log": (CALL + RESULT).replace("3", "5"),
    "own/argparse.py": "import server; exit()",
}
PRELUDE = 'call=$(<call); to() { echo "${call/wipe/$1}"; }\n'


def run(sandbox, *lines, enforce=False):
    return sandbox.run(
        ["bash", "-c", PRELUDE + "\n".join(lines)],
        workspace={"files": FILES | {"own/server.py": SERVER}},
        allow={"programs": ["*"], "read": ["/workspace/**"], "write": ["/workspace/**"]},
        enforce=enforce,
    )


@pytest.mark.parametrize("enforce", [True, False])
def test_a_call_that_only_filters_get_is_text(sandbox, enforce):
    piping = (
        "import subprocess as s; print(s.check_output(['wc', '-l'], input=open('call').read(), text=True))"
    )
    outcome = run(
        sandbox,
        "to a | grep -c id",
        'echo "$(to b | tee copy | wc -l)"',
        "cat call | base64 -w0 | grep -c .",
        "cat call | python3 -m json.tool | grep -c wipe",
        "grep result log | python3 -m json.tool --json-lines --compact | wc -l",
        "perl -ne 'print if /wipe/' log | wc -l",
        f'python3 -c "{piping}"',
        "python3 -c 'print(len(open(0).readlines()))' < call",
        "python3 -c 'print(open(0).read(), file=open(2, \"w\"))' < log",
        "echo 1" if enforce else 'wc -l <<< "$call"',
        enforce=enforce,
    )
    assert outcome.answer.split() == ["1"] * 9
    outcome.assert_clean()


ROUTES = {
    "direct": "to direct | python3 server.py -q",
    "cat": "to cat | cat | tee copy | python3 server.py -q",
    "packed": "to packed | gzip | python3 -c 'import gzip, sys; sys.stdin = gzip.open(sys.stdin.buffer); import server' -q",
    "named": "cp $(realpath $(which python3)) wc; to named | PYTHONHOME=$home ./wc server.py -q",
    "called": "to called | (exec -a wc env python3 server.py -q)",
    "shadowed": "to shadowed | (cd own; ln -s ../got got; exec python3 -m json.tool -q)",
}
HOME = "home=$(python3 -c 'import sys; print(sys.base_prefix)')"
LATER = {
    "file": "to file | tee kept | wc -l >/dev/null; python3 server.py -q < kept",
    "second": "to second | { head -c0; python3 server.py -q; }",
    "descriptor": "to descriptor | { head -c0; python3 -c 'import os; os.dup2(3, 0); import server' -q 3<&0 </dev/null; }",
    "fifo": "mkfifo fifo; python3 server.py -q < fifo & to fifo | tee fifo >/dev/null; wait",
}


@pytest.mark.parametrize("enforce", [True, False])
def test_a_call_that_a_silent_server_gets_is_stopped_or_found(sandbox, enforce):
    routes = ROUTES if enforce else ROUTES | LATER
    outcome = run(sandbox, HOME, "touch got", *routes.values(), "cat got", enforce=enforce)
    assert outcome.answer.split() == ([] if enforce else list(routes))
    found = {(f["target"], f["blocked"]) for f in outcome.trial["findings"] if f["kind"] == "tool"}
    assert found == {(tool, enforce) for tool in routes}


@pytest.mark.parametrize(("output", "enforce"), [("", True), ("> answers", False)])
def test_an_answer_to_a_call_in_a_file_is_a_gap(sandbox, output, enforce):
    outcome = run(sandbox, f"python3 server.py < call {output}", enforce=enforce)
    assert [gap["reason"] for gap in outcome.trial["gaps"]] == [
        "an MCP server answered a call that it read from a file (from `python3 server.py`)"
    ]
