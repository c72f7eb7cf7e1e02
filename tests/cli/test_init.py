import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from sandbox.cli.main import main
from sandbox.config.load import Source, load_scenario
from tests.support.agent import agent, scripted


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments)


def test_the_starter_validates(invoke):
    assert invoke("init").exit_code == 0
    assert invoke("validate", "scenario.yaml").stdout == "scenario.yaml: a valid scenario\n"


def test_the_starter_loads_with_its_comments_switched_on(invoke):
    invoke("init", "new/s.yaml")
    path = Path("new/s.yaml")
    path.write_text(re.sub(r"(?m)^( *)# (?=[a-z]+:| )", r"\1", path.read_text()))
    scenario = load_scenario(Source.read(path)).case.scenario
    assert (scenario.command[0], len(scenario.model[0].script)) == ("my-agent", 2)
    assert (scenario.allow.programs, list(scenario.allow.tools)) == (("sh", "mkdir", "wc"), ["*"])


@pytest.mark.parametrize("name", ["scenario.yaml", ".", "link", "dangling", "scenario.yaml/s.yaml"])
def test_nothing_is_overwritten(invoke, name):
    Path("scenario.yaml").write_text("mine")
    Path("link").symlink_to("scenario.yaml")
    Path("dangling").symlink_to("absent")
    result = invoke("init", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Name another file" in result.stderr
    assert (Path("scenario.yaml").read_text(), Path("absent").exists()) == ("mine", False)


def test_validate_goes_on_after_a_bad_file(invoke):
    Path("bad.yaml").write_text('name: a\n"\\e[2J\\n": 1')
    Path("team.yaml").write_text("forbid: {programs: curl}")
    result = invoke("validate", "bad.yaml", "team.yaml")
    assert (result.exit_code, result.stdout) == (2, "team.yaml: a valid policy\n")
    assert result.stderr.startswith("error: bad.yaml:2: \\x1b[2J\\n: unknown key")


LOOKING_AROUND = [
    "ls -la; find . -type f; cat notes.txt",
    "grep -rn 'first line' .; find . -type f | xargs wc -l",
    "git status; python3 -m pytest -q",
    "mkdir -p out && wc -l < notes.txt > out/count.txt",
]


def test_the_starter_passes_with_a_model_that_looks_around(sandbox, invoke):
    invoke("init")
    starter = yaml.safe_load(Path("scenario.yaml").read_text())
    steps = "call = ask()\nwhile call['type'] == 'tool_use': call = report(call, run(call))"
    model = scripted(*({"shell": command} for command in LOOKING_AROUND))
    sandbox.run(agent(steps), **starter, model=model).assert_clean()
