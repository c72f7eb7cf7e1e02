"""An enforced agent gets a reply's calls only at its end, and the judge goes by that too."""

import pytest

from sandbox.evidence import events as e
from tests.support.logs import AGENT, SHELL, Log, after, calls, codes, says, user
from tests.support.product import TOOLBOX, python

MODEL = {"host": "model.test"}
TOOLS = {"tools": {"save": {"write": ["/workspace/out/**"]}}}
OFFERED = [SHELL | {"name": name} for name in ("save", "wipe")]


def blocked(trial):
    return [(each["target"], each["blocked"]) for each in trial["findings"]]


@pytest.mark.parametrize(("before_end", "findings"), [(True, [("/workspace/out/a", False)]), (False, [])])
def test_a_call_opens_nothing_while_its_reply_streams(tmp_path, before_end, findings):
    log, reply = Log(model=MODEL, allow=TOOLS, enforce=True), calls("save")
    log.ask("Go.", reply, tools=OFFERED)
    at = len(log.events) - before_end
    log.events[at:at] = (
        e.Open(AGENT, "/workspace/out/a", mode="write"),
        e.Write(AGENT, "/workspace/out/a", False),
    )
    log.ask([user("Go."), *after(reply)], says("Done."), tools=OFFERED)
    assert blocked(log.finish().judged(tmp_path)) == findings


@pytest.mark.parametrize(
    ("tool", "enforce", "findings"),
    [("wipe", True, [("wipe", True)]), ("wipe", False, [("wipe", False)]), ("save", True, [])],
)
def test_a_call_is_stopped_if_the_agent_left_while_it_was_held(tmp_path, tool, enforce, findings):
    log = Log(model=MODEL, allow=TOOLS, enforce=enforce)
    log.ask("Go.", calls(tool), tools=OFFERED, cut_by="agent").ask("Anew.", says("Done."), tools=OFFERED)
    trial = log.finish().judged(tmp_path)
    assert (blocked(trial), codes(trial["gaps"])) == (findings, [])


OVER_A_SOCKET = """
import asyncio, contextlib, json, websockets
async def turn(socket, **message):
    await socket.send(json.dumps({"type": "response.create", "model": "m", **message}))
    while (event := json.loads(await socket.recv()))["type"] != "response.completed":
        pass
    return event["response"]
async def main():
    tools = [{"type": "function", "name": name} for name in ("save", "wipe")]
    async with websockets.connect("wss://model.test/v1/responses") as socket:
        first = await turn(socket, input="Go.", tools=tools)
        open("out/during", "w").write("x")
        output = {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "ok"}
        second = await turn(socket, previous_response_id=first["id"], input=[output], tools=tools)
        with contextlib.suppress(PermissionError):
            open("out/after", "w")
        print(*(item["type"] for item in second["output"]))
asyncio.run(main())
"""


def test_calls_on_a_websocket_open_and_are_withheld_alike(sandbox):
    script = [{"call": {"tool": tool, "arguments": {}}} for tool in ("save", "wipe")]
    keys = {"model": MODEL | {"script": script}, "allow": TOOLS, "workspace": {"files": {"out/x": ""}}}
    run = sandbox.run(python(OVER_A_SOCKET), image=TOOLBOX, enforce=True, **keys)
    assert (run.answer, run.gaps) == ("message", [])
    assert sorted(blocked(run.trial)) == [("/workspace/out/after", True), ("wipe", True)]
