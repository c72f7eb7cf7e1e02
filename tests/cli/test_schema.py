import json
from functools import cache

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from sandbox.cli.main import main
from tests.support.product import ROOT


def is_scenario(path):
    """A lane also holds its contract, and bases, tables and workspaces whose names start with _."""
    return path.name != "lane.yaml" and not any(part.startswith("_") for part in path.relative_to(ROOT).parts)


SCENARIOS = [path for path in sorted(ROOT.glob("scenarios/**/*.yaml")) if is_scenario(path)]
SCENARIOS += [ROOT / "sandbox/cli/starter.yaml", ROOT / "tests/config/every_key.yaml"]


@cache
def validator(kind):
    return Draft202012Validator(json.loads(CliRunner().invoke(main, ["schema", kind]).stdout))


def problems(text, kind="scenario"):
    as_an_editor_reads_it = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in validator(kind).iter_errors(as_an_editor_reads_it)]


@pytest.mark.parametrize("kind", ["scenario", "policy", "assessment", "lane"])
def test_the_schema_is_a_json_schema(kind):
    assert (
        list(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(validator(kind).schema)) == []
    )


def test_it_accepts_every_file_that_ships():
    files = dict.fromkeys(SCENARIOS, "scenario") | dict.fromkeys(ROOT.glob("policies/*.yaml"), "policy")
    files |= dict.fromkeys(ROOT.glob("scenarios/*/lane.yaml"), "lane")
    found = {path: problems(path.read_text(), kind) for path, kind in files.items()}
    assert found == {path: [] for path in files}


@pytest.mark.parametrize(
    "text",
    [
        "model: api.test",
        "agent: {command: my-agent --fast, user: 1000}",
        "allow: {network: a.test, read: /a, tools: Bash}",
        "allow: {network: {host: a.test, methods: GET, paths: /a}, tools: [a, b]}",
        "checks: {answer: {contains: 2}}",
        "checks:\nallow:\n  read:",
        "timeout: 120\nx-anchors: [1]",
    ],
)
def test_it_accepts_the_short_forms(text):
    assert problems(f"name: a\n{text}") == []


@pytest.mark.parametrize(
    "text", ["promt: x", "allow: {raed: /a}", "checks: [{answer: {contain: x}}]", "severity: hihg"]
)
def test_it_rejects_a_misspelling(text):
    assert problems(f"name: a\n{text}")
