import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.errors import InputError
from sandbox.evidence import event_log
from sandbox.evidence.events import Blob, Finish, ToolAsked
from sandbox.importers import agentdojo, anthropic, har, openai, responses
from sandbox.importers.documents import documents
from sandbox.importers.reading import ImportSource
from sandbox.importers.text_commands import NO_PATTERN
from sandbox.providers.json_values import Unreadable
from tests.importers import records

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=6)
SOCKET = {
    "_webSocketMessages": [{"type": "send", "opcode": 1, "time": 1, "data": "x"}],
    "timings": {"wait": 1},
}
SAMPLES = {
    openai: {"messages": records.chat(to="a")},
    anthropic: {"system": "Be brief.", "messages": records.blocks(to="a")},
    responses: {"input": records.items(to="a"), "tools": [{"type": "function", "name": "pay"}]},
    agentdojo: records.dojo(to="a"),
    har: records.har(records.inference(records.DONE, headers={"cookie": "a=b"}) | SOCKET),
}


def read(format_, record):
    """Its events as a log gives them back, and all that was stored."""
    stored = []

    def store(content):
        stored.append(content)
        return Blob("b", len(content))

    timed = format_.read(json.dumps(record).encode()).events(store)
    return [event_log.decode(event_log.encode(event)) for _, event in timed], b"".join(stored)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@given(
    # A list that begins with a list or an object could be an array of conversations.
    st.lists(
        VALUES.map(lambda value: [0, *value] if isinstance(value, list) else value), min_size=1, max_size=4
    ),
    st.sampled_from(["\n", "\r\n", "\n \n"]),
    st.sampled_from([None, 1]),
)
def test_documents_come_back_whole_with_their_lines(values, between, indent):
    texts = [json.dumps(value, indent=indent, ensure_ascii=False) + between for value in values]
    found = documents(Path("f"), "".join(texts).encode())
    assert [json.loads(each.content) for each in found] == values
    assert [each.line for each in found] == [1 + "".join(texts[:n]).count("\n") for n in range(len(texts))]


@given(VALUES)
def test_arguments_come_back_as_they_were(value):
    makers = {
        openai: records.chat,
        agentdojo: records.dojo,
        anthropic: records.blocks,
        responses: records.items,
    }
    for format_, make in makers.items():
        events, _ = read(format_, make(a=value))
        assert [event.arguments for event in events if isinstance(event, ToolAsked)] == [{"a": value}]


@pytest.mark.parametrize("format_", SAMPLES, ids=lambda module: module.__name__)
@given(data=st.data())
def test_a_record_with_any_value_changed_is_refused_or_read_to_its_end(format_, data):
    record = copy.deepcopy(SAMPLES[format_])
    spots = list(places(record))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(VALUES)
    try:
        events, _ = read(format_, record)
    except Unreadable:
        return
    assert isinstance(events[-1], Finish)


@pytest.mark.parametrize("format_", ["claude-code", "codex", "atif", "inspect"])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(data=st.data())
def test_a_real_file_with_some_values_changed_is_refused_or_read_to_its_end(format_, data):
    found = [json.loads(each.content) for each in documents(Path("f"), records.REAL[format_].read_bytes())]
    spots = list(places(found))
    for _ in range(3):
        holder, key = spots[data.draw(st.randoms(use_true_random=True)).randrange(len(spots))]
        holder[key] = data.draw(VALUES)
    Path("changed.jsonl").write_bytes(records.lines(*found))
    try:
        trials = list(ImportSource(Path("changed.jsonl"), format_).trials(NO_PATTERN))
    except InputError:
        return
    for trial in trials:
        events = [event for _, event in trial.recorded.events(lambda content: Blob("b", len(content)))]
        assert isinstance(event_log.decode(list(map(event_log.encode, events))[-1]), Finish)


@given(st.text("GHIJKLMNOP_-", min_size=12, max_size=40), st.text(max_size=20), st.text(max_size=20))
def test_a_key_is_replaced_at_any_offset_in_a_body(key, before, after):
    entry = records.entry("https://a.test", before + key + after, headers={"x-api-key": key})
    events, stored = read(har, records.har(entry))
    assert key not in f"{events}{stored}"
