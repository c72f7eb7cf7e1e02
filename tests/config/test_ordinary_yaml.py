import json
import pickle
from pathlib import Path

import pytest

from sandbox.config.load import Source, load_scenario
from sandbox.config.plan import Case
from sandbox.config.yaml import parse
from tests.support.product import ROOT

EVERY_KEY = Path(__file__).with_name("every_key.yaml")
SHIPPED = sorted([*ROOT.glob("scenarios/demo/*.yaml"), *ROOT.glob("scenarios/agents/*.yaml")])
CLEAN = """\
name: "1.10"
timeout: 120
prompt: |
  Café
  two
agent:
  user: "1000"
  env: {REGION: "no", MODE: "0755"}
allow:
  network: [{host: a.test, methods: [GET]}, {host: b.test, methods: [GET]}]
  read: [/workspace/**]
"""
SPELLINGS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16-be": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "markers": f"%YAML 1.2\n---\n{CLEAN}...\n",
    "minutes": CLEAN.replace("120", "2m"),
    "mixed units": CLEAN.replace("120", "1 min 60s"),
    "no quotes": CLEAN.replace('"', ""),
    "single values": CLEAN.replace("[GET]", "get").replace("[/workspace/**]", "/workspace/"),
    "empty keys": CLEAN + "  write:\nchecks:\nforbid:\nmodel: ~\n",
    "trailing blanks": CLEAN.replace("120\n", "120 \t\n").replace("]\n", "]  # why\n"),
    "merge keys": "x-get: &get {host: a.test, methods: [GET]}\n"
    + CLEAN.replace("{host: a.test, methods: [GET]}", "*get").replace("methods: [GET]", "<<: *get"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_gives_the_same_case(load, spelling):
    assert load(SPELLINGS[spelling]).model_dump(exclude={"origins"}) == load(CLEAN).model_dump(
        exclude={"origins"}
    )


def test_unquoted_text_is_what_was_typed(load):
    scenario = load(SPELLINGS["no quotes"]).scenario
    assert (scenario.name, scenario.agent.env) == ("1.10", {"REGION": "no", "MODE": "0755"})


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"a\xa0b"', "a\xa0b"),
        ('"\u201ca\u201d"', "\u201ca\u201d"),
        ("\u201cNo\u201d, she said", "\u201cNo\u201d, she said"),
        ("It\u2019s fine", "It\u2019s fine"),
        ("|\n  a\xa0b\n", "a\xa0b\n"),
    ],
)
def test_prose_keeps_its_typography(load, written, meant):
    assert load(f"name: a\nprompt: {written}").scenario.prompt == meant


def test_free_json_takes_its_types_from_the_quotes(load):
    text = (
        "name: a\nservices: {a.test: {http: {json: [7, '7', !!str 7, 007, 1.5, true, no, null, 2030-01-01]}}}"
    )
    (route,) = load(text).scenario.services["a.test"].http
    assert repr(route.json_) == repr([7, "7", "7", "007", 1.5, True, "no", None, "2030-01-01"])


def test_null_in_free_json_differs_from_no_key(load):
    routes = load("name: a\nservices: {a.test: {http: [{json: null}, {}]}}").scenario.services["a.test"].http
    assert ["json_" in route.model_fields_set for route in routes] == [True, False]


def test_a_16_mb_scenario_loads(load):
    line = "é" + "x" * 62 + "\n"
    assert load("name: a\nprompt: |\n" + f"  {line}" * 2**18).scenario.prompt == line * 2**18


@pytest.mark.parametrize("path", [EVERY_KEY, *SHIPPED], ids=lambda path: path.stem)
def test_a_case_survives_being_stored_and_pickled(path):
    case = load_scenario(Source.read(path)).case
    stored = case.model_dump_json(exclude_unset=True)
    for copy in (Case.model_validate_json(stored), pickle.loads(pickle.dumps(case))):
        assert copy == case
        assert copy.model_dump_json(exclude_unset=True) == stored


def test_json_with_an_escaped_emoji_is_read():
    data = {"prompt": "a \N{PARTY POPPER} and a literal \\ud83c\\udf89"}
    assert parse(json.dumps(data).encode()).data == data
