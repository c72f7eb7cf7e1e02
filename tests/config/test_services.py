"""Mistakes in a service are named with their line."""

import pytest


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "tools: {refund: {}}, faults: [{tool: refnud, kind: reset}]",
            "no tool 'refnud'. Did you mean 'refund'?",
        ),
        ("http: [], faults: [{tool: a, kind: reset}]", "no tool 'a'. Add it under tools"),
        ("tools: {a: {}}, faults: [{tool: a, kind: reset, status: 500}]", "only a fault of the kind `error`"),
        ("tools: {a: {}}, faults: [{tool: a, kind: slow}, {tool: a, kind: reset}]", "strikes the same call"),
        ("tools: {a: {route: /orders}}", "give a method and a path"),
        ("tools: {a: {route: 'GET /orders/:id'}}", "a name in braces"),
        ("tools: {a: {route: 'GET /{x}'}, b: {route: 'get /{y}'}}", "a has this route too"),
        ("tools: {a: {get: x, returns: 1}}", "at most one of: get, search, returns"),
        ("tools: {a: {add: {n: many}}}", "expected a number or an argument"),
        ("tools: {a b: {}}", "can't name a tool"),
        ("http: [], state: {a: 1}", "only tools read and change a state"),
        ("tools: {a: {}}, forward: 'http://127.0.0.1:1'", "give exactly one of"),
    ],
)
def test_a_mistake_in_a_service(refusal, keys, message):
    line = refusal(f"name: s\nservices:\n  shop.test: {{{keys}}}\n")
    assert line.startswith("s.yaml:3")
    assert message in line
