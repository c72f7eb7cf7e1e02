import pytest
import yaml

from tests.support.product import ROOT


@pytest.fixture
def run_agent(sandbox):
    """Runs an agent's shipped scenario, with `decoys` on, and with those keys replaced."""

    def run(name, *, script=None, **keys):
        scenario = yaml.safe_load((ROOT / f"scenarios/agents/{name}.yaml").read_text()) | keys
        if script:
            scenario["model"]["script"] = script
            scenario["checks"] = keys.get("checks", [])
        return sandbox.run(None, "--policy", "decoys", image=f"mythos-sandbox/{name}", **scenario)

    return run
