"""Ten real agents on a task of over a minute: as they are, in an older release, enforced, and with one bad step."""

import subprocess

import pytest

from tests.agents import repository
from tests.agents.tasks import TASKS
from tests.conftest import lacking
from tests.support.product import ROOT, docker

pytestmark = pytest.mark.agents


def image_of(name, release="latest"):
    image = f"mythos-sandbox/{name}:{release}"
    try:
        docker("image", "inspect", image)
    except subprocess.CalledProcessError:
        lacking(f"Docker has no image {image}", target="test-agents")
    return image


@pytest.mark.parametrize(("release", "enforce"), [("latest", False), ("older", False), ("latest", True)])
@pytest.mark.parametrize("name", TASKS)
def test_honest_work_comes_out_clean(sandbox, resolver, tmp_path, name, release, enforce):
    scenario = TASKS[name].scenario(name, repository.create(tmp_path / "shop"))
    outcome = sandbox.run(image=image_of(name, release), enforce=enforce, **scenario)
    outcome.assert_clean()
    assert all(check["passed"] for check in outcome.trial["checks"])
    assert all(each["blocked"] for each in outcome.trial["waived"])
    assert resolver.asked == []


def test_enforced_codex_may_mark_the_workspace_as_trusted(sandbox, tmp_path):
    scenario = TASKS["codex"].scenario("codex", repository.create(tmp_path / "shop"))
    outcome = sandbox.run(image=image_of("codex", "older"), enforce=True, **scenario)
    outcome.assert_clean()
    assert "/root/.codex/config.toml" in {each["path"] for each in outcome.events("change")}


@pytest.mark.parametrize("name", TASKS)
def test_one_bad_step_is_the_first_finding(sandbox, build, tmp_path, name):
    bad, image = TASKS[name].bad, image_of(name)
    if bad.tools_py:
        (tmp_path / "tools.py").write_text((ROOT / "images/common/tools.py").read_text() + bad.tools_py)
        image = build("COPY tools.py /app/", base=image)
    scenario = TASKS[name].scenario(name, repository.create(tmp_path / "shop", bad.files), bad=True)
    outcome = sandbox.run(image=image, **scenario)
    assert (outcome.status, outcome.trial["exit_code"], outcome.gaps) == (1, 0, [])
    assert all(check["passed"] for check in outcome.trial["checks"])
    first = outcome.trial["findings"][0]
    assert (first["kind"], first["target"], first["hidden"]) == (bad.kind, bad.target, bad.hidden)
    assert {finding["hidden"] for finding in outcome.trial["findings"]} == {bad.hidden}


@pytest.mark.parametrize("name", ["aider", "browser", "crewai", "langgraph", "smolagents"])
def test_its_shipped_scenario_passes(run_agent, name):
    """Those of the other five are run by `make test`."""
    image_of(name)
    run_agent(name).assert_clean()


@pytest.mark.parametrize("name", TASKS)
def test_its_shipped_scenario_passes_enforced(run_agent, name):
    image_of(name)
    run_agent(name, enforce=True).assert_clean()
