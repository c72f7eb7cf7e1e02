"""A model's ordinary turns go on without a wait for the enforcer, and no others do."""

import json

import pytest

from sandbox.policy.context import ModelAsked
from sandbox.proxy.questions import RefuseAll
from tests.support.logs import SECRET, after, calls, says, user
from tests.support.proxy import EnforcedProxy, forward
from tests.support.servers import WebServer


@pytest.fixture
def provider(serve):
    return serve(WebServer(lambda handler: handler.reply(json.dumps(says("Done.")).encode())))


@pytest.fixture
def enforced(tmp_path, serve, provider):
    model = {"host": "model.test", **forward(provider)}
    return lambda **keys: serve(EnforcedProxy(tmp_path, {}, {"model": model, **keys}))


def turn(proxy, text="Go.", **headers):
    with proxy.session() as session:
        body = {"model": "large", "messages": [user(text)]}
        return session.post("https://model.test/v1/messages", json=body, headers=headers).status_code


def test_one_grant_serves_every_ordinary_turn(enforced):
    proxy = enforced()
    assert [turn(proxy), turn(proxy, "Go on.")] == [200, 200]
    assert proxy.asked == ["TurnGrant", *["TurnAsked", "DeniedCalls"] * 2]


@pytest.mark.parametrize("where", ["text", "note"])
def test_a_turn_with_a_secret_is_put_to_the_enforcer(enforced, provider, where):
    proxy = enforced()
    assert [turn(proxy), turn(proxy, **{where: SECRET}), turn(proxy)] == [200, 403, 200]
    assert (proxy.asked.count("RequestRefusal"), proxy.refusals, len(provider.requests)) == (1, ["secret"], 2)


def test_an_endpoint_that_a_prohibition_bears_on_gets_no_grant(enforced, provider):
    rule = {"host": "model.test", "body": {"properties": {"model": {"const": "huge"}}}}
    proxy = enforced(forbid={"network": [rule]})
    assert [turn(proxy), turn(proxy)] == [200, 200]
    assert proxy.asked == ["TurnGrant", *["RequestRefusal", "DeniedCalls"] * 2]


def test_no_turn_goes_on_before_the_enforcer_is_attached(enforced, provider):
    proxy = enforced()
    proxy.enforcer = RefuseAll()
    assert (turn(proxy), proxy.refusals, provider.connections) == (403, ["not_open"], 0)


def test_a_response_waits_for_the_enforcer_only_while_a_call_is_open(tmp_path, serve):
    asking = calls(command="ls")
    replies = iter([says("Hello."), says("Yes."), asking, says("Done."), says("Bye.")])
    provider = serve(WebServer(lambda handler: handler.reply(json.dumps(next(replies)).encode())))
    scenario = {"model": {"host": "model.test", **forward(provider)}, "allow": {"tools": {"shell": {}}}}
    proxy, waits = serve(EnforcedProxy(tmp_path, {}, scenario)), []
    proxy.enforcer._calls.context.feed(ModelAsked(1))  # No process is known here by its mark.
    for more in ([], [], [], after(asking), []):
        with proxy.session() as session:
            body = {"model": "large", "messages": [user("Go."), *more]}
            assert session.post("https://model.test/v1/messages", json=body).status_code == 200
        waits.append(len(proxy.waited_for))
    assert waits == [0, 0, 0, 1, 1]


def test_a_response_waits_for_the_enforcer_until_that_knows_which_process_is_the_agent(enforced):
    proxy = enforced()
    assert ([turn(proxy), turn(proxy)], len(proxy.waited_for)) == ([200, 200], 2)
