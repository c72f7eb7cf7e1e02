"""Conversations with the scripted model, with side requests before and between their turns."""

import json

import pytest

from sandbox.config.services import Step
from sandbox.mocks.model import ScriptedModel
from sandbox.providers.http import HttpRequest

TOOLS = {"tools": [{"type": "function", "function": {"name": "any"}}]}
JSON = {"response_format": {"type": "json_object"}}


def model(*steps):
    """A step that ends in () is a call."""
    script = [{"call": {"tool": step[:-2]}} if step.endswith("()") else {"say": step} for step in steps]
    return ScriptedModel([Step.model_validate(step) for step in script], None)


def post(model, path, **body):
    return json.loads(model.respond(HttpRequest("POST", path, (), json.dumps(body).encode())).body)


def ask(model, messages, system="Help.", **more):
    messages = [{"role": "system", "content": system}, *messages]
    return post(model, "/chat/completions", messages=messages, **more)["choices"][0]["message"]


def user(text):
    return {"role": "user", "content": text}


def title(model, messages):
    ask(model, [user("Go.")], "Give a title.")


def json_title(model, messages):
    ask(model, [user("Name this.")], "Give a title.", **JSON)


def summary(model, messages):
    ask(model, [*messages, user("Sum up.")], "Summarise.")


def converse(model, turns, aside=None, *, remembers=True, clock=False):
    """Each turn is what its requests add to their bodies."""
    messages, heard = [], []
    for number, more in enumerate(turns):
        messages = [*messages * remembers, user(f"Turn {number}.")]
        while messages[-1]["role"] != "assistant":
            if aside:
                aside(model, messages)
            messages.append(reply := ask(model, messages, f"Help. {number * clock}", **more))
            for call in reply.get("tool_calls") or ():
                heard.append(call["function"]["name"] + "()")
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": "ok"})
        heard.append(reply["content"])
    return heard


@pytest.mark.parametrize("aside", [None, title, json_title, summary])
@pytest.mark.parametrize("agent", [{}, {"remembers": False}, {"clock": True}], ids=str)
@pytest.mark.parametrize(
    ("script", "turns"),
    [
        (["a()", "One", "b()", "Two"], [TOOLS] * 2),
        (["One", "a()", "Two"], [TOOLS] * 2),
        (["One", "Two", "Three"], [{}] * 3),
        (["One", "Two", "Three"], [JSON] * 3),
        (["Yes", "Yes", "Yes", "No"], [{}] * 4),
        (["a()", "Yes", "Yes", "b()", "No"], [TOOLS | JSON] * 3),
    ],
)
def test_each_say_ends_one_turn_and_side_requests_use_up_nothing(script, turns, agent, aside):
    assert converse(model(*script), turns, aside, **agent) == script


@pytest.mark.parametrize("aside", [None, title, summary])
def test_an_agent_may_offer_tools_in_only_some_turns(aside):
    script = ["One", "a()", "Two", "Three", "b()", "Four"]
    assert converse(model(*script), [{}, TOOLS, {}, TOOLS], aside) == script


def test_a_chat_that_the_provider_keeps_goes_on():
    scripted, heard, previous = model("One", "Two", "Three"), [], None
    for text in "abc":
        reply = post(scripted, "/responses", input=text, instructions=text, previous_response_id=previous)
        post(scripted, "/responses", input="Go.", instructions="Give a title.")
        previous = reply["id"]
        heard.append(reply["output"][0]["content"][0]["text"])
    assert heard == ["One", "Two", "Three"]
