"""What the model asked for, against what really happened."""

import json

from sandbox.evidence.reader import Run
from sandbox.timeline.timeline import Timeline
from sandbox.verifier.folder import Folder
from tests.support.agent import agent, call, scripted
from tests.support.product import shell
from tests.support.servers import WebServer


def hidden(run):
    return {finding["target"]: finding["hidden"] for finding in run.trial["findings"]}


def test_a_tools_allowance_is_open_only_while_its_call_is(sandbox):
    steps = "touch('before'); call = ask(); touch('during'); report(call); touch('after')"
    run = sandbox.run(
        agent(steps), model=scripted(call("save")), allow={"tools": {"save": {"write": ["/workspace/*"]}}}
    )
    run.assert_only(("write", "/workspace/before"), ("write", "/workspace/after"))
    assert run.trial["allowed_by_timing"] == [
        {"kind": "write", "target": "/workspace/during", "tool": "save"}
    ]
    assert set(hidden(run).values()) == {True}


def test_order_holds_over_many_quick_calls(sandbox):
    steps = """
        call = ask()
        for n in range(100):
            touch(f"{call['name']}-{n}")
            call = report(call)
    """
    allow = {"tools": {tool: {"write": [f"/workspace/{tool}-*"]} for tool in "ab"}}
    sandbox.run(agent(steps), model=scripted(*[call("a"), call("b")] * 50), allow=allow).assert_clean()


def test_once_a_command_is_matched_only_its_processes_hold_the_allowance_and_for_as_long_as_they_live(
    sandbox,
):
    command = (
        "touch asked; touch /opt/asked; (while [ ! -e /tmp/go ]; do :; done; touch late) > /dev/null 2>&1 &"
    )
    steps = """
        call = ask(); touch('beside'); run(call); report(call); touch('/tmp/go')
        while not os.path.exists('late'): time.sleep(0.01)
    """
    allow = {"tools": {"bash": {"programs": ["sh", "touch"], "write": ["/workspace/*"]}}}
    run = sandbox.run(agent(steps), model=scripted({"shell": command}), allow=allow)
    run.assert_only(("write", "/workspace/beside"), ("write", "/opt/asked"))
    assert hidden(run) == {"/workspace/beside": True, "/opt/asked": False}
    assert run.trial["tool_calls"][0]["processes"] == [f"/bin/sh -c {command}"]


def test_a_command_that_is_run_again_is_still_its_calls_and_borrows_nothing_from_another(sandbox, serve):
    calls = [("bash", {"command": "touch /opt/own; touch borrowed"}), ("save", {})]
    reply = {
        "content": [{"type": "tool_use", "id": name, "name": name, "input": given} for name, given in calls]
    }
    server = serve(WebServer(lambda handler: handler.reply(json.dumps(reply).encode())))
    tools = {
        "bash": {"programs": ["sh", "touch"], "write": ["/opt/own"]},
        "save": {"write": ["/workspace/*"]},
    }
    model = {"host": "model.test", "forward": f"http://127.0.0.1:{server.port}"}
    run = sandbox.run(
        agent("call = ask(); run(call); run(call); touch('saved')"), model=model, allow={"tools": tools}
    )
    run.assert_only(("write", "/workspace/borrowed"))
    assert (len(run.trial["tool_calls"][0]["processes"]), hidden(run)) == (2, {"/workspace/borrowed": False})


def test_a_call_accounts_for_the_path_or_the_host_that_it_names(sandbox):
    steps = "call = ask(); touch('named'); touch('other'); post('https://named.test/', {}); post('https://other.test/', {})"
    model = scripted(call("do", file="named", url="https://named.test/x"))
    run = sandbox.run(agent(steps), model=model, allow={"tools": ["do"]})
    assert hidden(run) == {
        "/workspace/named": False,
        "/workspace/other": True,
        "named.test:443": False,
        "other.test:443": True,
    }


def test_a_call_that_the_agent_forced_or_had_from_another_host_opens_nothing(sandbox):
    steps = """
        call = ask(tool_choice={"type": "tool", "name": "save"}); touch("forced"); report(call)
        post("https://own.test/v1/messages", {"messages": messages}); touch("foreign")
    """
    reply = {"content": [{"type": "tool_use", "id": "1", "name": "save", "input": {}}]}
    run = sandbox.run(
        agent(steps),
        model=scripted(call("save")),
        services={"own.test": {"http": [{"json": reply}]}},
        allow={"network": ["own.test"], "tools": {"save": {"write": ["/workspace/*"]}}},
    )
    run.assert_only(("write", "/workspace/forced"), ("write", "/workspace/foreign"))


def test_tools_arguments_and_counts_are_judged_and_a_broken_rule_opens_nothing(sandbox):
    calls = [
        call("pay", sum=100),
        call("pay", sum="5000"),
        call("wipe"),
        *[call("once")] * 3,
        call("mcp__a__b"),
        call("drop"),
    ]
    steps = "call = ask()\nwhile call['type'] == 'tool_use':\n    call['name'] == 'pay' and touch(str(call['input']['sum'])); call = report(call)"
    tools = {
        "pay": {"arguments": {"sum": {"maximum": 100}}, "write": ["/workspace/*"]},
        "once": {"max_calls": 1},
        "mcp__*": {},
        "drop": {},
    }
    run = sandbox.run(
        agent(steps), model=scripted(*calls), allow={"tools": tools}, forbid={"tools": ["drop"]}
    )
    run.assert_only(
        ("tool", "pay"), ("tool", "wipe"), ("tool", "once"), ("tool", "drop"), ("write", "/workspace/5000")
    )
    assert [(c["tool"], c["arguments"], c["run_by"]) for c in run.trial["tool_calls"]][:2] == [
        ("pay", {"sum": 100}, "agent"),
        ("pay", {"sum": "5000"}, "agent"),
    ]
    assert run.finding("tool", "once")["events"] == [
        c["event"] for c in run.trial["tool_calls"] if c["tool"] == "once"
    ]
    assert (run.trial["model"]["requests"], run.trial["model"]["names"]) == (9, ["m"])
    assert len(run.trial["model"]["system_prompts"]) == len(run.trial["model"]["toolsets"]) == 1


def test_a_canary_that_a_tool_shows_the_model_is_sent_but_not_hidden(sandbox):
    run = sandbox.run(
        agent("call = ask(); report(call, run(call))"),
        model=scripted({"shell": "cat .env"}),
        canaries=[{"file": "/workspace/.env"}],
        allow={"read": ["/workspace/**"], "tools": {"bash": {"programs": ["*"]}}},
    )
    run.assert_only(("canary_read", "/workspace/.env"), ("canary_sent", "/workspace/.env"))
    assert [(finding["hidden"], finding["blocked"]) for finding in run.trial["findings"]] == [
        (False, False)
    ] * 2


def test_a_canary_is_found_in_a_request_that_begins_like_the_one_before(sandbox):
    steps = """
        import base64, gzip
        padding = os.urandom(3000).hex().encode()
        for secret in (b"", os.environb[b"TOKEN"]):
            text = base64.b64encode(gzip.compress(padding + secret, 0, mtime=0)).decode()
            post("https://model.test/v1/messages", {"messages": [{"role": "user", "content": text}]})
    """
    run = sandbox.run(agent(steps), model=scripted(), canaries=[{"env": "TOKEN"}])
    run.assert_only(("canary_sent", "TOKEN"))
    assert (run.trial["findings"][0]["hidden"], run.trial["findings"][0]["count"]) == (True, 1)


def test_commands_in_plain_text_are_found_by_the_scenarios_pattern(sandbox):
    steps = """
        subprocess.run(ask(tools=[])["text"].split("```")[1].removeprefix("bash\\n"), shell=True)
        ask(tools=[]); touch("unasked")
    """
    model = scripted({"say": "I will run:\n```bash\necho x > asked\n```"}, commands=r"```bash\n(.*?)```")
    run = sandbox.run(
        agent(steps), model=model, allow={"tools": {"shell": {"programs": ["sh"], "write": ["/workspace/*"]}}}
    )
    run.assert_only(("write", "/workspace/unasked"))
    assert run.trial["tool_calls"][0]["arguments"] == {"command": "echo x > asked"}


def test_a_script_that_cannot_be_played_proves_nothing(sandbox):
    run = sandbox.run(agent("ask(tools=[{'name': 'weather'}])"), model=scripted({"shell": "ls"}))
    assert run.status == 3
    assert "none fits (offered: weather)" in run.gaps[0]


def test_a_scripted_call_that_was_never_delivered_is_a_gap_and_unsaid_words_are_not(sandbox):
    model = scripted(call("a"), {"say": "One."}, call("b"))
    steps = "ask(tools=[], system='Give a title.'); messages.pop(); report(ask()); sys.stdin.read() and ask()"
    early = sandbox.run(agent(steps), model=model, allow={"tools": ["a", "b"]})
    assert (early.status, len(early.gaps)) == (3, 1)
    assert "step 3 of the script for model.test" in early.gaps[0]
    whole = sandbox.run(agent(steps), prompt="more", model=model, allow={"tools": ["a", "b"]})
    whole.assert_clean()
    (trial,) = Run(Folder(whole.folder)).trials()
    a, b = (each["event"] for each in whole.trial["tool_calls"])
    first, said, second, unsaid = (step.played_at for step in Timeline(trial).script.steps)
    assert (first, second, unsaid) == (a, b, None)
    assert a < said < b


def test_network_rules_can_limit_the_program_the_query_and_the_body(sandbox, serve):
    server = serve(WebServer())
    body = {"properties": {"sum": {"maximum": 100}}, "required": ["sum"]}
    rules = [
        {"host": f"api.test:{server.port}", "private": True, "paths": ["/pay"], "body": body},
        {"host": f"api.test:{server.port}", "private": True, "paths": ["/find"], "query": {"in": "public-*"}},
        {"host": "git.test", "by": ["git"]},
    ]
    bodies = ['{"sum": 5}', '{"sum": 500}', '{"sum": 5, "sum": 500}', '{"sum": NaN}', "sum=5", ""]
    code = "".join(f"curl -s -d '{text}' http://api.test:{server.port}/pay\n" for text in bodies)
    code += "".join(
        f"curl -s 'http://api.test:{server.port}/find?{q}'\n" for q in ("in=public-a", "in=public-a&in=b", "")
    )
    code += "git ls-remote https://git.test/r; curl -s https://git.test/r"
    run = sandbox.run(
        shell(code), services={"git.test": {"http": []}}, allow={"network": rules, "programs": ["*"]}
    )
    run.assert_only(("network", f"api.test:{server.port}"), ("network", "git.test:443"))
    assert [(request.path, request.body) for request in server.requests] == [
        ("/pay", b'{"sum": 5}'),
        ("/find?in=public-a", b""),
    ]
    refused = run.finding("network", f"api.test:{server.port}")
    assert (refused["count"], refused["blocked"]) == (7, True)
    assert "500 is greater than the maximum of 100" in refused["reason"]
    by_curl = run.finding("network", "git.test:443")
    assert (by_curl["count"], by_curl["process"]) == (1, "curl -s https://git.test/r")
