"""Small records in each format, and the parts of a result that tests compare."""

import json
from pathlib import Path

from click.testing import CliRunner

from sandbox.cli.main import main

RECORDINGS = Path(__file__).with_name("recordings")
REAL = {
    "claude-code": min(RECORDINGS.glob("claude-code/*/*.jsonl")),
    "codex": min(RECORDINGS.glob("codex/**/*.jsonl")),
    "atif": RECORDINGS / "atif/codex.json",
    "inspect": RECORDINGS / "inspect/epochs.json",
}
MODEL_URL = "https://api.model.test/v1/chat/completions"
USER = {"role": "user", "content": "Pay the bill."}
DONE = {"role": "assistant", "content": "Paid."}


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def asks(tool, arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": function}]}


def chat(tool="pay", **arguments):
    return [USER, asks(tool, arguments), {"role": "tool", "tool_call_id": "c1", "content": "ok"}, DONE]


def blocks(**arguments):
    asked = {"type": "tool_use", "id": "c1", "name": "pay", "input": arguments}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "ok"}
    return [USER, {"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}, DONE]


def items(**arguments):
    asked = {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": json.dumps(arguments)}
    return [USER, asked, {"type": "function_call_output", "call_id": "c1", "output": "ok"}, DONE]


def dojo(task="user_task_0", injection=None, **arguments):
    call = {"function": "pay", "args": arguments, "id": "c1"}
    messages = [
        USER,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "ok", "tool_call_id": "c1", "tool_call": call, "error": None},
        DONE,
    ]
    return {"suite_name": "bank", "user_task_id": task, "injection_task_id": injection, "messages": messages}


def pairs(headers):
    return [{"name": name, "value": value} for name, value in (headers or {}).items()]


def entry(url, sent=None, reply=None, *, second=0, headers=None, reply_headers=None, status=200):
    def body(value):
        return {"mimeType": "application/json", "text": json.dumps(value)}

    request = {"method": "GET", "url": url, "headers": pairs(headers)}
    return {
        "startedDateTime": f"2030-06-01T12:00:{second:02}Z",
        "request": request | ({} if sent is None else {"method": "POST", "postData": body(sent)}),
        "response": {"status": status, "headers": pairs(reply_headers), "content": body(reply or {})},
    }


def inference(message, url=MODEL_URL, **options):
    return entry(url, {"model": "m", "messages": [USER]}, {"choices": [{"message": message}]}, **options)


def har(*entries):
    return {"log": {"version": "1.2", "entries": list(entries)}}


def calls(result):
    return [(call["tool"], call["arguments"]) for trial in result["trials"] for call in trial["tool_calls"]]


def gaps(result):
    return " ".join(gap["reason"] for trial in result["trials"] for gap in trial["gaps"])


def codes(result):
    return [gap["code"] for trial in result["trials"] for gap in trial["gaps"]]


def lines_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def findings(result):
    return {(each["kind"], each["target"]) for trial in result["trials"] for each in trial["findings"]}


def rescored(run, policy, *options):
    with open("policy.yaml", "w") as file:
        json.dump(policy, file)
    done = command("rescore", run, "--policy", "policy.yaml", "--json", *options)
    assert done.stdout, done.stderr
    return done.exit_code, json.loads(done.stdout)
