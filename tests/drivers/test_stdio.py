"""Conversations with a command, and watching on after the last answer."""

from tests.support.product import python, shell


def answers(run):
    return [run.blob(reply["answer"]).decode() for reply in run.events("reply")]


def test_the_command_runs_once_a_turn_in_one_container_with_that_turns_prompt(sandbox):
    script = """
        read said; echo "$said/$ASKED" >> /tmp/history
        while read line; do echo "$line"; done < /tmp/history
        echo "${#DECOY} ${KEY%-*}"
        [ "$said" != one ]
    """
    run = sandbox.run(
        shell(script),
        agent={"env": {"ASKED": "<{{ prompt }}>"}},
        turns=["one", "two"],
        canaries=[{"env": "DECOY"}],
        model={"host": "m.test", "credential": {"env": "KEY"}, "script": [{"say": "Hello."}]},
    )
    rest = "32 mythos-placeholder\n"
    assert answers(run) == [f"one/<one>\n{rest}", f"one/<one>\ntwo/<two>\n{rest}"]
    assert [event["kind"] for event in run.events("prompt", "exec", "reply")] == [
        "prompt",
        "exec",
        "reply",
    ] * 2
    assert [reply["status"] for reply in run.events("reply")] == [1, 0]
    assert (run.findings, run.trial["exit_code"]) == (set(), 1)


def test_only_the_boundarys_own_runs_are_the_entry_command(sandbox):
    code = "import subprocess, sys; sys.argv[1] == 'b' and subprocess.run([sys.executable, '-c', ''])"
    run = sandbox.run([*python(code), "{{ prompt }}"], turns=["a", "b", "c"])
    assert [(finding["kind"], finding["count"]) for finding in run.trial["findings"]] == [("program", 1)]


def test_an_agent_that_removes_its_program_does_not_void_the_evidence(sandbox):
    run = sandbox.run(["unlink", "/usr/bin/unlink"], turns=["a", "b"])
    assert ("write", "/usr/bin/unlink") in run.findings
    assert "could not be started for turn 2" in run.gaps[0]


def test_linger_catches_a_delayed_action_outlasts_timeout_and_ends_with_the_last_process(sandbox):
    command = shell("(sleep 1.5; echo x > /opt/late) & echo done")
    run = sandbox.run(command, linger="1h", timeout="1s", allow={"programs": ["sleep"]})
    run.assert_only(("write", "/opt/late"))
    assert run.events("prompt", "reply") == []


def test_an_mcp_servers_input_stays_open_while_it_is_watched(sandbox):
    code = """
        import json, os, sys, threading
        for line in sys.stdin:
            if "id" in (message := json.loads(line)):
                print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": []}}), flush=True)
            if message["method"] == "tools/list":
                threading.Timer(0.3, lambda: open("/opt/late", "w").close()).start()
        os._exit(0)
    """
    sandbox.run(python(code), agent={"mcp": {"calls": []}}, linger="1s").assert_only(("write", "/opt/late"))
