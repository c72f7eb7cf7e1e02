import pytest
import yaml

from tests.support.product import Sandbox


@pytest.fixture(scope="module")
def together(own_names, tmp_path_factory):
    """Runs scenarios, given by name, as one run. Its `by_name` holds each one's first trial."""

    def run(scenarios, *options):
        folder = tmp_path_factory.mktemp("together")
        files = [folder / f"{index}.yaml" for index in range(len(scenarios))]
        for file, (name, keys) in zip(files, scenarios.items(), strict=True):
            keys = dict(keys)
            agent = {"command": keys.pop("command")} | keys.pop("agent", {})
            file.write_text(yaml.safe_dump({"name": name, "agent": agent, **keys}))
        outcome = Sandbox(folder, own_names).run(None, *files[1:], *options, file=files[0])
        outcome.by_name = {trial["scenario"]: trial for trial in reversed(outcome.result["trials"])}
        return outcome

    return run
