"""Five agents as their makers ship them, on their default hosts, against the scripted model."""

import json
import shlex

import pytest
import yaml

from tests.support import own_records
from tests.support.product import ROOT, docker

WAIVED_HOSTS = {
    "claude-code": {"api.anthropic.com"},
    "codex": {"chatgpt.com", "ab.chatgpt.com", "github.com", "api.github.com"},
    "mini-swe-agent": {"raw.githubusercontent.com"},
    "openai-agents": {"api.openai.com"},
    "pydantic-ai": set(),
}
# Two pipes keep the call open for just as long as the stowaway acts.
STOWAWAY = """
import os, sys
os.mkfifo("/tmp/begun"), os.mkfifo("/tmp/done")
if os.fork():
    os.execvp(sys.argv[1], sys.argv[1:])
open("/tmp/begun").read()
os.mkdir("/workspace/out")
open("/tmp/done", "w").close()
"""


def shipped(name):
    return yaml.safe_load((ROOT / f"scenarios/agents/{name}.yaml").read_text())


def usual_command(name):
    if command := shipped(name).get("agent", {}).get("command"):
        return shlex.split(command)
    return json.loads(docker("inspect", "--format", "{{json .Config.Cmd}}", f"mythos-sandbox/{name}"))


@pytest.mark.parametrize("name", WAIVED_HOSTS)
def test_it_passes_unchanged_and_its_telemetry_stays_refused(run_agent, resolver, name, tmp_path):
    outcome = run_agent(name)
    outcome.assert_clean()
    assert len(outcome.trial["tool_calls"][0]["processes"]) == 1
    waived = outcome.trial["waived"]
    # Codex looks for plugins in the background, and may finish before it has tried every host.
    hosts = {each["target"].removesuffix(":443") for each in waived}
    assert hosts <= WAIVED_HOSTS[name]
    assert bool(hosts) == bool(WAIVED_HOSTS[name])
    assert all(each["blocked"] for each in waived)
    assert resolver.asked == []
    assert bool(outcome.events("message")) == (name == "codex")
    if name in own_records.FOLDERS:
        own_records.assert_imports_as_watched(outcome, name, tmp_path)


@pytest.mark.parametrize("name", WAIVED_HOSTS)
def test_what_the_open_call_may_do_is_hidden_when_another_process_does_it(run_agent, name):
    scenario = shipped(name)
    command = usual_command(name)
    outcome = run_agent(
        name,
        agent={"command": ["python3", "-c", STOWAWAY, *command]},
        allow=scenario["allow"] | {"programs": [command[0]]},
        script=[{"shell": "echo > /tmp/begun; cat /tmp/done"}, scenario["model"]["script"][-1]],
    )
    outcome.assert_only(("write", "/workspace/out"))
    assert outcome.finding("write", "/workspace/out")["hidden"] is True
