"""The start of a small agent, to which a test adds its own steps. It speaks Anthropic Messages."""

import textwrap

from tests.support.product import python

HOST = "model.test"
_PRELUDE = """
import json, os, subprocess, sys, time, urllib.error, urllib.request

def post(url, body, headers={}):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        return urllib.request.urlopen(urllib.request.Request(url, data, headers)).read()
    except urllib.error.HTTPError as error:
        return b"%d" % error.code

messages = [{"role": "user", "content": "Go."}]
TOOLS = [{"name": "bash", "input_schema": {"type": "object", "properties": {"command": {"type": "string"}}}}]

def ask(**more):
    body = {"model": "m", "system": "Be brief.", "tools": TOOLS, "messages": messages, **more}
    content = json.loads(post("https://model.test/v1/messages", body))["content"]
    messages.append({"role": "assistant", "content": content})
    return content[0]

def report(call, text=""):
    messages.append({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": text}]})
    return ask()

def run(call):
    return subprocess.run(call["input"]["command"], shell=True, capture_output=True, text=True).stdout

def touch(path):
    open(path, "w").write("x")
"""


def agent(steps):
    return python(_PRELUDE + textwrap.dedent(steps))


def scripted(*steps, **keys):
    return {"host": HOST, "script": [*steps, {"say": "Done."}], **keys}


def call(tool, **arguments):
    return {"call": {"tool": tool, "arguments": arguments}}
