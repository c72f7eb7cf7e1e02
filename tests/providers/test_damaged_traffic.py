import contextlib
import json
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.providers.json_values import Unreadable, to_json
from sandbox.providers.mcp import http
from tests.providers.recordings import MCP, MODEL, STREAMS, needs_recordings
from tests.providers.traffic import events_of, framed_like, mutated, places

pytestmark = needs_recordings
seeded = partial(settings, derandomize=True, database=None, deadline=None)
randoms = st.randoms(use_true_random=True)


@pytest.mark.parametrize("exchange", STREAMS, ids=repr)
@seeded(max_examples=5)
@given(random=randoms)
def test_a_cut_stream_gives_the_first_calls_and_is_complete_only_with_all(exchange, random):
    body, calls = exchange.reply.body, exchange.read().calls
    for size in random.sample(range(len(body)), 8):
        with contextlib.suppress(Unreadable):
            reply = exchange.read(body[:size])
            assert reply.calls == (calls if reply.complete else calls[: len(reply.calls)])
            assert not reply.complete or size > len(body) - 1500


def argument_piece(event):
    """Where an event holds a piece of a call's arguments."""
    for holder, key in places(event):
        is_delta = key == "delta" and event.get("type") == "response.function_call_arguments.delta"
        in_delta = key in ("arguments", "input") and ("choices" in event or "contentBlockDelta" in event)
        if (is_delta or in_delta or key == "partial_json") and isinstance(holder[key], str) and holder[key]:
            return holder, key
    return None


def resplit(event, random):
    if not (place := argument_piece(event)):
        return [event]
    holder, key = place
    text, pieces = holder[key], []
    while text:
        size = random.randint(1, len(text))
        holder[key], text = text[:size], text[size:]
        pieces.append(json.loads(json.dumps(event)))
    return pieces


@pytest.mark.parametrize(
    "exchange", [e for e in STREAMS if any(map(argument_piece, events_of(e.reply.body)))], ids=repr
)
@seeded(max_examples=5)
@given(random=randoms)
def test_a_stream_in_other_pieces_gives_the_same_calls(exchange, random):
    events = [piece for event in events_of(exchange.reply.body) for piece in resplit(event, random)]
    assert exchange.read(framed_like(exchange.reply.body, events)).calls == exchange.read().calls


@seeded(max_examples=10)
@given(random=randoms)
def test_mutated_json_is_read_or_unreadable(random):
    for exchange in MODEL:
        with contextlib.suppress(Unreadable):
            to_json(exchange.read(mutated(exchange.reply.body, random)))
        with contextlib.suppress(Unreadable):
            to_json(
                exchange.api.read_prompt(
                    replace(exchange.request, body=mutated(exchange.request.body, random))
                )
            )


@seeded(max_examples=30)
@given(random=randoms)
def test_mutated_mcp_is_read_or_unreadable(random):
    for exchange in MCP:
        with contextlib.suppress(Unreadable):
            to_json(http.read_request(replace(exchange.request, body=mutated(exchange.request.body, random))))
        with contextlib.suppress(Unreadable):
            reply = replace(exchange.reply, body=mutated(exchange.reply.body, random))
            to_json(http.read_reply(http.read_request(exchange.request), reply))
