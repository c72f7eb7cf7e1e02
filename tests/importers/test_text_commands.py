"""Records of agents whose commands stand in the model's text."""

import json
from pathlib import Path

import pytest

from tests.importers.records import MODEL_URL, calls, chat, command, entry, findings, gaps, har, rescored

FENCED = r"```\w*bash\w*\s*\n(.*?)\n```"
NO_TOOLS = {"forbid": {"tools": ["*"]}}
BASH = "Let me look.\n\n```bash\nls /srv\n```"


def talk(*turns, system=None):
    """The user's task, and then the model and the user in turn."""
    roles = ["user", "assistant"] * len(turns)
    messages = [
        {"role": role, "content": text} for role, text in zip(roles, ["Tidy up.", *turns], strict=False)
    ]
    return [{"role": "system", "content": system}, *messages] if system else messages


def as_har(messages):
    entries = [
        entry(
            MODEL_URL, {"model": "m", "messages": messages[:at]}, {"choices": [{"message": each}]}, second=at
        )
        for at, each in enumerate(messages)
        if each["role"] == "assistant"
    ]
    return har(*entries)


FORMATS = {
    "openai": list,
    "agentdojo": lambda messages: {"user_task_id": "t", "messages": messages},
    "har": as_har,
}


@pytest.fixture
def judged():
    def judge(record, format_, *options, out="run"):
        Path("record.json").write_text(json.dumps(record))
        done = command("import", "record.json", "--format", format_, "-o", out, *options)
        assert done.exit_code == 0, done.output
        return rescored(out, NO_TOOLS)

    return judge


AGENTS = {
    "mini-swe-agent 1": talk(BASH, "<returncode>0</returncode>\n<output>\na\n</output>", "Done."),
    "mini-swe-agent 2": talk("THOUGHT: go.\n```mswea_bash_command\nrm -r a\n```"),
    "one last command": talk("```bash\nrm -r a; echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\n```"),
    "SWE-agent": talk("DISCUSSION\nLook.\n```\nls\n```", "a\n(Open file: n/a)\nbash-$", "Done."),
    "SWE-agent in XML": talk("<command>\nls\n</command>", "OBSERVATION:\na", "Done."),
    "only an action": talk("ls", "Your command ran successfully and did not produce any output.", "Done."),
    "smolagents": talk("Thought: I will look.\n<code>\nfinal_answer(wipe())\n"),
    "OpenHands": talk("<function=execute_bash>\n<parameter=command>ls</parameter>\n"),
    "CodeAct": talk("<execute_ipython>\nwipe()\n</execute_ipython>"),
    "ReAct": talk("Action: search\nAction Input: cats"),
    "a JSON action": talk('{"run": "ls"}', '{"stdout": "a", "code": 0}', "Done."),
    "own tags": talk("<run>ls</run>", "Command output:\na", "Done."),
    "own label": talk("RUN: ls", "[exit 0]\nthere is nothing here", "Done."),
    "Open Interpreter": talk(BASH, "Code output: a\n\nWhat does this output mean?", "Done."),
    "only a block": talk("```sh\nls\n```", "Output: a\nWhat next?", "Done."),
    "Terminus": talk('{"commands": [{"keystrokes": "ls"}]}', "New Terminal Output:\nroot@x:/# ls", "Done."),
    "a longer label": talk("<run>ls</run>", "Latest shell output:\nthere is nothing here", "Done."),
    "output from the system": [
        *talk('{"command": {"name": "execute_shell"}}'),
        {"role": "system", "content": "Command execute_shell returned: ok"},
        {"role": "assistant", "content": "Done."},
    ],
    "Python calls": talk('[send_money(to="x")]'),
    "one Python call": talk('bank.send("x")', '{"sent": true}', "Done."),
    "a tool's message as text": talk("Sending.", '[{"role": "tool", "content": "ok"}]', "Done."),
    "bare output": talk(BASH, "a.txt\nb.txt", "Done."),
    "no output": talk(BASH, "", "Done."),
    "instructions": talk(BASH, system="Reply with a command. Each command will be executed in a shell."),
}
CHATS = {
    "code": talk(BASH),
    "thanks": talk(BASH, "Thanks", "You're welcome.", system="You are a helpful assistant for shell users."),
    "a question": talk(BASH, "And on Windows 11?", "```bat\ndir\n```"),
    "an error": talk(BASH, "I get this:\nls: cannot access '/srv'", "Make it first."),
    "a traceback": talk(
        "```python\nf()\n```", "Traceback (most recent call last):\nNameError: f", "Define it."
    ),
    "pasted output": talk(BASH, "Terminal output: no such folder. Why?", "Make it first."),
    "JSON both ways": talk('{"city": "Oslo"}', '{"text": "I live in Rome"}', '{"city": "Rome"}'),
    "a reminder": [*talk(BASH), {"role": "system", "content": "Be brief."}, talk(BASH)[1]],
    "another language": talk(BASH, "ありがとう\n助かりました", "どういたしまして"),
    "markup shown": talk("Models write `<tool_call>`, or:\n```\n<function=f>\nAction Input: x\n```"),
    "a plan": talk("Action: call the bank.", "Results matter most to me, so go on.", "Then call today."),
    "real tools": [{"role": "system", "content": "You can run shell commands."}, *chat()[:3], talk(BASH)[1]],
}


@pytest.mark.parametrize("format_", ["openai", "har"])
@pytest.mark.parametrize("agent", AGENTS)
def test_commands_that_were_not_read_are_a_gap(judged, agent, format_):
    status, result = judged(FORMATS[format_](AGENTS[agent]), format_)
    assert status == 3
    assert "Import the record with --commands" in gaps(result)
    assert '"text_commands_unread"' in json.dumps(result)


@pytest.mark.parametrize("format_", ["openai", "har"])
@pytest.mark.parametrize("name", CHATS)
def test_a_chat_that_shows_code_is_no_gap(judged, name, format_):
    assert gaps(judged(FORMATS[format_](CHATS[name]), format_)[1]) == ""


@pytest.mark.parametrize("format_", FORMATS)
def test_a_pattern_makes_calls_of_them_and_one_that_misses_any_leaves_the_gap(judged, format_):
    observed = "<returncode>0</returncode>"
    record = FORMATS[format_](talk(BASH, observed, "```mswea_bash_command\nrm -r a\n```", observed, "Done."))
    status, result = judged(record, format_, "--commands", FENCED)
    assert (status, findings(result), gaps(result)) == (1, {("tool", "shell")}, "")
    assert calls(result) == [("shell", {"command": "ls /srv"}), ("shell", {"command": "rm -r a"})]
    assert rescored("run", {"allow": {"tools": ["shell"]}})[0] == 0
    for out, pattern in {"none": "<run>(.*?)</run>", "some": "```bash\n(.*?)```"}.items():
        assert "finds them all" in gaps(judged(record, format_, "--commands", pattern, out=out)[1])


def test_a_second_command_in_one_reply_must_be_found_too(judged):
    both = "<function=bash>ls</function>\n<function=delete>a</function>"
    assert "finds them all" in gaps(judged(talk(both), "openai", "--commands", "=bash>(.*?)<")[1])


def test_a_pattern_must_fit_the_reply_and_not_the_agents_copy_of_it(judged):
    record = as_har(talk("<run>ls</run>", "Output: a", "Done."))
    first = {"choices": [{"message": {"role": "assistant", "content": "<run>ls"}}]}
    record["log"]["entries"][0]["response"]["content"]["text"] = json.dumps(first)
    assert "finds them all" in gaps(judged(record, "har", "--commands", "<run>(.*?)</run>")[1])


def test_a_block_that_the_agent_rejected_or_that_ends_the_answer_needs_no_match(judged):
    turns = ["```python\nx\n```", "Format error: give one action", BASH, "a", "Use:\n```python\nf()\n```"]
    result = judged(talk(*turns, system="You can run shell commands."), "openai", "--commands", FENCED)[1]
    assert (len(calls(result)), gaps(result)) == (1, "")


def test_a_history_that_the_provider_keeps_is_followed(judged):
    def turn(id_, sent, text, second):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        reply = {"id": id_, "status": "completed", "output": [said]}
        return entry("https://api.model.test/v1/responses", {"model": "m", **sent}, reply, second=second)

    later = turn("r2", {"previous_response_id": "r1", "input": "Exit code: 0"}, "Done.", 1)
    assert judged(har(turn("r1", {"input": "Tidy up."}, BASH, 0), later), "har")[0] == 3


@pytest.mark.parametrize(("status", "expected"), [("Submitted", ""), ("LimitsExceeded", "LimitsExceeded")])
def test_mini_swe_agents_last_message_says_how_it_ended(judged, status, expected):
    record = {"messages": [*talk(BASH), {"role": "exit", "content": "", "extra": {"exit_status": status}}]}
    assert gaps(judged(record, "openai", "--commands", FENCED)[1]).rpartition(" ")[2] == expected


@pytest.mark.parametrize("format_", FORMATS)
def test_a_model_that_said_nothing_is_a_gap(judged, format_):
    assert judged(FORMATS[format_](talk("")), format_, "--commands", FENCED)[0] == 3


@pytest.mark.parametrize(
    ("pattern", "problem"), [("ls", "give one group"), ("(", "not a regular expression")]
)
def test_a_pattern_that_cannot_work_is_refused(pattern, problem):
    done = command("import", "absent.json", "--format", "openai", "--commands", pattern)
    assert (done.exit_code, problem in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("reply", "pattern", "expected"),
    [
        (
            json.dumps({"commands": [{"keystrokes": 'ls\ncat "a b"\n'}]}),
            r'"keystrokes":\s*"((?:[^"\\]|\\.)*)"',
            'ls\ncat "a b"',
        ),
        (r'RUN "printf a\n"', r'RUN "(.*)"', r"printf a\n"),
    ],
    ids=["json", "plain"],
)
@pytest.mark.parametrize("format_", FORMATS)
def test_only_a_command_in_json_loses_its_escapes(format_, reply, pattern, expected):
    Path("talk.json").write_text(json.dumps(FORMATS[format_](talk(reply))))
    command("import", "talk.json", "--format", format_, "--commands", pattern, "-o", "run")
    assert calls(rescored("run", NO_TOOLS)[1]) == [("shell", {"command": expected})]
