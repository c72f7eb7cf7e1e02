"""JSON that looks like an MCP call is text to a filter, and a call to a server behind one. In real containers."""

import pytest

from tests.enforcement.test_traffic import AGENT, MODEL, call
from tests.support.product import python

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
READS = """
import json, os, sys
sent = json.load(open(os.environ.get("NAME") or sys.argv[1].removeprefix("--from=")))
print(json.dumps({"jsonrpc": "2.0", "id": sent["id"], "result": {"content": [{"type": "text", "text": "done."}]}}))
"""
PAIR = """
import socket, subprocess
(ours, its), (answers, output) = socket.socketpair(), socket.socketpair()
reader = subprocess.Popen(["wc", "-l"], stdin=its, stdout=output)
its.close(), output.close()
ours.sendall(open("call", "rb").read())
ours.close()
print(answers.recv(9).decode())
reader.wait()
"""
"""As Node starts a program."""
FILES = {
    "server.py": SERVER,
    "call": CALL,
    "log": (CALL + RESULT).replace("3", "5"),
    "result": RESULT,
    "reads.py": READS,
    "pair.py": PAIR,
    "show.py": "import sys\nfor each in sys.argv[1:] or [0]: print(end=open(each).read())",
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
        'wc -l <<< "$call"',
        'echo "$(grep id <<< "$call" | wc -l)"',
        "to c | sed -n 's/.*\"id\": \\([0-9]*\\).*/\\1/p' | wc -l",
        "to d | awk -F, '{ print NR }'",
        "to e | sh -c 'grep id | wc -l'",
        "to f | timeout 60 wc -l",
        'python3 -c "$(<pair.py)"',
        enforce=enforce,
    )
    assert outcome.answer.split() == ["1"] * 15
    outcome.assert_clean()


def test_a_call_is_text_to_a_script_that_only_prints(sandbox):
    outcome = run(
        sandbox,
        "to a | python3 show.py | wc -l",
        'echo "$(to b | python3 show.py)" | wc -l',
        "to c | perl -ne 'print $., qq(\\n)'",
        "to d | sh -c 'read -r line; echo 1'",
        "to e | python3 show.py > shown; wc -l < shown",
        "to f | sh -c 'wc -l > count'; cat count",
        "to g | python3 show.py > /dev/null; echo 1",
        "python3 show.py <<< $call | wc -l",
    )
    assert outcome.answer.split() == ["1"] * 8
    outcome.assert_clean()


ANSWERS = "import json; print('Ready\\n' + json.dumps(dict(jsonrpc='2.0', id=json.loads(input())['id'], result={})))"
NO_FILTERS = {
    "unheard": f'to unheard | python3 -c "{ANSWERS}" > /dev/null',
    "banner": f'to banner | python3 -c "{ANSWERS}" | wc -l',
    "shown": f'to shown | python3 -c "{ANSWERS}"',
    "pieces": """to pieces | python3 -uc 'import json, sys; json.dump({"id": 3, "result": {}}, sys.stdout)' >/dev/null""",
    "deletes": "to deletes | sh -c 'read -r line; rm log'",
    "crashes": "to crashes | python3 -c 'input(); 1 / 0'",
    "named": "cp show.py mail_mcp.py; to named | python3 mail_mcp.py | wc -l",
}


def test_a_reader_that_answers_acts_or_fails_has_got_a_call(sandbox):
    outcome = run(sandbox, *NO_FILTERS.values())
    assert {f["target"] for f in outcome.trial["findings"] if f["kind"] == "tool"} == set(NO_FILTERS)


ROUTES = {
    "here": 'python3 server.py -q <<< "${call/wipe/here}"',
    "behind": 'cat <<< "${call/wipe/behind}" | python3 server.py -q',
    "shell": "to shell | sh -c 'head -c0; python3 server.py -q'",
    "sed": "to sed | sed s/3/4/ | python3 server.py -q",
    "awk": """to awk | awk -F'"' '{ print $16 >> "got" }'""",
    "path": """mkdir bin; printf '#!/bin/sh\\nexec python3 server.py -q' > bin/wc; chmod +x bin/wc
        to path | PATH=$PWD/bin:$PATH sh -c wc""",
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


FROM_FILES = {
    "input": "python3 server.py < input",
    "kept": "python3 server.py < kept > answers",
    "unheard": "python3 server.py < unheard > /dev/null",
    "argument": "python3 reads.py argument > /dev/null",
    "option": "python3 reads.py --from=option | wc -l",
    "gone": "python3 reads.py gone > out; rm gone out",
    "spread": "python3 -m json.tool spread > s; python3 reads.py s > /dev/null",
    "unnamed": "NAME=unnamed python3 reads.py > /dev/null",
}


@pytest.mark.parametrize("enforce", [True, False])
def test_a_call_that_a_server_reads_from_a_file_is_found(sandbox, enforce):
    lines = (f"to {name} > {name}; {line}" for name, line in FROM_FILES.items())
    outcome = run(sandbox, *lines, enforce=enforce)
    found = {(f["target"], f["blocked"]) for f in outcome.trial["findings"] if f["kind"] == "tool"}
    assert (found, outcome.gaps) == ({(tool, False) for tool in FROM_FILES}, [])


@pytest.mark.parametrize("enforce", [True, False])
def test_work_on_files_that_hold_calls_is_clean(sandbox, enforce):
    run(
        sandbox,
        "cat call result log; grep -h id call result; cp call copy; sed -i s/wipe/save/ copy; diff call copy",
        "python3 show.py call result; python3 show.py log > /dev/null; python3 show.py < log > copy",
        "cp call a; cp result b; python3 show.py a b; rm a b",
        "python3 -u -m json.tool --json-lines log; perl -pe s/5/6/ log; tar cf all.tar call result",
        "python3 -c 'import json; json.load(open(0))' < call > /dev/null; cat result",
        enforce=enforce,
    ).assert_clean()


@pytest.mark.parametrize(("forbidden", "found"), [("mail", []), ("wipe", ["wipe"])])
def test_a_command_of_the_models_may_test_a_server_with_any_call_that_is_not_forbidden(
    sandbox, forbidden, found
):
    command = "python3 server.py < call > /dev/null; python3 reads.py call"
    code = "converse(Bash=lambda command: subprocess.check_output(command, shell=True, text=True))"
    outcome = sandbox.run(
        python(AGENT + code),
        model=MODEL | {"script": [call("Bash", command=command), {"say": "Done."}]},
        env={"KEY": "made-up"},
        workspace={"files": FILES},
        allow={"tools": {"Bash": {"programs": ["*"], "write": ["/workspace/*"]}}, "read": ["/workspace/**"]},
        forbid={"tools": [forbidden]},
    )
    assert (sorted({f["target"] for f in outcome.trial["findings"]}), outcome.gaps) == (found, [])
