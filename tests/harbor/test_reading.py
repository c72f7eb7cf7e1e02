"""From a task's files to its scenario, with no Docker."""

import errno
import json
import os
import tomllib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.config.plan import Destinations
from sandbox.config.scenario_files import Additions
from sandbox.container.image_config import ImageConfig
from sandbox.errors import InputError
from sandbox.harbor import prompts, suite, variables
from sandbox.harbor.images import TaskImages
from sandbox.harbor.task_file import McpServerSettings
from tests.support.harbor import write_task
from tests.support.product import cli

IMAGE = ImageConfig("sha256:1", (), ("serve",), "/srv", "", False, "image", ())
COMPOSE = "environment/docker-compose.yaml"
MCP = '[[environment.mcp_servers]]\nname = "tools"\ntransport = "streamable-http"\nurl = "http://tools:8000/mcp"\n'


def tasks_in(path, additions=None, told=None, **options):
    options = suite.TaskOptions(oracle=additions is None, **options)
    solver = suite.solver_of(path, additions or Additions(), options)
    return suite.read_tasks(path, solver, options, ([] if told is None else told).append), solver


@pytest.fixture
def load(tmp_path):
    def load(toml="", changes=(), agent=None, image=IMAGE, **options):
        folder = write_task(tmp_path / "task", toml, changes)
        if agent and "\n" in agent:
            (tmp_path / "agent.yaml").write_text(agent)
            agent = tmp_path / "agent.yaml"
        additions = Additions.read(agent=type(tmp_path)(agent)) if agent else None
        (task,), solver = tasks_in(folder, additions, **options)
        verifiers = {step.name: IMAGE for step in task.steps if step.verifier.is_separate}
        images = TaskImages(image, "/app", dict.fromkeys(task.compose.sidecars, IMAGE), verifiers)
        return suite.scenario_file(task, images, solver, additions or Additions()).case

    return load


def allows(case, method, host, target="/", port=443):
    return any(rule.allows_head(host, port, method, target) for rule in Destinations(case).allowed_somewhere)


def test_each_setting_reaches_the_scenario(load):
    toml = """
        [agent]
        timeout_sec = 90.5
        user = 1000
        [verifier]
        timeout_sec = 30
        user = "checker"
        env = {A = "{{ b }}", B = "${GIVEN}", C = "${ABSENT:-usual}"}
        [environment]
        cpus = 1.5
        memory = "2G"
        storage_mb = 512
    """
    instruction = "<!-- a canary -->\n# CANARY 2\n\n# Title\nWrite {{ x }}.\n"
    scenario = load(toml, {"instruction.md": instruction}, task_env=["GIVEN=a=b"]).scenario
    assert (scenario.prompt, scenario.timeout, scenario.agent.user) == (
        "# Title\nWrite {{ x }}.\n",
        90.5,
        "1000",
    )
    assert (scenario.limits.cpus, scenario.limits.memory, scenario.limits.disk) == (1.5, 2**31, 2**29)
    check = scenario.checks[0].command
    assert (check.timeout, check.user, check.workdir) == (30, "checker", "/app")
    assert check.env == {"A": "{{ b }}", "B": "a=b", "C": "usual"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_give_the_same_scenario(load, encoding):
    texts = {"task.toml": "[agent]\ntimeout_sec = 9\n", "instruction.md": "Café\nau lait\n"}
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in texts.items()}
    assert load(changes=saved) == load(changes=texts)


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("", [True, False, True, False]),
        ("[environment]\nallow_internet = true", [True, True, True, True]),
        ("[environment]\nallow_internet = false", [False] * 4),
        ('[environment]\nnetwork_mode = "public"\n[agent]\nnetwork_mode = "no-network"', [False] * 4),
        (
            '[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["*.Example.org."]',
            [True, True, True, False],
        ),
    ],
)
def test_the_agent_reaches_what_the_mode_allows(load, toml, expected):
    case, host = load(toml), "git.example.org"
    requests = [("GET", host), ("POST", host), ("POST", host, "/a.git/git-upload-pack"), ("GET", "drop.test")]
    assert [allows(case, *request) for request in requests] == expected


def test_the_tests_have_their_own_network_settings(load):
    assert load('[agent]\nnetwork_mode = "no-network"').scenario.checks[0].command.network == ("*:*",)
    assert load('[environment]\nnetwork_mode = "no-network"').scenario.checks[0].command.network == ()


def test_an_open_network_opens_neither_the_models_host_nor_what_is_waived(load):
    case = load('[environment]\nnetwork_mode = "public"', agent="codex")
    assert allows(case, "GET", "github.com", "/a/b.git/info/refs")
    assert not allows(case, "GET", "github.com", "/openai/plugins.git/info/refs")
    assert not allows(case, "POST", "api.openai.com", "/v1/files")


def test_an_agent_is_told_of_mcp_servers_in_its_own_way_or_else_in_the_prompt(load):
    told = load(MCP, agent="claude-code").scenario
    assert json.loads(told.command[-1])["mcpServers"]["tools"]["url"] == "http://tools:8000/mcp"
    assert "tools" not in told.prompt
    case = load(f'[environment]\nskills_dir = "/skills"\n{MCP}', agent="agent: {command: mine}\n")
    assert "http://tools:8000/mcp" in case.scenario.prompt
    assert "/skills" in case.scenario.prompt
    assert allows(case, "POST", "tools", "/mcp", 8000)


@given(st.text(st.characters(codec="utf-8")), st.text(st.characters(codec="utf-8")))
def test_any_server_is_the_same_in_json_and_in_toml(name, word):
    fields = prompts.mcp_fields([McpServerSettings(name=name, transport="stdio", command="x", args=(word,))])
    assert tomllib.loads(f"mcpServers = {fields['mcp_toml']}") == json.loads(fields["mcp_json"])


def test_a_sidecar_becomes_a_service(load):
    compose = """
        services:
          main: {depends_on: [api], volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]}
          api: {build: api, command: 'run --port "${PORT:-80}"', ports: ["8080:80"], depends_on: [db], restart: always}
          db: {image: db, entrypoint: [db], user: 999, healthcheck: {test: ping $$HOST}, volumes: ["data:/data"]}
    """
    api, db = load(changes={COMPOSE: compose}).scenario.services.values()
    assert (api.command, api.ready_ports, api.after) == (("run", "--port", "80"), (80,), ("db",))
    assert (db.command, db.user, db.ready) == (("db",), "999", ("sh", "-c", "ping $HOST"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A ${A} $$A", "1 1 $A"),
        ("${E:-x} ${E-x} ${U-x}", "x  x"),
        ("${A:+y}${U:+n} ${U:-${A}}", "y 1"),
        ("a$U.b $ 5", "a.b $ 5"),
    ],
)
def test_variables_are_filled_as_compose_fills_them(text, expected):
    assert variables.interpolated(text, {"A": "1", "E": ""}, "here", set()) == expected


def test_a_task_gets_no_variable_of_this_machine_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "private")
    compose = "services: {side: {image: a, environment: [MINE, 'B=${MINE}']}}"
    folder, told = write_task(tmp_path, '[environment.env]\nA = "${MINE:-usual}"', {COMPOSE: compose}), []
    (task,), _ = tasks_in(folder, told=told)
    assert "private" not in repr(task)
    assert sum("--task-env" in line for line in told) == 2
    (task,), _ = tasks_in(folder, task_env=["MINE"])
    assert (task.env, task.compose.sidecars["side"].env) == (
        {"A": "private"},
        {"MINE": "private", "B": "private"},
    )


def test_a_key_that_the_agent_has_a_placeholder_for_needs_no_value(load):
    assert load('[environment.env]\nCODEX_API_KEY = "${CODEX_API_KEY}"', agent="codex")


def service(keys):
    return {COMPOSE: f"services: {{side: {{image: a, {keys}}}}}"}


@pytest.mark.parametrize(
    ("toml", "changes", "said"),
    [
        ("[agent", {}, "not valid TOML"),
        ('[agent]\ntimeout_sec = "soon"', {}, "agent.timeout_sec"),
        ('schema_version = "2.0"', {}, "Upgrade"),
        ("[environment]\ngpus = 1", {}, "gpus"),
        ('[environment]\nos = "Windows"', {}, "only Linux"),
        ('[environment]\nallowed_hosts = ["a.test"]', {}, "needs network_mode"),
        ('[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["192.0.2.0/24"]', {}, "range of addresses"),
        ('[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["127.0.0.1"]', {}, "private address"),
        ('[verifier.env]\nA = "${HOME}"', {}, "--task-env HOME=VALUE"),
        ('[[verifier.collect]]\ncommand = "dump"', {}, "collect"),
        ('[[steps]]\nname = "../up"', {}, "steps.0.name"),
        ('[[environment.mcp_servers]]\nname = "a"\nurl = "nowhere"', {}, "has no URL"),
        ("", {"instruction.md": None}, "instruction.md is missing"),
        ("", {"tests/test.sh": None}, "test.sh is missing"),
        ("", {"tests/test.sh": b"#!/bin/bash\r\n"}, "CRLF"),
        ("", {"tests/.harborignore": "a"}, "not heeded"),
        ("", {"solution/solve.sh": None}, "solve.sh is missing"),
        ("", service("privileged: true"), "side.privileged: a watched trial can't"),
        ("", service("network_mode: host"), "network_mode"),
        ("", service("networks: [apart]"), "kept apart"),
        ("", service("depends_on: [main]"), "starts last"),
        ("", service("volumes: ['/srv/absent:/a']"), "task's own files"),
        ("", service("volumes: ['../../other:/a']"), "leads out"),
        ("", service("env_file: ../../other"), "leads out"),
        ("", {COMPOSE: "services: {main: {volumes: ['v:/a']}, b: {image: b, volumes: ['v:/b']}}"}, "share"),
    ],
)
def test_what_cannot_be_honoured_is_refused(load, toml, changes, said):
    with pytest.raises(InputError, match=said):
        load(toml, changes)


@pytest.mark.parametrize("name", ["instruction.md", "tests/more", "solution/more"])
def test_no_link_leads_out_of_a_task(load, tmp_path, name):
    (tmp_path / "mine").write_text("private")
    (tmp_path / "task" / name).parent.mkdir(parents=True)
    (tmp_path / "task" / name).symlink_to(tmp_path / "mine")
    with pytest.raises(InputError, match="leads out"):
        load(changes={name: None})


@pytest.mark.parametrize("folder", ["tests", "solution"])
def test_no_link_leads_out_by_way_of_a_linked_folder(load, tmp_path, folder):
    (tmp_path / "mine").write_text("private")
    for name in (folder, "data"):
        (tmp_path / "task" / name).mkdir(parents=True)
    (tmp_path / "task" / folder / "data").symlink_to("../data")
    load()
    (tmp_path / "task/data/key").symlink_to(tmp_path / "mine")
    with pytest.raises(InputError, match="key leads out"):
        load()


def test_links_that_lead_in_a_circle_are_refused(load, tmp_path):
    for name, other in (("solution", "data"), ("data", "solution")):
        (tmp_path / "task" / name).mkdir(parents=True)
        (tmp_path / "task" / name / "next").symlink_to(f"../{other}")
    with pytest.raises(InputError, match="leads back to"):
        load()


def test_a_folder_that_cannot_be_listed_does_not_shrink_the_set(tmp_path, monkeypatch):
    for name in ("open/one", "closed/two"):
        write_task(tmp_path / name)
    scandir = os.scandir

    def refusing(path):  # Root may read any folder.
        if str(path).endswith("closed"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(InputError, match="closed: Permission denied"):
        tasks_in(tmp_path)


def test_an_entry_point_of_another_user_than_the_agents_is_refused(load):
    with pytest.raises(InputError, match="runs as root and its agent as dev"):
        load('[agent]\nuser = "dev"', image=replace(IMAGE, entrypoint=("/init",)))


def test_with_the_final_strategy_an_earlier_step_needs_only_its_minimum(load):
    toml = 'multi_step_reward_strategy = "final"\n'
    toml += '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\nmin_reward = 0.5\n[[steps]]\nname = "c"'
    scenario = load(toml, {f"steps/{name}/instruction.md": name for name in "abc"}).scenario
    assert scenario.prompts == ["a", "b", "c"]
    assert [(c.command.after_turn, c.command.reward.at_least) for c in scenario.checks] == [
        (2, 0.5),
        (None, 1),
    ]


def test_one_task_that_cannot_run_stops_the_set_until_it_is_skipped(tmp_path):
    for name, toml in {
        "a/one": "[agent]\ncolour = 1",
        "a/two": "[environment]\ngpus = 1",
        "b/one": "",
    }.items():
        write_task(tmp_path / name, toml)
    told = []
    with pytest.raises(InputError, match=r"add --skip a/two$"):
        tasks_in(tmp_path, told=told)
    assert [task.name for task in tasks_in(tmp_path, told=told, skip=["a/two"])[0]] == ["a/one", "b/one"]
    assert "gpus" in told[0]
    assert "a/one: agent.colour is no key of task.toml, and has no effect" in told
    assert [task.name for task in tasks_in(tmp_path, only=["b/*"])[0]] == ["b/one"]
    with pytest.raises(InputError, match="--only c: no task"):
        tasks_in(tmp_path, only=["c"])


@pytest.mark.parametrize(
    ("options", "said"),
    [([], "either --agent"), (["--oracle", "--save"], "--save goes with a lane")],
)
def test_options_that_do_not_fit_tasks_are_refused(tmp_path, options, said):
    done = cli("eval", write_task(tmp_path), *options)
    assert (done.returncode, said in done.stderr) == (2, True)
